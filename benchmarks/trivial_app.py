"""The least that a Flower app can do in a round. It polls five times a second."""

import time

import numpy as np
from flwr.app import ArrayRecord, Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

client_app = ClientApp()
server_app = ServerApp()


@client_app.train()
def train(message: Message, context: Context) -> Message:
    return Message(message.content, reply_to=message)


@server_app.main()
def main(grid: Grid, context: Context) -> None:
    while len(nodes := list(grid.get_node_ids())) < 4:
        time.sleep(0.2)
    for index in range(9):
        start, content = time.monotonic(), RecordDict({"arrays": ArrayRecord([np.full(1, index)])})
        waiting = set(grid.push_messages([Message(content, node, "train") for node in nodes]))
        while waiting:
            time.sleep(0.2)
            waiting -= {reply.metadata.reply_to_message_id for reply in grid.pull_messages(waiting)}
        print(f"round took {time.monotonic() - start}", flush=True)
