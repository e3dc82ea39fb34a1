"""Batched FL in a Flower app of your own. Each node holds points near y = 2x − 1."""

import numpy as np
from flwr.app import ArrayRecord
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp

import fedbatch

server_app = ServerApp()
client_app = ClientApp()


@server_app.main()
def main(grid, context):
    strategy = fedbatch.BatchedFL(step=0.5, H=20)
    result = strategy.start(grid, ArrayRecord([np.zeros(2)]), num_rounds=20)
    slope, intercept = result.arrays.to_numpy_ndarrays()[0]
    print(f"fitted y = {slope:.1f}x {intercept:+.1f}")


@client_app.train()
def train(message, context):
    node = context.node_config["partition-id"]
    xs = np.linspace(-2, 2, 100) + node / 4
    random = np.random.default_rng([node, message.content["config"]["server-round"]])

    def gradient(arrays):
        (slope, intercept), x = arrays[0], random.choice(xs)
        error = slope * x + intercept - (2 * x - 1 + random.normal(scale=0.05))
        return [error * np.array([x, 1])]

    return fedbatch.reply(message, gradient, num_examples=len(xs))
