"""A SuperLink of our own on loopback, and SuperNodes beside it."""

import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import tomli_w

from fedbatch.base.errors import RunError
from fedbatch.runtimes.flower.sandbox import Sandbox

CONNECTION = "fedbatch"
"""The name by which a sandbox's `flwr` commands know its SuperLink."""
_START_SECONDS = 120


@dataclass(frozen=True)
class SuperLink:
    address: str
    process: subprocess.Popen[str]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def await_port(name: str, process: subprocess.Popen[str], port: int, log: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
            return
        time.sleep(0.1)
    raise RunError(f"{name} did not start:\n{log.read_text(errors='replace')[-1500:]}")


def start_superlink(
    sandbox: Sandbox, *flags: str, port: int | None = None, authority: Path | None = None
) -> SuperLink:
    """Return a new SuperLink once it answers. It uses TLS if given an `authority`'s certificate."""
    port, log = port or free_port(), sandbox.folder / "superlink.log"
    trust = {"root-certificates": str(authority)} if authority else {"insecure": True}
    connections = {"default": CONNECTION, CONNECTION: {"address": f"127.0.0.1:{port}", **trust}}
    config = Path(sandbox.environment["FLWR_HOME"], "config.toml")
    config.parent.mkdir(exist_ok=True)
    config.write_text(tomli_w.dumps({"superlink": connections}))
    process = sandbox.start(
        *("flower-superlink", "--disable-runtime-dependency-installation"),
        *(("--ssl-ca-certfile", str(authority)) if authority else ("--insecure",)),
        *("--host", "127.0.0.1", "--port", str(port), *flags),
        log=log,
    )
    await_port("the SuperLink", process, port, log)
    return SuperLink(f"127.0.0.1:{port}", process)


def start_supernode(
    sandbox: Sandbox, link: SuperLink, part: int, parts: int, *flags: str
) -> subprocess.Popen[str]:
    return sandbox.start(
        *(sys.executable, "-m", "fedbatch.apps.node", link.address, str(part), str(parts)),
        *("--insecure", "--port", str(free_port()), *flags),
        log=sandbox.folder / f"node-{part}.log",
        FLWR_HOME=str(sandbox.folder / f"node-{part}"),
    )
