"""`fedbatch deploy`: folders that `docker compose up` runs, each with the source of its image."""

import json
import re
import shlex
import shutil
from pathlib import Path, PurePosixPath, PureWindowsPath
from secrets import token_hex
from tempfile import TemporaryDirectory
from typing import Any

from clients.objectives._keys import hosted
from fedbatch.base import import_guard
from fedbatch.base.errors import InputError, RunError, printable
from fedbatch.base.files import copy_contents, relocated
from fedbatch.base.yaml_text import to_yaml
from fedbatch.deploy import layout
from fedbatch.deploy.credentials import issue_credentials
from fedbatch.deploy.dealing import with_a_file_a_client
from fedbatch.deploy.rendering import render
from fedbatch.deploy.shipment import Shipment, prepare_shipment
from fedbatch.runtimes.flower.launchers import (
    DEFAULT_DEADLINE,
    node_count,
)
from fedbatch.scenario.bundled import BUNDLED, bundled_scenarios
from fedbatch.scenario.source import Source
from fedbatch.scenario.sweep import sweep_points

RUN_SERVER = "docker compose up --exit-code-from superlink"
RUN_SITE = "docker compose up"
_CHECK_SITE = "docker compose run --rm check"
_COMPOSE_FILE = re.compile(r"(docker-)?compose(\.override)?", re.IGNORECASE)
"""Compose would take a scenario of such a name for its own file."""


def write_project(source: Source, out: Path, nodes: int | None, server: str | None) -> str:
    """Return what to do next, in words."""
    address = _parse_address(server) if server else None
    if not address:
        return _write(prepare_shipment(source, for_other_hosts=False), out, nodes, None)
    are_sites = any(point.scenario.has_named_clients for point in sweep_points(source)[0])
    with TemporaryDirectory() as folder:
        shipment = prepare_shipment(
            with_a_file_a_client(source, Path(folder)), for_other_hosts=True
        )
        # Clients that the data names are different parties, so they share a host only if asked to.
        return _write(
            shipment, out, shipment.most_clients if are_sites and nodes is None else nodes, address
        )


def _write(shipment: Shipment, out: Path, nodes: int | None, address: dict[str, Any] | None) -> str:
    count = node_count(shipment.most_clients, nodes)
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise InputError(f"{out} already exists and is not empty. Choose another --out.")
    settings = {
        "count": count,
        "deadline": DEFAULT_DEADLINE,
        "extras": " ".join({scenario.objective.extra for scenario in shipment.scenarios} - {""}),
    }
    try:
        if address:
            return _write_sites(shipment, out, count, settings | address)
        mounts = {node: list(_site_places(shipment, node, count).items()) for node in range(count)}
        _write_server(shipment, out, nodes=range(count), mounts=mounts, **settings)
    except OSError as error:
        raise RunError(f"cannot write {error.filename or out}: {error.strerror or error}") from None
    return f"Wrote {out}. To run it:\n\n  cd {shlex.quote(str(out))}\n  {RUN_SERVER}"


def _parse_address(server: str) -> dict[str, Any]:
    match = re.fullmatch(r"([a-z0-9][a-z0-9.-]*)(?::([0-9]{1,5}))?", server.lower())
    if not match or not 0 < int(match[2] or layout.FLEET_PORT) < 2**16:
        raise InputError(f"--server {server}: give a host name or IPv4 address, and perhaps :PORT")
    loopback = match[1] == "localhost" or match[1].startswith("127.")
    return {"host": match[1], "port": int(match[2] or layout.FLEET_PORT), "loopback": loopback}


def _write_sites(shipment: Shipment, out: Path, count: int, settings: dict[str, Any]) -> str:
    server, sites = out / "server", [out / f"site-{node}" for node in range(count)]
    # Compose would name every server's project `server`, and have them share their volumes.
    project = f"{re.sub('[^a-z0-9]+', '-', shipment.source.name.lower())[:30].strip('-') or 'fedbatch'}-{token_hex(3)}"
    _write_server(shipment, server, nodes=(), name=f"{project}-server", **settings)
    for node, site in enumerate(sites):
        _write_site(shipment, site, node, name=f"{project}-site-{node}", **settings)
    secrets = [_private_folder(folder / "secrets") for folder in (server, *sites)]
    issue_credentials(secrets[0], secrets[1:], settings["host"])
    wanted = [
        f"{site.name} must put its {_file_name(path)} at inputs{place}"
        for node, site in enumerate(sites)
        for path, place in _site_places(shipment, node, count).items()
        if path in shipment.unseen_files
    ]
    return (
        f"Wrote {server} and {count} site folders beside it. Each holds a secret: send it only to "
        f"its own host.\n\n  On {settings['host']}, in server: {RUN_SERVER}\n"
        f"  On each site, in its folder: {_CHECK_SITE}, and then {RUN_SITE}"
        + "\n\nSome sites' files are not here, so they were not checked:" * bool(wanted)
        + "".join(f"\n  {printable(line)}" for line in wanted)
    )


