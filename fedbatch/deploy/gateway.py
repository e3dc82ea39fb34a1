"""What nodes connect to: a SuperLink on loopback that knows their keys, behind nginx."""

import signal
import socket
import threading
import time
from functools import cached_property
from pathlib import Path

from fedbatch.base.errors import RunError
from fedbatch.deploy import layout
from fedbatch.deploy.credentials import public_key_name
from fedbatch.deploy.rendering import render
from fedbatch.runtimes.flower.sandbox import Sandbox
from fedbatch.runtimes.flower.superlink import CONNECTION, SuperLink, await_start, start_superlink

_SHUTDOWN_SECONDS = 30
"""The longest wait for every node to ask once more, and hear that the run is over."""
_REGISTERED_AT_ONCE = 8


class Gateway:
    def __init__(self, sandbox: Sandbox, nodes: int) -> None:
        self.sandbox, self.nodes, self.over = sandbox, nodes, sandbox.folder / "over"
        self.dismissals = sandbox.folder / "dismissals"
        """The log in which nginx lists each node that has heard that the run is over."""
        self.is_open = False

    @cached_property
    def link(self) -> SuperLink:
        """The SuperLink, which starts on first use."""
        link = start_superlink(
            self.sandbox,
            *("--ssl-certfile", str(layout.KEYS / layout.CERTIFICATE)),
            *("--ssl-keyfile", str(layout.KEYS / layout.SERVER_KEY)),
            "--enable-supernode-auth",
            port=layout.CONTROL_PORT,
            authority=Path(layout.KEYS, layout.AUTHORITY),
        )
        for first in range(0, self.nodes, _REGISTERED_AT_ONCE):
            self._register(range(self.nodes)[first : first + _REGISTERED_AT_ONCE])
        self._start_proxy()
        return link

    def close(self) -> None:
        """Tell the nodes that the run is over, so that their containers end too."""
        stopped = threading.Event()  # Compose may stop every container when the first node ends
        signal.signal(signal.SIGTERM, lambda *_: stopped.set())
        self.over.touch()
        if not self.is_open:
            self._start_proxy()
        deadline = time.monotonic() + _SHUTDOWN_SECONDS
        while time.monotonic() < deadline and not stopped.is_set():
            if self.dismissals.read_bytes().count(b"\n") >= self.nodes:
                break
            time.sleep(0.1)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a handler would lapse as Python exits

    def _register(self, nodes: range) -> None:
        keys = [str(layout.KEYS / public_key_name(node)) for node in nodes]
        commands = [
            self.sandbox.start("flwr", "supernode", "register", key, CONNECTION, "--format", "json")
            for key in keys
        ]
        for key, command in zip(keys, commands, strict=True):
            output = command.communicate()[0]  # it exits with 0 even when it fails
            if '"success": true' not in output:
                raise RunError(f"cannot register {key}: {output.strip()}")

    def _start_proxy(self) -> None:
        scratch = self.sandbox.folder
        config, log = scratch / "nginx.conf", scratch / "nginx.log"
        config.write_text(
            render("nginx.conf", scratch=scratch, over=self.over, dismissals=self.dismissals)
        )
        process = self.sandbox.start("nginx", "-e", "stderr", "-c", str(config), log=log)
        await_start("nginx", process, log, _proxy_listens)
        self.is_open = True


def _proxy_listens() -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", layout.FLEET_PORT)) == 0
