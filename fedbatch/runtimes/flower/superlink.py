"""A SuperLink of our own, on loopback."""

import socket
import time
from contextlib import suppress
from pathlib import Path

import tomli_w

from fedbatch.errors import RunError
from fedbatch.runtimes.flower.sandbox import Sandbox

CONNECTION = "fedbatch"
_START_SECONDS = 120


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def start_superlink(sandbox: Sandbox, *flags: str) -> str:
    """Its address, once it answers. The sandbox's `flwr` commands know it as `CONNECTION`."""
    port, log = free_port(), sandbox.folder / "superlink.log"
    address = f"127.0.0.1:{port}"
    config = Path(sandbox.environment["FLWR_HOME"], "config.toml")
    config.parent.mkdir(exist_ok=True)
    connection = {"address": address, "insecure": True}
    config.write_text(tomli_w.dumps({"superlink": {"default": CONNECTION, CONNECTION: connection}}))
    process = sandbox.start(
        *("flower-superlink", "--insecure", "--disable-runtime-dependency-installation"),
        *("--host", "127.0.0.1", "--port", str(port), *flags),
        log=log,
    )
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
            return address
        time.sleep(0.1)
    raise RunError(f"the SuperLink did not start:\n{log.read_text(errors='replace')[-1500:]}")
