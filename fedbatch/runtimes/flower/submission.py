"""Submitting an order to a SuperLink with `flwr run`, and following the run to its result."""

import json
import queue
import re
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import tomli_w

from fedbatch.base.build import build_id
from fedbatch.base.errors import RESUME, RunError
from fedbatch.base.files import relocated
from fedbatch.base.progress import Status, Watcher
from fedbatch.engine import codec
from fedbatch.runtimes.flower import events
from fedbatch.runtimes.flower.orders import Order
from fedbatch.runtimes.flower.sandbox import Sandbox
from fedbatch.runtimes.flower.superlink import CONNECTION, SuperLink

_APP = """
[project]
name = "fedbatch"
version = "1.0.0"

[tool.flwr.app]
publisher = "fedbatch"
components.serverapp = "fedbatch.apps.server_app:app"
components.clientapp = "fedbatch.apps.client_app:app"
config = { order = "", build = "", outbox = "" }
"""
"""An app that ships no code: it points at the installed package."""

_SILENCE_SECONDS = 180
"""The silence after which the server counts as lost. While it waits, it reports every second."""


def start_run(
    sandbox: Sandbox,
    order: Order,
    *arguments: str,
    outbox: str = "",
    places: Mapping[str, str] = {},
) -> subprocess.Popen[str]:
    """Return the process of `flwr run` with these arguments."""
    app, overrides = sandbox.folder / "app", sandbox.folder / "order.toml"
    app.mkdir(exist_ok=True)
    (app / "pyproject.toml").write_text(_APP)
    text = json.dumps(relocated(order.model_dump(mode="json"), places))
    overrides.write_text(tomli_w.dumps({"order": text, "build": build_id(), "outbox": outbox}))
    return sandbox.start("flwr", "run", str(app), *arguments, "-c", str(overrides))


def submit(
    sandbox: Sandbox,
    order: Order,
    watcher: Watcher,
    link: SuperLink | str,
    flags: Sequence[str] = (),
    places: Mapping[str, str] = {},
    supervise: Callable[[], None] = lambda: None,
) -> Any:
    """Return the result of an order.

    `link` is our own SuperLink, or the name of a connection to another's. `places` says where the
    server and nodes find the files, if not at the same paths. `supervise` is called now and then.
    """
    own, connection = (None, link) if isinstance(link, str) else (link.process, CONNECTION)
    outbox = sandbox.folder / "result"  # only our own SuperLink shares our disk
    arguments = connection, *flags, "--stream"
    arrivals = _listen(
        start_run(sandbox, order, *arguments, outbox=str(outbox) if own else "", places=places)
    )
    log, run_id, heard_at = deque[str](maxlen=12), None, time.monotonic()
    try:
        while time.monotonic() - heard_at <= _SILENCE_SECONDS:
            try:
                event, heard_at = arrivals.get(timeout=1), time.monotonic()
            except queue.Empty:
                event = ""
            match event:
                case events.Finished(result):  # `flwr run` exits with 0 whatever happens
                    run_id = None
                    return codec.decode(outbox.read_bytes()) if own else result
                case events.Failed(cause):
                    run_id = None
                    raise RunError(cause)
                case Status():
                    watcher(event)
                case str(line) if line:
                    log.append(line)
                    if started := re.search(r"started run (\d+)", line):
                        run_id = started[1]
            if event is None or (own and own.poll() is not None):
                break
            supervise()
        raise RunError(_lost(own, run_id, log))
    finally:
        if run_id and not own:  # or it would go on without us
            with suppress(subprocess.TimeoutExpired):
                sandbox.start("flwr", "stop", run_id, connection).wait(20)


def _listen(process: subprocess.Popen[str]) -> queue.Queue[events.Event | str | None]:
    """Return a queue of the process's events and lines, which ends with None."""
    arrivals = queue.Queue[events.Event | str | None]()

    def listen() -> None:
        with suppress(ValueError, OSError):  # cut off in the middle of an event
            for event in events.parse(process.stdout or ()):
                arrivals.put(event)
        arrivals.put(None)

    threading.Thread(target=listen, daemon=True).start()
    return arrivals


def _lost(own: subprocess.Popen[str] | None, run_id: str | None, log: Sequence[str]) -> str:
    if own:
        with suppress(subprocess.TimeoutExpired):
            return f"the SuperLink died with status {own.wait(2)}. {RESUME}"
    cause = f"lost the SuperLink or its ServerApp. {RESUME}" if run_id else "the run did not start."
    return "\n".join([f"{cause} Flower's last words:", *(line[:300] for line in log)])
