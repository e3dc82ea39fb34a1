"""A private certificate authority for the server, and a key for each node."""

import datetime
import ipaddress
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
    load_ssh_private_key,
)

from fedbatch.base.files import write_atomically
from fedbatch.deploy.layout import AUTHORITY, CERTIFICATE, NODE_KEY, SERVER_KEY

_VALID = datetime.timedelta(days=3650)


def public_key_name(node: int) -> str:
    return f"node-{node}.pub"


def issue_credentials(server: Path, nodes: list[Path], host: str, node_keys: bool = True) -> None:
    """Fill in whatever the server's folder and each node's lack. Only their owner can enter them."""
    for folder in (server, *nodes):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)  # a volume exists already
    if not (server / AUTHORITY).exists():
        _issue_certificates(server, host)
    for index, folder in enumerate(nodes):
        write_atomically(folder / AUTHORITY, (server / AUTHORITY).read_bytes())
        if node_keys:
            issue_node_key(folder / NODE_KEY, server / public_key_name(index))


def issue_node_key(private: Path, public: Path) -> None:
    """Make a node's key unless it has one, and write its public half."""
    if not private.exists():
        new = ec.generate_private_key(ec.SECP384R1())
        secret = new.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
        write_atomically(private, secret, private=True)
    half = load_ssh_private_key(private.read_bytes(), None).public_key()
    write_atomically(public, half.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH))


def _issue_certificates(folder: Path, host: str) -> None:
    """Write the certificates of a new authority and of the server, and the server's key.

    The authority's own key is thrown away, so it can never vouch for another server.
    """
    authority_key, server_key = (ec.generate_private_key(ec.SECP384R1()) for _ in range(2))
    start = datetime.datetime.now(datetime.UTC) - datetime.timedelta(days=1)

    def certificate(name: str, key: ec.EllipticCurvePrivateKey, *extensions: Any) -> bytes:
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string("CN=fedbatch authority"),
            subject_name=x509.Name.from_rfc4514_string(f"CN=fedbatch {name}"),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=start,
            not_valid_after=start + _VALID,
        )
        for extension in (
            *extensions,
            x509.BasicConstraints(ca=key is authority_key, path_length=None),
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()),
        ):
            critical = isinstance(extension, x509.BasicConstraints | x509.KeyUsage)
            builder = builder.add_extension(extension, critical)
        return builder.sign(authority_key, hashes.SHA384()).public_bytes(Encoding.PEM)

    names = x509.SubjectAlternativeName(
        [_name(each) for each in sorted({host, "localhost", "127.0.0.1"})]
    )
    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    secret = server_key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    write_atomically(folder / SERVER_KEY, secret, private=True)
    write_atomically(folder / CERTIFICATE, certificate("server", server_key, names))
    write_atomically(
        folder / AUTHORITY, certificate("authority", authority_key, signs_certificates)
    )


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
