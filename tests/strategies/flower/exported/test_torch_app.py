"""An ordinary torch ClientApp under `fedbatch.follow`, against plain loops."""

import copy
import sys
import threading
from collections import Counter
from itertools import cycle, islice

import numpy as np
import pytest
from flower_nodes import Nodes, app_of, client_of
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import strategy as stock
from support import wait_until

import fedbatch

torch = pytest.importorskip("torch")
from torch import nn  # noqa: E402
from torch.utils.data import DataLoader, TensorDataset  # noqa: E402

SIZES, H, K, STEP = [22, 40, 10], 4, 3, 0.1
criterion = nn.CrossEntropyLoss()


class Net(nn.Module):
    """It has BatchNorm, a buffer of its own, a frozen layer and tied weights."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.frozen, self.norm = nn.Linear(3, 4).requires_grad_(False), nn.BatchNorm1d(4)
        self.first, self.second, self.last = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 2)
        self.second.weight = self.first.weight
        self.register_buffer("level", torch.zeros(1))
        self.double()

    def forward(self, x):
        self.level += (x.mean() - self.level) / 2
        return self.last(self.second(self.first(self.norm(self.frozen(x))).tanh()))


def loader_of(client, **options):
    random = torch.Generator().manual_seed(client)
    x = torch.randn(SIZES[client], 3, generator=random, dtype=torch.float64) + client
    return DataLoader(TensorDataset(x, (x[:, 0] > x[:, 1]).long()), batch_size=4, **options)


def usual_loop(net, loader, epochs=1, optimizer=None):
    optimizer, total = optimizer or torch.optim.SGD(net.parameters(), 7, 0.9, weight_decay=0.1), 0.0
    for _ in range(epochs):
        for x, y in loader:
            optimizer.zero_grad()
            loss = criterion(net(x), y)
            loss.backward()
            optimizer.step()
            total += loss.item()
    return total / (epochs * len(loader))


def federate(strategy, loop=usual_loop, epochs=1, size=None, loader=loader_of, rounds=K):
    @fedbatch.follow
    def train(message, context):
        net = Net()
        net.load_state_dict(message.content["arrays"].to_torch_state_dict())
        batches = fedbatch.batches(net, loader(client_of(context)), epochs)
        metrics = {"loss": loop(net, batches)}
        metrics["num-examples"] = size(batches) if size else SIZES[client_of(context)]
        content = {"arrays": ArrayRecord(net.state_dict()), "metrics": MetricRecord(metrics)}
        return Message(RecordDict(content), reply_to=message)

    return strategy.start(Nodes(app_of(train), len(SIZES)), ArrayRecord(Net().state_dict()), rounds)


def plain(local=None, server=lambda p: torch.optim.SGD(p, 1), corrected=False):
    """Returns the model and the last round's loss. Without a `local` optimizer, it is Batched FL."""
    model, weights = Net(), np.array(SIZES) / sum(SIZES)
    streams, outer = [cycle(loader_of(client)) for client in range(3)], server(trained(model))
    variates = [[torch.zeros_like(p) for p in trained(model)] for _ in SIZES]
    nets = [Net() for _ in SIZES]
    for _ in range(K):
        c = [
            sum(w * v for w, v in zip(weights, each, strict=True))
            for each in zip(*variates, strict=True)
        ]
        loss = 0.0
        outer.zero_grad()
        for net, stream, weight, variate in zip(nets, streams, weights, variates, strict=True):
            net.load_state_dict(model.state_dict())
            net.zero_grad()
            inner = local and local(net)
            for x, y in islice(stream, H):
                (value := criterion(net(x), y)).backward()
                loss += weight * value.item() / H
                for p, mean, own in zip(trained(net), c, variate, strict=True):
                    p.grad += corrected * (mean - own)
                if inner:
                    inner.step()
                    inner.zero_grad()
            for p, q, mean, own in zip(trained(model), trained(net), c, variate, strict=True):
                change = (p - q).detach() if inner else STEP * q.grad / H
                p.grad = weight * change + (0 if p.grad is None else p.grad)
                own += change / (H * STEP) - mean
        outer.step()
        for name, buffer in model.named_buffers():
            mean = sum(
                w * net.get_buffer(name).double() for w, net in zip(weights, nets, strict=True)
            )
            buffer.copy_(mean if buffer.is_floating_point() else mean.round())
    return model, loss


def trained(net):
    return [p for p in net.parameters() if p.requires_grad]


def assert_same(result, model, loss):
    for name, tensor in model.state_dict().items():
        np.testing.assert_allclose(result.arrays[name].numpy(), tensor, 1e-9, 1e-12, err_msg=name)
    assert result.train_metrics_clientapp[K]["loss"] == pytest.approx(loss)


def sgd(**options):
    return lambda net: torch.optim.SGD(trained(net), STEP, **options)


