"""A script that runs one of Flower's servers on loopback, for this user's processes alone.

Flower runs code for whoever reaches its port, and has no authentication for that. So this asks the
system who holds the other end of each connection, and drops those of other users unread.
"""

import asyncio
import os
import signal
import socket
import sys
from contextlib import suppress
from importlib.metadata import distribution
from pathlib import Path

import psutil

from fedbatch.base.import_guard import LAUNCH_VARIABLE

Address = tuple[str, int]

LISTENING = "Listening for this user alone on "
"""The start of the line of output that gives the server's address, once it is ready."""
_SOCKETS = Path("/proc/net/tcp")
_READINGS = 3
"""The times to read the list, since Linux can skip a socket if others close meanwhile."""


def command(program: str, port: int | str, *flags: str) -> list[str]:
    """Return the command that runs `program` for this user alone. Port 0 takes a free one."""
    return [sys.executable, "-P", "-m", __name__, program, str(port), *flags]


def is_ours(client: Address, server: Address) -> bool:
    """Return whether a process of this user holds the client's end of a loopback connection."""
    if _SOCKETS.exists():
        return _holder(client, server) == os.geteuid()
    user = psutil.Process().username()
    for process in psutil.process_iter():  # slower, but macOS and Windows have no such list
        with suppress(psutil.Error):
            connections = process.net_connections("tcp4") if process.username() == user else []
            if any((each.laddr, each.raddr) == (client, server) for each in connections):
                return True
    return False


def _holder(*ends: Address) -> int | None:
    wanted = [
        f"{int.from_bytes(socket.inet_aton(host), sys.byteorder):08X}:{port:04X}"
        for host, port in ends
    ]
    for _ in range(_READINGS):
        for _, local, remote, _, _, _, _, user, _, inode, *_ in map(
            str.split, _SOCKETS.read_text().splitlines()
        ):
            # A socket that its process has closed has no inode, and is listed as root's.
            if [local, remote] == wanted and inode != "0":
                return int(user)
    return None


def _serve_only_us(listener: socket.socket) -> None:
    """Have Flower's web server take its connections from `listener`, and check each."""
    import uvicorn
    from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

    address, run = listener.getsockname(), uvicorn.Server.run

    class Checked(HttpToolsProtocol):
        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            self.admitted = False
            super().connection_made(transport)
            client = transport.get_extra_info("peername")
            self.admitted = bool(client) and is_ours(client, address)
            if not self.admitted:
                transport.abort()

        def data_received(self, data: bytes) -> None:
            if self.admitted:
                super().data_received(data)

    def run_checked(server: uvicorn.Server) -> None:
        server.config.http = Checked
        server.config.load()  # raises if it is too late for that
        print(f"{LISTENING}{address[0]}:{address[1]}", flush=True)
        run(server, [listener])

    uvicorn.Server.run = run_checked  # type: ignore[assignment, method-assign]


def main(program: str, port: str, *flags: str) -> None:
    # The port is taken before any client hears of it, so no other user can pose as this server.
    try:
        listener = socket.create_server(("127.0.0.1", int(port)))
    except OSError as error:
        sys.exit(f"error: cannot listen on port {port}: {error.strerror}")
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    host, taken = address = listener.getsockname()
    with socket.create_connection(address) as own:
        if not is_ours(own.getsockname(), address):
            sys.exit(
                "error: this system does not say which user holds a connection, so other users "
                "could not be kept from running code. Use the local runtime, or containers."
            )
    if LAUNCH_VARIABLE in os.environ and hasattr(os, "fork") and not os.fork():
        signal.pause()  # keeps the port from them after a crash too, until the sandbox ends
        return
    _serve_only_us(listener)
    sys.argv = [program, "--host", host, "--port", str(taken), *flags]
    distribution("flwr").entry_points[program].load()()


if __name__ == "__main__":
    main(*sys.argv[1:])
