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
from fedbatch.runtimes.flower.checks import check_terms
from fedbatch.runtimes.flower.orders import Terms
from fedbatch.runtimes.flower.runtime import FlowerRuntime
from fedbatch.scenario.source import read_source

RUNS = itertools.count(1)


class ScriptedGrid:
    """`faults` maps (node, how many messages it has had) to what goes wrong with that message."""

    def __init__(self, faults=None, parts=3, **config):
        TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1
        self.nodes = {
            90 - part: {"partition-id": part, "num-partitions": parts, "site-dir": f"site-{part}"}
            | config
            for part in range(parts)
        }
        self.statuses, self.late = [], {}
        self.faults, self.received, self.replies = faults or {}, [], {}
        self.ids, self.block, self.run, self.states = itertools.count(), False, next(RUNS), {}

    def get_node_ids(self):
        return list(self.nodes)

    def push_messages(self, messages):
        if len(messages) > 1:
            self.replies, self.late = self.replies | self.late, {}
        return [self.deliver(message) for message in messages]

    def deliver(self, message):
        node, key = message.metadata.dst_node_id, f"m{next(self.ids)}"
        message.metadata.__dict__["_message_id"] = key
        self.received.append(node)
        fault = self.faults.get((node, self.received.count(node)))
        if fault == "late" or (self.late and node == self.slow):  # until the others are asked again
            self.slow, self.late[key] = node, self.answered(message)
        elif fault is None:
            self.replies[key] = self.answered(message)
        elif fault == "unheard":
            self.answered(message)
        elif fault == "abandoned":  # half uploaded, by a node that stays
            self.block = True
        elif fault == "half uploaded":
            self.block = True  # its node dies meanwhile, and comes back
            self.nodes[node + 100] = self.nodes.pop(node)
        elif fault != "lost":
            self.replies[key] = Message(Error(5, "node unavailable"), reply_to=message)
            config = self.nodes.pop(node)
            if fault == "restarts":
                self.nodes[node + 100] = config
        return key

    def answered(self, message):
        node = message.metadata.dst_node_id
        state = self.states.setdefault(node, RecordDict())
        return client_app.app(message, Context(self.run, node, self.nodes[node], state, {}))

    def pull_messages(self, ids):
        if self.block:
            self.block = False
            threading.Event().wait(30)
        return [self.replies.pop(key) for key in ids if key in self.replies]


class Outage(ScriptedGrid):
    """Node 1 dies at one of its messages, and is back once node 0 has had so many."""

    def __init__(self, dies_at, back_at=None):
        super().__init__({(89, dies_at): "dies"}, parts=4)
        self.config, self.back_at = self.nodes[89], back_at

    def get_node_ids(self):
        if self.back_at and self.received.count(90) >= self.back_at:
            self.nodes[189] = self.config
        return super().get_node_ids()


def deployed(
    grid, keys=SMALL, deadline=120, nodes=None, before=lambda: None, quorum=None, out=None
):
    plan = make_plan(read_source(keys)).on("deployment")
    check_terms(plan, nodes or len(grid.nodes), quorum)
    before()
    terms, options = Terms(nodes, deadline, quorum, plan.masked), Options("deployment", out=out)
    runtime = FlowerRuntime(grid, terms, Cache(Path("cache"), "deployment"), grid.statuses.append)
    return Results(run_plan(plan, options, lambda *_: runtime.run(plan.cells))[0])
