"""A Grid in this process, with the real ClientApp behind it and faults on demand."""

import itertools
import threading
from pathlib import Path

from flwr.app import Context, Error, Message, RecordDict
from flwr.supercore.task_identity import TaskIdentity
from support import SMALL

from fedbatch.api.pipeline import Options, run_plan
from fedbatch.api.results import Results
from fedbatch.apps import client_app
from fedbatch.engine.cache import Cache
from fedbatch.experiment.plan import make_plan
from fedbatch.runtimes.flower import fleet
from fedbatch.runtimes.flower.runtime import FlowerRuntime
from fedbatch.scenario.source import read_source
from fedbatch.tuning.stages import tune_and_run

RUNS = itertools.count(1)


class ScriptedGrid:
    """`faults` maps (node, how many messages it has had) to what goes wrong with that message."""

    def __init__(self, faults=None, parts=3, **config):
        TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1
        self.nodes = {
            90 - part: {"partition-id": part, "num-partitions": parts} | config
            for part in range(parts)
        }
        self.faults, self.received, self.replies = faults or {}, [], {}
        self.ids, self.block, self.run, self.states = itertools.count(), False, next(RUNS), {}

    def get_node_ids(self):
        return list(self.nodes)

    def push_messages(self, messages):
        return [self.deliver(message) for message in messages]

    def deliver(self, message):
        node, key = message.metadata.dst_node_id, f"m{next(self.ids)}"
        message.metadata.__dict__["_message_id"] = key
        self.received.append(node)
        fault = self.faults.get((node, self.received.count(node)))
        if fault is None:
            self.replies[key] = client_app.app(
                message,
                Context(
                    self.run, node, self.nodes[node], self.states.setdefault(node, RecordDict()), {}
                ),
            )
        elif fault == "half uploaded":
            self.block = True
        elif fault != "lost":
            self.replies[key] = Message(Error(5, "node unavailable"), reply_to=message)
            config = self.nodes.pop(node)
            if fault == "restarts":
                self.nodes[node + 100] = config
        return key

    def pull_messages(self, ids):
        if self.block:
            self.block = False
            threading.Event().wait(30)
        return [self.replies.pop(key) for key in ids if key in self.replies]


def deployed(grid, keys=SMALL, deadline=60, nodes=None, before=lambda: None):
    plan = make_plan(read_source(keys)).deployed()
    before()
    cache = Cache(Path("cache"), "deployment")
    runtime = FlowerRuntime(grid, plan.cells, fleet.Terms(nodes, deadline), cache, lambda _: None)
    data, _ = run_plan(plan, Options("deployment"), lambda *_: tune_and_run(plan.cells, runtime))
    return Results(data)
