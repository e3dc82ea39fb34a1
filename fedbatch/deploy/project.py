"""`fedbatch deploy`: folders that `docker compose up` runs, each with the source of its image."""

import json
import re
import shlex
import shutil
from pathlib import Path, PureWindowsPath
from secrets import token_hex
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from clients.objectives._keys import hosted
from fedbatch.base import import_guard
from fedbatch.base.errors import InputError, RunError, printable
from fedbatch.base.files import copy_contents, relocated
from fedbatch.base.yaml_text import to_yaml
from fedbatch.deploy import layout
from fedbatch.deploy.client_files import with_client_files
from fedbatch.deploy.credentials import issue_credentials
from fedbatch.deploy.rendering import render
from fedbatch.deploy.shipment import Shipment, prepare_shipment
from fedbatch.experiment.problems.partitions import file_names
from fedbatch.experiment.secure import early_mask_refusal
from fedbatch.runtimes.flower.checks import DEFAULT_DEADLINE, check_quorum, check_terms, node_count
from fedbatch.scenario.bundled import BUNDLED, bundled_scenarios
from fedbatch.scenario.source import Source
from fedbatch.scenario.sweep import sweep_points

RUN_SERVER = "docker compose up --exit-code-from superlink"
RUN_SITE = "docker compose up"
_CHECK_SITE = "docker compose run --rm check"
_COMPOSE_FILE = re.compile(r"(docker-)?compose(\.override)?", re.IGNORECASE)
"""The names that Compose would take for its own file."""
_OWN = "own"
_OWN_KEYS = (
    "\n\nA site's check makes its key. Before the server starts, put the public half that each site "
    "sends back into server/secrets."
)


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        match = re.fullmatch(r"([a-z0-9][a-z0-9.-]*)(?::([0-9]{1,5}))?", text.lower())
        if not match or not 0 < (port := int(match[2] or layout.FLEET_PORT)) < 2**16:
            raise InputError(
                f"--server {text}: give a host name or IPv4 address, and perhaps :PORT"
            )
        return cls(match[1], port)

    @property
    def is_loopback(self) -> bool:
        return self.host == "localhost" or self.host.startswith("127.")


class Hosting(NamedTuple):
    """The flags of `deploy` that say where and how the nodes run."""

    nodes: int | None = None
    server: str | None = None
    quorum: int | None = None
    own_keys: bool = False


def write_project(source: Source, out: Path, hosting: Hosting) -> str:
    """Write the folders, and return what to do next, in words."""
    address, nodes = Address.parse(hosting.server) if hosting.server else None, hosting.nodes
    if hosting.own_keys and not address:
        raise InputError("--own-keys has no effect without --server")
    # Clients that the data names are different parties, so they share a host only if asked to.
    are_sites = address and any(p.scenario.has_named_clients for p in sweep_points(source)[0])
    with TemporaryDirectory() as scratch:
        source = with_client_files(source, Path(scratch)) if address else source
        shipment = prepare_shipment(source, for_other_hosts=bool(address))
        M = shipment.most_clients
        count = node_count(M, M if are_sites and nodes is None else nodes)
        _check_terms(shipment, count, hosting.quorum)
        project = _Project(shipment, count, hosting)
        if out.exists() and not (out.is_dir() and not any(out.iterdir())):
            raise InputError(f"{out} already exists and is not empty. Choose another --out.")
        try:
            return project.for_sites(out, address) if address else project.for_one_host(out)
        except OSError as error:
            cause = error.strerror or error
            raise RunError(f"cannot write {error.filename or out}: {cause}") from None


def _check_terms(shipment: Shipment, nodes: int, quorum: int | None) -> None:
    """Refuse what the server would. Without the sites' files, it makes the other checks itself."""
    if quorum is not None:
        check_quorum(quorum, nodes)
    if shipment.plan:
        check_terms(shipment.plan, nodes, quorum)
    elif shipment.masked:
        for scenario in shipment.scenarios:
            if refusal := early_mask_refusal(scenario, nodes, quorum):
                raise shipment.source.error("secure_aggregation", refusal)