def lasting_adamw(net):
    return vars(net).setdefault(
        "adamw", torch.optim.AdamW(trained(net), STEP, (0.9, 0.95), weight_decay=0)
    )


@pytest.mark.parametrize(
    ("method", "reference"),
    [
        ({"kind": "batched_fl"}, {}),
        ({"kind": "fedavg"}, {"local": sgd()}),
        (
            {"kind": "fedavgm", "momentum": 0.5, "weight_decay": 0.2},
            {
                "local": sgd(momentum=0.5, weight_decay=0.2),
                "server": lambda p: torch.optim.SGD(p, 1, 0.9),
            },
        ),
        ({"kind": "scaffold"}, {"local": sgd(), "corrected": True}),
        (
            {"kind": "diloco"},
            {
                "local": lasting_adamw,
                "server": lambda p: torch.optim.SGD(p, 0.7, 0.9, nesterov=True),
            },
        ),
    ],
    ids=lambda each: each.get("kind", ""),
)
def test_the_app_reaches_the_numbers_of_a_plain_loop(method, reference):
    assert_same(federate(fedbatch.FlowerStrategy(step=STEP, H=H, **method)), *plain(**reference))


def with_closure(net, loader):
    optimizer, losses = torch.optim.LBFGS(trained(net)), []
    for x, y in loader:

        def closure(x=x, y=y):
            optimizer.zero_grad()
            (loss := criterion(net(x), y)).backward()
            return loss

        losses.append(optimizer.step(closure).item())
    return np.mean(losses)


class Nested(torch.optim.SGD):
    def step(self, closure=None):
        return super().step(closure)


def a_batch_at_a_time(net, loader):
    return np.mean([usual_loop(net, [next(iter(loader))]) for _ in range(H)])


@pytest.mark.parametrize(
    "app",
    [
        {"loop": lambda net, loader: usual_loop(net, loader, 2), "epochs": 2},
        {
            "loop": lambda net, loader: usual_loop(
                net, loader, optimizer=torch.optim.AdamW(net.parameters())
            )
        },
        {"loop": lambda net, loader: usual_loop(net, list(loader))},
        {"loop": with_closure},
        {"loop": a_batch_at_a_time},
        {"loader": lambda client: list(loader_of(client))},
        {
            "loop": lambda net, loader: usual_loop(net, loader, 2),
            "epochs": 2,
            "size": lambda batches: 2 * len(batches.dataset),
        },
        {"size": lambda batches: len(batches.dataset)},
        {"size": lambda batches: len(batches) * batches.batch_size},
        {"loop": lambda net, loader: usual_loop(net, loader, optimizer=Nested(net.parameters()))},
    ],
    ids=[
        "epochs",
        "adamw",
        "listed",
        "closure",
        "next",
        "no DataLoader",
        "rows of two epochs",
        "rows",
        "batches",
        "nested",
    ],
)
def test_other_loops_reach_them_too(app):
    assert_same(federate(fedbatch.BatchedFL(step=STEP, H=H), **app), *plain())


def test_the_server_is_told_the_whole_datasets_length():
    def sizes(contents, key):
        return MetricRecord({"sizes": [content["metrics"][key] for content in contents]})

    strategy = fedbatch.BatchedFL(step=STEP, H=H, train_metrics_aggr_fn=sizes)
    result = federate(strategy, size=lambda batches: len(batches.dataset))
    assert result.train_metrics_clientapp[K]["sizes"] == SIZES


def test_a_mean_over_the_datasets_length_is_one_over_the_rounds_rows():
    def loop(net, loader):
        assert len(loader.dataset) in SIZES
        rows = sum(len(x) + 0 * usual_loop(net, [(x, y)]) for x, y in loader)
        return rows / len(loader.dataset)

    result = federate(fedbatch.BatchedFL(step=STEP, H=H), loop)
    assert [
        metrics["loss"] for metrics in result.train_metrics_clientapp.values()
    ] == pytest.approx([1] * K)


@pytest.mark.parametrize("batches_a_round", [1, 4, 7])
def test_under_a_fixed_shuffle_all_rows_are_seen_equally_often(batches_a_round):
    seen = Counter()

    def loop(net, loader):
        seen.update(row for x, y in loader if usual_loop(net, [(x, y)]) for row in x[:, 0].tolist())
        return 0.0

    strategy = fedbatch.BatchedFL(step=1e-3, H=batches_a_round)
    federate(strategy, loop, loader=lambda client: loader_of(client, shuffle=True), rounds=10)
    for client in range(3):
        counts = [seen[row] for row in loader_of(client).dataset.tensors[0][:, 0].tolist()]
        assert min(counts) > 0 and np.ptp(counts) <= 1


