"""One trial of the dense quadratics with Flower's own FedAvg, and a node for each client."""

import time

import numpy as np
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

client_app = ClientApp()
server_app = ServerApp()


@client_app.train()
def train(message: Message, context: Context) -> Message:
    problem, client = (
        np.load(str(context.run_config["problem"])),
        context.node_config["partition-id"],
    )
    A, b, (y,) = (
        problem["A"][client],
        problem["b"][client],
        message.content["arrays"].to_numpy_ndarrays(),
    )
    for noise in np.random.default_rng().normal(0, problem["scale"], (20, len(y))):
        y = y - 0.05 * (A @ y - b + noise)
    content = RecordDict({"arrays": ArrayRecord([y]), "metrics": MetricRecord({"num-examples": 1})})
    return Message(content, reply_to=message)


@server_app.main()
def main(grid: Grid, context: Context) -> None:
    problem, marks = np.load(str(context.run_config["problem"])), []
    strategy = FedAvg(fraction_evaluate=0, min_train_nodes=16, min_available_nodes=16)
    start = ArrayRecord([problem["start"]])
    result = strategy.start(
        grid, start, 50, evaluate_fn=lambda *_: marks.append(time.perf_counter())
    )
    (x,) = result.arrays.to_numpy_ndarrays()
    print(
        f"trial took {50 * np.median(np.diff(marks))} for {x @ problem['A'].mean(axis=0) @ x / 2}",
        flush=True,
    )
