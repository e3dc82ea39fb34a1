"""A site's key, and the masks that it makes with each of the others.

Two sites agree on a secret by X25519. The earlier adds its ChaCha20 stream and the later subtracts
it, so all masks cancel in the sum. A `context` names one attempt at one round, so no stream repeats.

Under a quorum, a late site's reply may arrive after the others were asked again without it. So each
site also adds a mask of its own, which is opened only for the attempt that counts.
"""

import os
from collections.abc import Iterable

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.ciphers.algorithms import ChaCha20
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from fedbatch.masking.fixed_point import Words

_NONCE_BYTES = 12
BOX_BYTES = _NONCE_BYTES + 16
"""What a box adds to its content: the nonce and the tag."""


def new_secret() -> bytes:
    return os.urandom(32)


def public_key(secret: bytes) -> bytes:
    return X25519PrivateKey.from_private_bytes(secret).public_key().public_bytes_raw()


def boxed(cipher: ChaCha20Poly1305, content: bytes, label: bytes = b"") -> bytes:
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + cipher.encrypt(nonce, content, label)


def unboxed(cipher: ChaCha20Poly1305, box: bytes, label: bytes = b"") -> bytes:
    return cipher.decrypt(box[:_NONCE_BYTES], box[_NONCE_BYTES:], label)


class Masks:
    """One site's masks for one attempt. `keys` has each node's public key, or b"" if it is absent."""

    def __init__(self, secret: bytes, site: int, keys: list[bytes], context: bytes) -> None:
        own, self.site = X25519PrivateKey.from_private_bytes(secret), site
        context = b"".join([context, *(key or bytes(32) for key in keys)])
        self.own_seed = _derived(secret, b"own mask " + context)
        self.shared = {
            other: _derived(own.exchange(X25519PublicKey.from_public_bytes(key)), context)
            for other, key in enumerate(keys)
            if key and other != site
        }

    def cover(self, words: Words, name: str, sites: Iterable[int], with_own: bool) -> None:
        """Mask this site's term of the sum with this name, over these sites."""
        for other in set(sites) - {self.site}:
            parts = words.high, words.low, words.flags
            _add_stream(parts, self.shared[other], name, subtract=other < self.site)
        if with_own:  # not over the flags, by which the server decides if the attempt counts
            _add_stream((words.high, words.low), self.own_seed, name, subtract=False)

    def seed_for(self, other: int) -> bytes:
        """Return the seed of its own mask, boxed for another site. So any one site can open them all."""
        return boxed(self._cipher(other), self.own_seed)

    def seed_of(self, other: int, box: bytes) -> bytes:
        return self.own_seed if other == self.site else unboxed(self._cipher(other), box)

    def _cipher(self, other: int) -> ChaCha20Poly1305:
        return ChaCha20Poly1305(_derived(self.shared[other], b"box"))


def remove_own_mask(total: Words, name: str, seed: bytes) -> None:
    _add_stream((total.high, total.low), seed, name, subtract=True)


def _derived(secret: bytes, purpose: bytes) -> bytes:
    return HKDF(SHA256(), 32, salt=purpose, info=b"fedbatch").derive(secret)


def _add_stream(parts: Iterable[np.ndarray], seed: bytes, name: str, subtract: bool) -> None:
    key = _derived(seed, f"stream {name}".encode())  # used once, so the nonce can be zero
    stream = Cipher(ChaCha20(key, bytes(16)), None).encryptor()
    for words in parts:
        mask = np.frombuffer(stream.update(bytes(words.nbytes)), words.dtype)
        (np.subtract if subtract else np.add)(words, mask, out=words)
