"""Submitting a plan to a SuperLink and following it to its outcomes."""

import json
from collections import deque
from pathlib import Path

import tomli_w

from fedbatch.build import build_id
from fedbatch.errors import RunError
from fedbatch.progress import Status, Watcher
from fedbatch.results.numbers import byte_size
from fedbatch.runtimes.flower import events
from fedbatch.runtimes.flower.records import MAX_MESSAGE_BYTES
from fedbatch.runtimes.flower.sandbox import Sandbox
from fedbatch.runtimes.flower.superlink import CONNECTION, start_superlink
from fedbatch.runtimes.local import usable_cores
from fedbatch.scenario.methods import Tune
from fedbatch.study.plan import Plan
from fedbatch.study.trajectory import Outcome
from fedbatch.study.tuning import COARSE_OCTAVES

_APP = {
    "project": {"name": "fedbatch", "version": "1.0.0"},
    "tool": {
        "flwr": {
            "app": {
                "publisher": "fedbatch",
                "components": {
                    "serverapp": "fedbatch.runtimes.flower.server_app:app",
                    "clientapp": "fedbatch.runtimes.flower.client_app:app",
                },
                "config": {"order": ""},
            }
        }
    },
}
"""An app that ships no code: it points at the installed package."""


def check_message_size(plan: Plan) -> None:
    """All cells share each round's message. A lane carries its model twice, to train and to test."""
    sizes = {"trials": 0, "tune.trials": 0}
    for entry in plan.entries:
        cell = entry.cell
        lane = 8 * (
            2 * entry.facts.dim + 2 + 2 * entry.facts.M * cell.course.strategy().draws_clients
        )
        sizes["trials"] += lane * cell.trials
        if isinstance(cell.step, Tune):
            sizes["tune.trials"] += lane * len(COARSE_OCTAVES) * (cell.step.trials or 1)
    for key, size in sizes.items():
        if size > MAX_MESSAGE_BYTES:
            raise plan.source.error(
                key,
                f"a round's Flower message would hold {byte_size(size)}, and the limit is "
                f"{byte_size(MAX_MESSAGE_BYTES)}. Use fewer, or the local runtime.",
            )


def simulate(plan: Plan, jobs: int | None, watcher: Watcher, cache: Path | None) -> list[Outcome]:
    cores = jobs or usable_cores()
    nodes = min(max(cores, 2), max(entry.facts.M for entry in plan.entries))
    watcher(Status("Starting Flower's simulation"))
    with Sandbox() as sandbox:
        start_superlink(sandbox, "--simulation")
        resources = f"num-supernodes={nodes} client-resources-num-cpus=1 init-args-num-cpus={cores}"
        order = {"runtime": "simulation", "cache": cache and str(cache.absolute())}
        return _submit(sandbox, plan, order, watcher, CONNECTION, "--federation-config", resources)


def _submit(
    sandbox: Sandbox, plan: Plan, order: dict, watcher: Watcher, *arguments: str
) -> list[Outcome]:
    """`flwr run` exits with 0 whatever happens, so only the outcomes' arrival means success."""
    cells = [cell.model_dump(mode="json") for cell in plan.cells]
    app, overrides = sandbox.folder / "app", sandbox.folder / "order.toml"
    app.mkdir()
    (app / "pyproject.toml").write_text(tomli_w.dumps(_APP))
    text = json.dumps(order | {"build": build_id(), "cells": cells})
    overrides.write_text(tomli_w.dumps({"order": text}))
    process = sandbox.start("flwr", "run", str(app), *arguments, "--stream", "-c", str(overrides))
    log = deque[str](maxlen=12)
    for kind, value in events.parse(process.stdout or ()):
        if kind == "outcomes":
            return value
        if kind == "failure":
            raise RunError(value)
        if kind == "status":
            watcher(Status(*value))
        else:
            log.append(value)
    raise RunError("\n".join(["the Flower run ended without results. Its last words:", *log]))
