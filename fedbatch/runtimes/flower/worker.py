"""A warm node's lasting process, which keeps its imports, data and kernels between messages.

It is apart from the node, so that its death costs one computation and not the node's connection.
"""

import multiprocessing
import signal
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from multiprocessing.connection import Connection
from pathlib import Path

from clients.support.user_code import confine_code_to
from fedbatch.runtimes.flower import host
from fedbatch.runtimes.flower.messages import GREETING

_ATTEMPTS = 3


class Worker:
    def __init__(self, config: host.NodeConfig, folders: list[Path]) -> None:
        """It runs users' code only from these folders."""
        self.config, self.folders, self.last = config, folders, ("", b"")
        self._start()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")  # a fork is unsafe once threads have started
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, self.config, self.folders))
        self.process.start()
        theirs.close()

    def answer(self, token: str, request: bytes, run: int) -> bytes:
        """Return the reply. A request that the server repeats is not computed again."""
        if token == GREETING:
            return self._computed(request, run)
        if token != self.last[0]:
            self.last = token, self._computed(request, run)
        return self.last[1]

    def _computed(self, request: bytes, run: int) -> bytes:
        for _ in range(_ATTEMPTS):
            with suppress(EOFError, OSError):
                self.pipe.send((request, run))
                return self.pipe.recv_bytes()
            status = self.stop()
            self._start()
        cause = f"died {_ATTEMPTS} times on one message, the last time with status {status}"
        return host.failure(self.config, f"its worker {cause}. It may be out of memory.")

    def stop(self) -> int | None:
        """Kill the process, and return its exit status."""
        self.process.kill()
        self.process.join()
        self.pipe.close()
        return self.process.exitcode


def _serve(pipe: Connection, config: host.NodeConfig, folders: list[Path]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the node ends it
    confine_code_to(folders)
    memory_of: Callable[[int], dict[str, bytes]] = lru_cache(maxsize=1)(lambda run: {})
    with suppress(EOFError, OSError):  # the node has gone
        while True:
            request, run = pipe.recv()
            pipe.send_bytes(host.answer(request, config, run, True, memory_of(run)))