class _Project:
    def __init__(self, shipment: Shipment, count: int, hosting: Hosting) -> None:
        self.shipment, self.count, self.hosting = shipment, count, hosting
        self.shared = layout.input_places(shipment.shared_files)
        self.own = [_site_places(shipment, node, count) for node in range(count)]
        self.all_own = _site_places(shipment, 0, 1)

    def for_one_host(self, out: Path) -> str:
        mounts = {node: own.items() for node, own in enumerate(self.own)}
        self._write_server(out, mounts=mounts)
        for node in (node for node in mounts if mounts[node]):
            (_private_folder(out / _OWN) / f"site-{node}").mkdir()
        return f"Wrote {out}. To run it:\n\n  cd {shlex.quote(str(out))}\n  {RUN_SERVER}"

    def for_sites(self, out: Path, address: Address) -> str:
        server, sites = out / "server", [out / f"site-{node}" for node in range(self.count)]
        # Compose would name every server's project `server`, and have them share their volumes.
        stem = re.sub("[^a-z0-9]+", "-", self.shipment.source.name.lower())[:30].strip("-")
        name = f"{stem or 'fedbatch'}-{token_hex(3)}"
        self._write_server(server, name=f"{name}-server", address=address, mounts={})
        for node, site in enumerate(sites):
            self._write_site(site, node, name=f"{name}-site-{node}", address=address)
        secrets = [_private_folder(folder / "secrets") for folder in (server, *sites)]
        issue_credentials(secrets[0], secrets[1:], address.host, not self.hosting.own_keys)
        wanted = [
            f"{site.name} must put its {_file_name(path)} at inputs{place}"
            for site, own in zip(sites, self.own, strict=True)
            for path, place in own.items()
            if path in self.shipment.unseen_files
        ]
        return (
            f"Wrote {server} and {self.count} site folders beside it. Send each only to its own "
            f"host.\n\n  On {address.host}, in server: {RUN_SERVER}\n"
            f"  On each site, in its folder: {_CHECK_SITE}, and then {RUN_SITE}"
            + _OWN_KEYS * self.hosting.own_keys
            + "\n\nSome sites' files are not here, so they were not checked:" * bool(wanted)
            + "".join(f"\n  {printable(line)}" for line in wanted)
        )

    def _write_site(self, site: Path, node: int, **values: Any) -> None:
        _copy_source(site)
        shared = {path: str(layout.INPUTS / place) for path, place in self.shared.items()}
        own, keys = (
            self.own[node],
            [layout.AUTHORITY, *[layout.NODE_KEY] * (not self.hosting.own_keys)],
        )
        self._copy_inputs({path: to.lstrip("/") for path, to in (shared | own).items()}, site)
        mounts = [(f"./secrets/{name}", layout.KEYS / name) for name in keys]
        if shared:
            mounts.append((f"./inputs{layout.INPUTS}", layout.INPUTS))
        if own:
            problems = [each.problem.model_dump(mode="json") for each in self.shipment.scenarios]
            text = json.dumps(relocated(problems, shared | self.all_own))
            (site / layout.PROBLEMS.name).write_text(text, encoding="utf-8")
            mounts.append((f"./inputs{layout.SITES}", layout.SITES))
            mounts.append((f".{layout.PROBLEMS}", layout.PROBLEMS))
        (_private_folder(site / _OWN) / f"site-{node}").mkdir()
        facts = {
            "files": [f"inputs{place}" for place in own.values()],
            "code": [*self.shared.values()],
        }
        self._write_readme(
            site, "site", node=node, check=_CHECK_SITE, run=RUN_SITE, **facts, **values
        )
        self._write_compose(site, RUN_SITE, check=_CHECK_SITE, mounts={node: mounts}, **values)

    def _write_server(self, folder: Path, **values: Any) -> None:
        _copy_source(folder)
        source = self.shipment.source
        scenario, bundled = source.name, bundled_scenarios().get(source.name)
        is_bundled = bundled and all(at.startswith(str(bundled)) for at in source.places.values())
        if not is_bundled or self.shared or self.all_own:
            scenario = re.sub(r"[^\w.-]", "_", scenario, flags=re.ASCII)
            scenario += "-scenario" * bool(_COMPOSE_FILE.fullmatch(scenario)) + ".yaml"
            places = self._copy_inputs(self.shared, folder) | self.all_own
            keys = relocated(self.shipment.resolved, places)
            (folder / scenario).write_text(to_yaml(keys), encoding="utf-8")
        self._write_readme(folder, "server", run=RUN_SERVER, scenario=scenario, **values)
        self._write_compose(folder, RUN_SERVER, server=True, scenario=scenario, **values)

    @property
    def _values(self) -> dict[str, Any]:
        """What all the templates are told."""
        extras = " ".join({each.objective.traits.extra for each in self.shipment.scenarios} - {""})
        terms = {"count": self.count, "deadline": DEFAULT_DEADLINE, "masked": self.shipment.masked}
        return terms | {
            "extras": extras,
            "quorum": self.hosting.quorum or "",
            "own_keys": self.hosting.own_keys,
        }

    def _write_readme(self, folder: Path, role: str, **values: Any) -> None:
        text = render(f"{role}_readme.md", **self._values, **values)
        (folder / "README.md").write_text(text, encoding="utf-8")

    def _write_compose(self, folder: Path, command: str, **values: Any) -> None:
        text = render("compose.yml", command=command, **self._values, **values)
        (folder / "docker-compose.yml").write_text(text, encoding="utf-8")

    def _copy_inputs(self, places: dict[str, str], folder: Path) -> dict[str, str]:
        """Return where each file now lies, from `folder`. One that is not here gets an empty folder."""
        for path, place in places.items():
            target = _private_folder(folder / "inputs") / place
            target.parent.mkdir(parents=True, exist_ok=True)
            if path not in self.shipment.unseen_files:
                shutil.copyfile(path, target)
        return {path: f"inputs/{place}" for path, place in places.items()}


def _private_folder(folder: Path) -> Path:
    """Make a folder that keeps other users out."""
    folder.mkdir(mode=0o700, exist_ok=True)
    (folder / ".gitignore").write_text("*\n")
    return folder


def _site_places(shipment: Shipment, node: int, count: int) -> dict[str, str]:
    """Return where a node has the files of the clients that it hosts."""
    places = {}
    for sites in (scenario.site_files for scenario in shipment.scenarios):
        for client in hosted(len(sites), node, count):
            for role, path in sites[client].items():
                # The folders in a client's name stay, so that the results name it as a local run does.
                name = file_names(tuple(site[role] for site in sites))[client]
                name = name if "/" in name else _file_name(path)
                places[path] = str(layout.SITES / str(client) / role / name)
    return places


def _file_name(path: str) -> str:
    return PureWindowsPath(path).name  # it knows either kind of slash


def _copy_source(folder: Path) -> None:
    """Copy this very build, so that the server and all sites agree without a registry."""
    packages = [import_guard.ROOT / name for name in ("fedbatch", *import_guard.NAMES)]
    for tree in packages:
        copy_contents(tree, folder / tree.name, skip=("__pycache__", "bundled"))
    (folder / "scenarios").mkdir()
    for path in bundled_scenarios().values():  # without tables, which a site might take for its own
        shutil.copyfile(path, folder / "scenarios" / path.name)
    for name in ("pyproject.toml", "Dockerfile", ".dockerignore"):
        shutil.copyfile(BUNDLED / name, folder / name)
