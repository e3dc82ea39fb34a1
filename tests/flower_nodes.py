"""A Flower federation in this process, whose nodes run a real ClientApp."""

import copy

import numpy as np
from flwr.app import ArrayRecord, Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.supercore.task_identity import TaskIdentity

import fedbatch

FIRST_ID = 2**63 + 10  # Flower's ids have 64 bits, which a float cannot tell apart


class Nodes:
    """A Grid. `connected` has each node's context, and `asked` the clients of each exchange."""

    def __init__(self, app, count):
        TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1
        self.app, self.connected, self.asked = app, {}, {"train": [], "evaluate": []}
        for client in range(count):
            self.connect(client)

    def connect(self, client, node=None):
        node = node or FIRST_ID + client
        self.connected[node] = Context(1, node, {"partition-id": client}, RecordDict(), {})

    def get_node_ids(self):
        return list(self.connected)[::-1]

    def send_and_receive(self, messages, timeout=None):
        if messages := list(messages):
            contexts = (self.connected[message.metadata.dst_node_id] for message in messages)
            self.asked[messages[0].metadata.message_type].append(sorted(map(client_of, contexts)))
        return [self.answer(copy.deepcopy(message)) for message in messages][::-1]

    def answer(self, message):
        try:
            return self.app(message, self.connected[message.metadata.dst_node_id])
        except Exception as error:
            return Message(Error(2, f"{type(error)}:<'{error}'>"), reply_to=message)


def client_of(context):
    return context.node_config["partition-id"]


def round_of(message):
    return message.content["config"]["server-round"]


def app_of(train, *mods):
    app = ClientApp(mods=list(mods))
    app.train()(train)
    return app


def quadratic_nodes(A, b, sizes=None, *mods):
    """Nodes that hold one quadratic each, and answer through `fedbatch.reply`."""

    def train(message, context):
        client = client_of(context)
        size = sizes[client] if sizes else 1
        return fedbatch.reply(message, lambda x: [A[client] @ x[0] - b[client]], size, context)

    return Nodes(app_of(train, *mods), len(b))


def trained(strategy, grid, rounds=7, dtype=float, **more):
    start = ArrayRecord([np.zeros(3, dtype)])
    return strategy.start(grid, start, rounds, **more).arrays.to_numpy_ndarrays()[0]


def optimum(A, b, sizes=None):
    return np.linalg.solve(np.average(A, 0, sizes), np.average(b, 0, sizes))
