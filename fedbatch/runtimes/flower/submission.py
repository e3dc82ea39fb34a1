"""Submitting cells to a SuperLink with `flwr run`, and following the run to its outcomes."""

import json
import queue
import re
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import tomli_w

from fedbatch.base.build import build_id
from fedbatch.base.errors import RunError
from fedbatch.base.files import relocated, user_cache
from fedbatch.base.progress import Reading, Status, Watcher
from fedbatch.engine import codec
from fedbatch.experiment.cells import Cell
from fedbatch.runtimes.flower import events
from fedbatch.runtimes.flower.fleet import RESUME, Terms
from fedbatch.runtimes.flower.sandbox import Sandbox
from fedbatch.runtimes.flower.superlink import CONNECTION, SuperLink

_COMPONENTS = {
    "serverapp": "fedbatch.apps.server_app:app",
    "clientapp": "fedbatch.apps.client_app:app",
}
_APP = {
    "project": {"name": "fedbatch", "version": "1.0.0"},
    "tool": {
        "flwr": {
            "app": {"publisher": "fedbatch", "components": _COMPONENTS, "config": {"order": ""}}
        }
    },
}
"""An app that ships no code: it points at the installed package."""

_SILENCE_SECONDS = 180
"""The server reports every second while it waits for nodes."""


@dataclass(frozen=True)
class Order:
    runtime: str
    cells: list[Cell]
    terms: Terms
    cache: Path | None = None
    server_cache: str | None = None
    """Names checkpoints on the server's own disk, in place of `cache`."""
    sites: tuple[dict[str, Any], dict[str, str]] | None = None
    """Has a problem and its digests in place of `cells`, if its sites are only to be met."""
    places: dict[str, str] = field(default_factory=dict)
    """Says where the server and nodes find the files, if not at the same paths."""
    outbox: str | None = None
    """Is a file for the outcomes, where the server shares our disk."""
    acknowledges: bool = False
    """Says that the results of `server_cache` are stored, and asks for nothing but its deletion."""

    def text(self) -> str:
        work = {
            "cells": [cell.model_dump(mode="json") for cell in self.cells],
            "sites": self.sites and list(self.sites),
        }
        cache = self.cache and str(self.cache.absolute())
        return json.dumps(
            vars(self) | relocated(work, self.places) | {"build": build_id(), "cache": cache}
        )


def checkpoints_on_server(name: str) -> Path:
    return user_cache() / "checkpoints" / name


def _start(sandbox: Sandbox, order: Order, connection: str, *flags: str) -> subprocess.Popen[str]:
    app, overrides = sandbox.folder / "app", sandbox.folder / "order.toml"
    app.mkdir(exist_ok=True)
    (app / "pyproject.toml").write_text(tomli_w.dumps(_APP))
    overrides.write_text(tomli_w.dumps({"order": order.text()}))
    return sandbox.start("flwr", "run", str(app), connection, *flags, "-c", str(overrides))


def acknowledge(sandbox: Sandbox, order: Order, connection: str) -> None:
    """Tell another's server that its run's results are stored. Failing that, it keeps its checkpoints."""
    with suppress(subprocess.TimeoutExpired):
        _start(sandbox, replace(order, cells=[], acknowledges=True), connection).communicate(
            timeout=60
        )


def submit(
    sandbox: Sandbox,
    order: Order,
    watcher: Watcher,
    link: SuperLink | str,
    flags: Sequence[str] = (),
    tend: Callable[[], None] | None = None,
) -> Any:
    """Run an order on a SuperLink, and return its outcomes.

    `link` is our own SuperLink, or a connection's name. `tend` is called now and then.
    """
    outbox = sandbox.folder / "outcomes"
    if isinstance(link, str):
        process = _start(sandbox, order, link, *flags, "--stream")
    else:
        process = _start(
            sandbox, replace(order, outbox=str(outbox)), CONNECTION, *flags, "--stream"
        )
    arrivals = _listen(process)
    log, run_id, heard_at = deque[str](maxlen=12), None, time.monotonic()
    try:
        while True:
            try:
                kind, value = arrivals.get(timeout=1)
                heard_at = time.monotonic()
            except queue.Empty:
                kind, value = "silence", None
            if kind in ("outcomes", "outbox", "failure"):
                run_id = None  # it is ending by itself
                if kind == "failure":
                    raise RunError(value)
                # `flwr run` exits with 0 whatever happens, so only this means success.
                return codec.decode(outbox.read_bytes()) if kind == "outbox" else value
            if kind == "status":
                watcher(Status(*value)._replace(readings=[Reading(*each) for each in value[-1]]))
            elif kind == "log":
                log.append(value)
                if started := re.search(r"started run (\d+)", value):
                    run_id = started[1]
            elif kind == "end" or time.monotonic() - heard_at > _SILENCE_SECONDS:
                raise RunError(_lost(link, run_id, log))
            if not isinstance(link, str) and link.process.poll() is not None:
                raise RunError(_lost(link, run_id, log))
            if tend:
                tend()
    finally:
        if run_id and isinstance(link, str):  # or it would go on without us
            with suppress(subprocess.TimeoutExpired):
                sandbox.start("flwr", "stop", run_id, link).wait(20)


def _listen(process: subprocess.Popen[str]) -> queue.Queue[tuple[str, Any]]:
    arrivals = queue.Queue[tuple[str, Any]]()

    def listen() -> None:
        with suppress(ValueError, OSError):  # cut off in the middle of an event
            for event in events.parse(process.stdout or ()):
                arrivals.put(event)
        arrivals.put(("end", None))

    threading.Thread(target=listen, daemon=True).start()
    return arrivals


def _lost(link: SuperLink | str, run_id: str | None, log: Sequence[str]) -> str:
    if not isinstance(link, str):
        with suppress(subprocess.TimeoutExpired):
            return f"the SuperLink died with status {link.process.wait(2)}. {RESUME}"
    cause = f"lost the SuperLink or its ServerApp. {RESUME}" if run_id else "the run did not start."
    return "\n".join([f"{cause} Flower's last words:", *(line[:300] for line in log)])
