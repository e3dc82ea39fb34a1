"""A SuperLink of our own on loopback, which no other user can reach, and SuperNodes beside it."""

import re
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import tomli_w

from fedbatch.base.errors import RunError
from fedbatch.runtimes.flower import owner_only
from fedbatch.runtimes.flower.sandbox import Sandbox

CONNECTION = "fedbatch"
"""The name by which a sandbox's `flwr` commands know its SuperLink."""
_START_SECONDS = 120


@dataclass(frozen=True)
class SuperLink:
    address: str
    process: subprocess.Popen[str]


def await_start(
    name: str, process: subprocess.Popen[str], log: Path, ready: Callable[[], object]
) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        if ready():
            return
        time.sleep(0.1)
    raise RunError(f"{name} did not start:\n{log.read_text(errors='replace')[-1500:]}")


def start_superlink(
    sandbox: Sandbox, *flags: str, port: int = 0, authority: Path | None = None
) -> SuperLink:
    """Return a new SuperLink once it listens. It uses TLS if given an `authority`'s certificate."""
    log = sandbox.folder / "superlink.log"
    log.unlink(missing_ok=True)
    process = sandbox.start(
        *owner_only.command("flower-superlink", port, "--disable-runtime-dependency-installation"),
        *(("--ssl-ca-certfile", str(authority)) if authority else ("--insecure",)),
        *flags,
        log=log,
    )

    def addresses() -> list[str]:
        return re.findall(f"{owner_only.LISTENING}(.+)\n", log.read_text(errors="replace"))

    await_start("the SuperLink", process, log, addresses)
    (address,) = addresses()
    trust = {"root-certificates": str(authority)} if authority else {"insecure": True}
    connections = {"default": CONNECTION, CONNECTION: {"address": address, **trust}}
    config = Path(sandbox.environment["FLWR_HOME"], "config.toml")
    config.parent.mkdir(exist_ok=True)
    config.write_text(tomli_w.dumps({"superlink": connections}))
    return SuperLink(address, process)


def start_supernode(
    sandbox: Sandbox, link: SuperLink, node: int, nodes: int, *flags: str
) -> subprocess.Popen[str]:
    return sandbox.start(
        *(sys.executable, "-m", "fedbatch.apps.node", link.address, str(node), str(nodes)),
        *("--insecure", "--port", "0", *flags),
        log=sandbox.folder / f"node-{node}.log",
        FLWR_HOME=str(sandbox.folder / f"node-{node}"),
    )
