"""The ClientApp. Every node gets the same message, and answers for the clients that it hosts."""

import json
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import Any

from flwr.app import Context, Message
from flwr.clientapp import ClientApp
from threadpoolctl import threadpool_limits

from clients.cohort import Cohort
from clients.data.files import DataError
from fedbatch.build import build_id
from fedbatch.files import relocated
from fedbatch.runtimes.flower.records import pack, unpack
from fedbatch.scenario.problem import Problem
from fedbatch.study.cohorts import build_cohort, digest

app = ClientApp()


@app.train()
def train(message: Message, context: Context) -> Message:
    part, parts = (context.node_config.get(key) for key in ("partition-id", "num-partitions"))
    reply: dict[str, Any] = {"part": part, "parts": parts}
    try:
        if not (isinstance(part, int) and isinstance(parts, int) and 0 <= part < parts):
            raise DataError('start it with --node-config "partition-id=I num-partitions=N", I < N')
        folder = str(context.node_config.get("data-dir", ""))
        reply["answers"] = _answer(unpack(message.content), part, parts, folder)
    except Exception as error:  # Flower would pass on a traceback, and not the node's number
        reply["fault"] = str(error) if isinstance(error, DataError) else repr(error)
    return Message(pack(reply), reply_to=message)


def _answer(asked: dict[str, Any], part: int, parts: int, folder: str) -> list[Any]:
    if asked["build"] != build_id():
        raise DataError(f"it runs fedbatch {build_id()}, and the server runs {asked['build']}")
    answers = []
    for problem, digests, requests in asked["work"]:
        cohort = _cohort(problem, tuple(digests.items()), part, parts, folder)
        answers.append([cohort and cohort.answer(request) for request in requests])
    return answers


@lru_cache(maxsize=128)
def _cohort(
    problem: str, digests: tuple[tuple[str, str], ...], part: int, parts: int, folder: str
) -> Cohort | None:
    places = {path: _find(path, expected, folder) for path, expected in digests}
    threadpool_limits(1)
    return build_cohort(Problem.model_validate(relocated(json.loads(problem), places)), part, parts)


def _find(path: str, expected: str, folder: str) -> str:
    """This node's copy of a file: in its data folder, or else at the same path."""
    name = PureWindowsPath(path).name  # splits at either kind of slash
    nearby = [Path(folder, expected, name), Path(folder, name)] if folder else []
    found = next((str(place) for place in (*nearby, Path(path)) if place.is_file()), None)
    if not found:
        raise DataError(f"it lacks {path}. Put it there, or in a folder given as its data-dir.")
    if digest(found) != expected:
        raise DataError(f"its {found} differs from the file that the run began with")
    return found
