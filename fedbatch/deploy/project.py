"""`fedbatch deploy`: folders that `docker compose up` runs, each with the source of its image."""

import re
import shlex
import shutil
from pathlib import Path
from typing import Any

from clients.objectives._keys import hosted
from fedbatch.base import import_guard
from fedbatch.base.errors import InputError, RunError
from fedbatch.base.files import relocated
from fedbatch.base.yaml_text import to_yaml
from fedbatch.deploy import layout
from fedbatch.deploy.credentials import issue_credentials
from fedbatch.deploy.rendering import render
from fedbatch.runtimes.flower.launchers import (
    DEFAULT_DEADLINE,
    check_message_size,
    node_count,
    require_deployable,
)
from fedbatch.scenario.bundled import BUNDLED, bundled_scenarios
from fedbatch.study.plan import Plan

RUN_SERVER = "docker compose up --exit-code-from superlink"
RUN_SITE = "docker compose up"


def write_project(plan: Plan, out: Path, nodes: int | None, server: str | None) -> str:
    """Returns what to do next, in words."""
    check_message_size(plan)
    require_deployable(plan)
    count, address = node_count(plan, nodes), _parse_address(server) if server else None
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise InputError(f"{out} already exists and is not empty. Choose another --out.")
    settings = {
        "count": count,
        "deadline": DEFAULT_DEADLINE,
        "extras": " ".join({cell.spec.problem.objective.extra for cell in plan.cells} - {""}),
    }
    try:
        if address:
            return _write_sites(plan, out, count, settings | address)
        mounts = {node: list(_site_places(plan, node, count).items()) for node in range(count)}
        _write_server(plan, out, nodes=range(count), mounts=mounts, **settings)
    except OSError as error:
        raise RunError(f"cannot write {error.filename or out}: {error.strerror or error}") from None
    return f"Wrote {out}. To run it:\n\n  cd {shlex.quote(str(out))}\n  {RUN_SERVER}"


def _parse_address(server: str) -> dict[str, Any]:
    match = re.fullmatch(r"([a-z0-9][a-z0-9.-]*)(?::([0-9]{1,5}))?", server.lower())
    if not match or not 0 < int(match[2] or layout.FLEET_PORT) < 2**16:
        raise InputError(f"--server {server}: give a host name or IPv4 address, and perhaps :PORT")
    loopback = match[1] == "localhost" or match[1].startswith("127.")
    return {"host": match[1], "port": int(match[2] or layout.FLEET_PORT), "loopback": loopback}


def _write_sites(plan: Plan, out: Path, count: int, settings: dict[str, Any]) -> str:
    server, sites = out / "server", [out / f"site-{node}" for node in range(count)]
    _write_server(plan, server, nodes=(), **settings)
    for node, site in enumerate(sites):
        _copy_source(site)
        keys = {
            f"./secrets/{name}": str(layout.KEYS / name)
            for name in (layout.AUTHORITY, layout.NODE_KEY)
        }
        targets = {path: str(layout.INPUTS / place) for path, place in _shared_places(plan).items()}
        targets |= _site_places(plan, node, count)
        copies = _copy_inputs({path: target.lstrip("/") for path, target in targets.items()}, site)
        mounts = [
            *keys.items(),
            *((f"./{copies[path]}", target) for path, target in targets.items()),
        ]
        compose = render(
            "compose.yml", command=RUN_SITE, nodes=[node], mounts={node: mounts}, **settings
        )
        (site / "docker-compose.yml").write_text(compose, encoding="utf-8")
    secrets = [_private_folder(folder / "secrets") for folder in (server, *sites)]
    issue_credentials(secrets[0], secrets[1:], settings["host"])
    for path in (path for folder in secrets for path in folder.iterdir()):
        path.chmod(0o644)
    return (
        f"Wrote {server} and {count} site folders beside it. Each holds a secret: send it only to "
        f"its own host.\n\n  On {settings['host']}, in server: {RUN_SERVER}\n"
        f"  On each site, in its folder: {RUN_SITE}"
    )


def _write_server(plan: Plan, folder: Path, **settings: Any) -> None:
    _copy_source(folder)
    scenario = plan.source.name
    bundled = bundled_scenarios().get(scenario)
    if (
        not bundled
        or plan.digests
        or any(not place.startswith(str(bundled)) for place in plan.source.places.values())
    ):
        scenario = re.sub(r"[^\w.-]", "_", scenario, flags=re.ASCII) + ".yaml"
        keys = relocated(
            plan.resolved, _copy_inputs(_shared_places(plan), folder) | _site_places(plan, 0, 1)
        )
        (folder / scenario).write_text(to_yaml(keys), encoding="utf-8")
    compose = render("compose.yml", server=True, command=RUN_SERVER, scenario=scenario, **settings)
    (folder / "docker-compose.yml").write_text(compose, encoding="utf-8")


def _private_folder(folder: Path) -> Path:
    """The folder keeps other users out. Its files are mounted singly, for a user of the image."""
    folder.mkdir(mode=0o700, exist_ok=True)
    (folder / ".gitignore").write_text("*\n")
    return folder


def _shared_places(plan: Plan) -> dict[str, str]:
    return layout.input_places(path for path in plan.digests if path not in plan.site_files)


def _site_places(plan: Plan, node: int, count: int) -> dict[str, str]:
    """Where a node has the files of the clients that it hosts."""
    places = {}
    for sites in (cell.spec.problem.site_files for cell in plan.cells):
        for client in hosted(len(sites), node, count):
            for role, path in sites[client].items():
                places[path] = str(layout.SITES / str(client) / role / Path(path).name)
    return places


def _copy_inputs(places: dict[str, str], folder: Path) -> dict[str, str]:
    """Returns where each file now lies, from `folder`."""
    for path, place in places.items():
        copy = _private_folder(folder / "inputs") / place
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy).chmod(0o644)
    return {path: f"inputs/{place}" for path, place in places.items()}


def _copy_source(folder: Path) -> None:
    """This very build, so that the server and all sites agree, with no registry involved."""
    trees = [import_guard.ROOT / name for name in ("fedbatch", *import_guard.NAMES)] + [
        BUNDLED / "scenarios"
    ]
    for tree in trees:
        shutil.copytree(
            tree, folder / tree.name, ignore=shutil.ignore_patterns("__pycache__", "bundled")
        )
    for name in ("pyproject.toml", "README.md", "Dockerfile", ".dockerignore"):
        shutil.copyfile(BUNDLED / name, folder / name)