def test_arrays_without_names_are_matched_by_their_order():
    @fedbatch.follow
    def train(message, context):
        net, arrays = Net(), message.content["arrays"].to_torch_state_dict().values()
        net.load_state_dict(dict(zip(net.state_dict(), arrays, strict=True)))
        usual_loop(net, fedbatch.batches(net, loader_of(client_of(context))))
        metrics = MetricRecord({"num-examples": SIZES[client_of(context)]})
        return Message(RecordDict({"model": listed(net), "metrics": metrics}), reply_to=message)

    def listed(net):
        return ArrayRecord([tensor.numpy() for tensor in net.state_dict().values()])

    result = fedbatch.FedAvgM(step=STEP, H=H).start(Nodes(app_of(train), 3), listed(Net()), K)
    expected, _ = plain(sgd(), lambda p: torch.optim.SGD(p, 1, 0.9))
    for name, array in listed(expected).items():
        np.testing.assert_allclose(result.arrays[name].numpy(), array.numpy(), 1e-9, 1e-12)


def test_under_a_stock_strategy_the_app_runs_its_own_epochs_and_optimizer():
    nets = [Net() for _ in SIZES]
    for client, net in enumerate(nets):
        usual_loop(net, loader_of(client))
    expected = np.average([net.last.weight.detach().numpy() for net in nets], 0, SIZES)
    np.testing.assert_allclose(
        federate(stock.FedAvg(), rounds=1).arrays["last.weight"].numpy(), expected
    )


def accumulating(net, loader):
    optimizer = torch.optim.SGD(net.parameters(), 0.1)
    for index, (x, y) in enumerate(loader):
        criterion(net(x), y).backward()
        if index % 2:
            optimizer.step()
    return 0.0


def frozen_by_lr(net, loader):
    *others, bias = net.parameters()
    return usual_loop(
        net, loader, 1, torch.optim.SGD([{"params": others}, {"params": bias, "lr": 0}])
    )


def after_each_step(change):
    def loop(net, loader):
        for batch in loader:
            usual_loop(net, [batch])
            change(net)
        return 0.0

    return loop


def then(change):
    return lambda net, loader: [usual_loop(net, loader), change(net)][0]


def halve(net):
    net.last.bias.data /= 2
    return net


@pytest.mark.parametrize("strategy", [fedbatch.BatchedFL, fedbatch.FedAvg])
@pytest.mark.parametrize(
    ("app", "cause"),
    [
        (
            {"loop": lambda net, loader: usual_loop(net, loader, 2)},
            "pass fedbatch.batches epochs=N",
        ),
        ({"epochs": 3}, "3 epochs cannot share H = 4"),
        (
            {"loop": lambda net, loader: usual_loop(net, list(islice(loader, 2)))},
            "took 2 of the H = 4",
        ),
        ({"loop": lambda net, _: usual_loop(net, loader_of(0))}, "took 0 of the H = 4"),
        (
            {"loop": lambda net, loader: usual_loop(copy.deepcopy(net), loader)},
            "never called optimizer.step",
        ),
        ({"loop": accumulating}, "only 2 of .* in place of accumulation"),
        (
            {"loop": lambda net, loader: usual_loop(net, 2 * list(loader))},
            "more than once for each",
        ),
        (
            {
                "loop": lambda net, loader: usual_loop(
                    net, loader, 1, torch.optim.SGD(net.last.parameters())
                )
            },
            "'norm.weight' has a gradient, and the optimizer leaves it out",
        ),
        ({"loop": frozen_by_lr}, "'last.bias' has a gradient, and the optimizer leaves it out"),
        (
            {"loop": lambda net, loader: [usual_loop(net, loader), *DataLoader(loader.dataset)]},
            "Use the loader itself",
        ),
        ({"loop": after_each_step(halve)}, "changes 'last.bias' itself"),
        ({"loop": then(halve)}, "does not hold the 'last.bias' that the round reached"),
        ({"loop": lambda net, loader: usual_loop(halve(net), loader)}, "Load it first"),
        ({"loader": lambda client: iter(list(loader_of(2)))}, "ran out after 3 of the H = 4"),
    ],
)
def test_a_loop_that_cannot_give_what_was_asked_says_so_and_leaves_nothing_behind(
    strategy, app, cause
):
    threads = threading.active_count()
    with pytest.raises(RuntimeError, match=f"refuses the reply of node .*{cause}"):
        federate(strategy(step=STEP, H=H), **app)
    assert not sys.modules["torch.optim.optimizer"]._global_optimizer_pre_hooks
    wait_until(lambda: threading.active_count() <= threads)


def test_each_of_the_two_lines_asks_for_the_other():
    start, strategy = ArrayRecord(Net().state_dict()), fedbatch.BatchedFL(step=STEP)
    alone = app_of(lambda *_: fedbatch.batches(Net(), []))
    with pytest.raises(RuntimeError, match="put @fedbatch.follow on its train function"):
        strategy.start(Nodes(alone, 2), start)
    alone = app_of(fedbatch.follow(lambda message, _: Message(RecordDict(), reply_to=message)))
    with pytest.raises(RuntimeError, match="must go over fedbatch.batches"):
        strategy.start(Nodes(alone, 2), start)