def _write_site(shipment: Shipment, site: Path, node: int, **settings: Any) -> None:
    _copy_source(site)
    shared = {path: str(layout.INPUTS / place) for path, place in _shared_places(shipment).items()}
    own = _site_places(shipment, node, settings["count"])
    _copy_inputs(
        shipment, {path: place.lstrip("/") for path, place in (shared | own).items()}, site
    )
    mounts = [
        (f"./secrets/{name}", str(layout.KEYS / name))
        for name in (layout.AUTHORITY, layout.NODE_KEY)
    ]
    mounts += [
        (f"./inputs{folder}", str(folder))
        for folder, held in ((layout.INPUTS, shared), (layout.SITES, own))
        if held
    ]
    if own:
        problems = [scenario.problem.model_dump(mode="json") for scenario in shipment.scenarios]
        text = json.dumps(relocated(problems, shared | _site_places(shipment, 0, 1)))
        (site / layout.PROBLEMS.name).write_text(text, encoding="utf-8")
        mounts.append((f".{layout.PROBLEMS}", str(layout.PROBLEMS)))
    compose = render(
        "compose.yml",
        command=RUN_SITE,
        check=_CHECK_SITE,
        nodes=[node],
        mounts={node: mounts},
        **settings,
    )
    (site / "docker-compose.yml").write_text(compose, encoding="utf-8")


def _write_server(shipment: Shipment, folder: Path, **settings: Any) -> None:
    _copy_source(folder)
    scenario = shipment.source.name
    bundled = bundled_scenarios().get(scenario)
    if (
        not bundled
        or shipment.shared_files
        or _site_places(shipment, 0, 1)
        or any(not place.startswith(str(bundled)) for place in shipment.source.places.values())
    ):
        scenario = re.sub(r"[^\w.-]", "_", scenario, flags=re.ASCII)
        scenario += "-scenario" * bool(_COMPOSE_FILE.fullmatch(scenario)) + ".yaml"
        keys = relocated(
            shipment.resolved,
            _copy_inputs(shipment, _shared_places(shipment), folder) | _site_places(shipment, 0, 1),
        )
        (folder / scenario).write_text(to_yaml(keys), encoding="utf-8")
    compose = render("compose.yml", server=True, command=RUN_SERVER, scenario=scenario, **settings)
    (folder / "docker-compose.yml").write_text(compose, encoding="utf-8")


def _private_folder(folder: Path) -> Path:
    """Make a folder that keeps other users out."""
    folder.mkdir(mode=0o700, exist_ok=True)
    (folder / ".gitignore").write_text("*\n")
    return folder


def _shared_places(shipment: Shipment) -> dict[str, str]:
    return layout.input_places(shipment.shared_files)


def _site_places(shipment: Shipment, node: int, count: int) -> dict[str, str]:
    """Return where a node has the files of the clients that it hosts."""
    places = {}
    for sites in (scenario.site_files for scenario in shipment.scenarios):
        for client in hosted(len(sites), node, count):
            for role, path in sites[client].items():
                places[path] = str(layout.SITES / str(client) / role / _file_name(path))
    return places


def _file_name(path: str) -> str:
    return PureWindowsPath(path).name  # it knows either kind of slash


def _copy_inputs(shipment: Shipment, places: dict[str, str], folder: Path) -> dict[str, str]:
    """Return where each file now lies, from `folder`. One that is not here gets an empty folder."""
    for path, place in places.items():
        inputs = _private_folder(folder / "inputs")
        for inner in reversed(PurePosixPath(place).parents[:-1]):
            (inputs / inner).mkdir(exist_ok=True)
        if path not in shipment.unseen_files:
            shutil.copyfile(path, inputs / place)
    return {path: f"inputs/{place}" for path, place in places.items()}


def _copy_source(folder: Path) -> None:
    """Copy this very build, so that the server and all sites agree without a registry."""
    trees = [import_guard.ROOT / name for name in ("fedbatch", *import_guard.NAMES)] + [
        BUNDLED / "scenarios"
    ]
    for tree in trees:
        copy_contents(tree, folder / tree.name, skip=("__pycache__", "bundled"))
    for name in ("pyproject.toml", "README.md", "Dockerfile", ".dockerignore"):
        shutil.copyfile(BUNDLED / name, folder / name)
