"""The weight that a node of a torch app gets, however the app counts its examples."""

import pytest
from flower_nodes import Nodes, app_of, client_of
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict

import fedbatch

torch = pytest.importorskip("torch")
from torch import nn  # noqa: E402
from torch.utils.data import DataLoader  # noqa: E402


class Stream(torch.utils.data.IterableDataset):
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        return iter(self.rows)


def weighted_mean(sizes, H, size_of, loader_from=lambda rows: DataLoader(rows, 32)):
    """Returns the models of 3 rounds, each of which is the second node's share of the weight."""

    @fedbatch.follow
    def train(message, context):
        net, client, seen = nn.Linear(1, 1, bias=False), client_of(context), 0
        net.load_state_dict(message.content["arrays"].to_torch_state_dict())
        loader = fedbatch.batches(net, loader_from(torch.full((sizes[client], 1), 1.0 * client)))
        optimizer = torch.optim.SGD(net.parameters(), message.content["config"]["lr"])
        for rows in loader:
            optimizer.zero_grad()
            ((net.weight - rows) ** 2 / 2).mean().backward()
            optimizer.step()
            seen += len(rows)
            assert net.weight.grad is not None
        metrics = MetricRecord({"num-examples": size_of(loader, seen, sizes[client])})
        return Message(
            RecordDict({"arrays": ArrayRecord(net.state_dict()), "metrics": metrics}),
            reply_to=message,
        )

    models, start = [], ArrayRecord({"weight": torch.zeros(1, 1)})
    fedbatch.BatchedFL(step=1, H=H).start(
        Nodes(app_of(train), 2),
        start,
        3,
        evaluate_fn=lambda _, x: models.append(x["weight"].numpy().item()),
    )
    return models[1:]


@pytest.mark.parametrize(
    ("sizes", "H"), [((1000, 1100), 1), ((4090, 4200), 4), ((65, 100), 1), ((64, 200), 2)]
)
@pytest.mark.parametrize(
    "size_of",
    [
        lambda loader, seen, rows: rows,
        lambda loader, seen, rows: seen,
        lambda loader, seen, rows: len(loader.dataset),
        lambda loader, seen, rows: len(loader.sampler),
        lambda loader, seen, rows: len(loader) * loader.batch_size,
    ],
)
def test_a_node_keeps_the_weight_of_all_its_rows_however_the_app_counts_them(sizes, H, size_of):
    assert weighted_mean(sizes, H, size_of) == pytest.approx([sizes[1] / sum(sizes)] * 3)


def test_other_weights_stay_as_given_and_a_rounds_count_needs_a_loader_with_a_length():
    sizes, streamed = (64, 192), lambda rows: DataLoader(Stream(rows), 32)
    assert weighted_mean(sizes, 2, lambda *_: 1) == pytest.approx([0.5] * 3)
    with pytest.raises(
        RuntimeError, match="may count the one batch of a round, or ask for equal weights"
    ):
        weighted_mean(sizes, 1, lambda loader, *_: len(loader))
    in_batches = weighted_mean(
        (4096, 4000), 4, lambda loader, _, rows: 0 * len(loader.dataset) + rows // 32
    )
    assert in_batches == pytest.approx(
        [4000 / 8096] * 3
    )  # though the first node's 128 is the round's rows
    assert weighted_mean(sizes, 2, lambda _, seen, rows: rows // 32) == pytest.approx([0.75] * 3)
    assert weighted_mean(sizes, 2, lambda _, seen, rows: rows, streamed) == pytest.approx(
        [0.75] * 3
    )
    assert weighted_mean(
        sizes, 2, lambda _, seen, rows: seen, lambda r: r.split(32)
    ) == pytest.approx([0.75] * 3)
    with pytest.raises(RuntimeError, match="counts the batches or rows of one round"):
        weighted_mean(sizes, 2, lambda _, seen, rows: seen, streamed)


def test_a_weight_that_changes_on_the_same_rows_is_refused():
    tokens = iter(range(700, 800))
    with pytest.raises(RuntimeError, match="went from 700 to 702 on the same rows"):
        weighted_mean((64, 192), 2, lambda *_: next(tokens))
