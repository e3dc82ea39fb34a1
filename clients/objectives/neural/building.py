"""A torch cohort from a scenario's choices."""

import copy
import math
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
import torch
from torch import Tensor, nn

from clients import plugins
from clients.arrays import Floats
from clients.data.client_data import ClientData, HeldOut
from clients.data.rows import Rows
from clients.data.splits import Shards, in_turn
from clients.errors import DataError
from clients.noise import Noise
from clients.objectives._keys import SavedModel
from clients.objectives.neural import networks
from clients.objectives.neural.cohort import Criterion, TorchCohort, seeded
from clients.objectives.neural.examples import Datasets, Examples, Tensors, in_chunks
from clients.objectives.neural.perceptron import PerceptronCohort


def input_shape(image: Sequence[int], width: int) -> list[int]:
    """Images get a first axis for their one channel."""
    return [width] if not image else [1, *image] if len(image) == 2 else list(image)


def build_module(
    model: str, hidden: Sequence[int], shape: Sequence[int], outputs: int, stream: str
) -> nn.Module:
    with seeded(stream, "model"):
        if model == "mlp":
            return networks.mlp(shape, hidden, outputs)
        module = networks.cnn(shape, outputs) if model == "cnn" else plugins.load(model)()
    if not isinstance(module, nn.Module):
        raise DataError(
            f"{model} must return an nn.Module, not a {type(module).__name__}", "objective.model"
        )
    return module


def _restored(name: str, hidden: Sequence[int], model: SavedModel) -> tuple[nn.Module, list[int]]:
    """Return the module in evaluation mode, and the shape of one input. This runs a user's factory."""
    shape, outputs = [], 1
    if prepared := model.preparation:
        shape, outputs = input_shape(prepared.shape, prepared.width), len(prepared.classes or [0])
    # Frozen parameters are as the seed made them.
    net = networks.Flat(build_module(name, hidden, shape, outputs, f"{model.seed}/problem"))
    net.vector.copy_(net.tensor(model.x))
    if model.buffers is not None:
        net.buffers = model.buffers
    return net.module.eval(), shape


def save_state_dict(name: str, hidden: Sequence[int], model: SavedModel, file: BinaryIO) -> None:
    state = _restored(name, hidden, model)[0].state_dict()
    torch.save({key: value.clone() for key, value in state.items()}, file)


def saved_outputs(name: str, hidden: Sequence[int], model: SavedModel, rows: Rows) -> Floats:
    assert model.preparation
    module, shape = _restored(name, hidden, model)
    features = model.preparation.features(rows, dense=True)
    inputs = torch.as_tensor(features).to(next(module.parameters()).dtype).view(len(rows), *shape)
    with torch.no_grad():
        outputs = torch.cat([module(chunk) for chunk in inputs.split(4096)])
    return outputs.reshape(len(rows), -1).double().numpy()


def _least_squares(outputs: Tensor, targets: Tensor) -> Tensor:
    return nn.functional.mse_loss(outputs.reshape(targets.shape), targets) / 2


def _criterion(loss: str) -> Criterion:
    if loss in ("cross_entropy", "least_squares"):
        return nn.functional.cross_entropy if loss == "cross_entropy" else _least_squares
    found = plugins.load(loss)
    return found() if isinstance(found, type) else found


def _device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise DataError("torch finds no CUDA device. Use cpu or auto.", "objective.device")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def _own_datasets(reference: str, ids: range, M: int, stream: str) -> tuple[list[Any], list[Any]]:
    """The factory gets (client, M), and returns a Dataset, or one to train on and one to test on."""
    made = []
    for client in ids:
        with seeded(stream, f"dataset {client}"):
            made.append(plugins.load(reference)(client, M))
    pairs = [each if isinstance(each, tuple) else (each, None) for each in made]
    if not all(hasattr(training, "__getitem__") and len(training) for training, _ in pairs):
        raise DataError(
            f"{reference} must return a Dataset with rows for every client", "objective.datasets"
        )
    return [training for training, _ in pairs], [test for _, test in pairs if test is not None]


def _counted(sizes: Any) -> Shards:
    return in_turn(None, np.full(sizes.sum(), -1.0), sizes.tolist())


def _labelled(examples: Examples) -> HeldOut:
    chunks = (
        chunk for client in range(len(examples.sizes)) for chunk in in_chunks(examples, client)
    )
    targets = [t.reshape(len(t), -1)[:, 0].double().cpu().numpy() for _, t in chunks]
    return HeldOut(
        in_turn(None, np.concatenate([np.zeros(0), *targets]), examples.sizes.tolist()),
        0 * examples.sizes,
    )


def torch_cohort(
    ids: range,
    noise: Noise,
    client_data: ClientData | None,
    image: Sequence[int],
    *,
    M: int,
    stream: str,
    batch_size: int | None,
    model: str,
    hidden: Sequence[int],
    loss: str,
    datasets: str | None,
    device: str,
    l2: float,
) -> TorchCohort:
    shape = input_shape(image, client_data.training.features.shape[1]) if client_data else []
    module = build_module(
        model, hidden, shape, (client_data and client_data.classes) or 1, stream
    ).to(_device(device))
    if any(map(nn.parameter.is_lazy, module.parameters())):
        raise DataError(
            "has lazy layers. Call it once in the factory, so that they have sizes.",
            "objective.model",
        )
    like = networks.Flat(copy.deepcopy(module)).vector
    training: Examples
    held_out: dict[str, Examples]
    if client_data:
        numbered = bool(client_data.classes) and not _has_one_output(
            module, shape, like, client_data.classes
        )
        training = Tensors(client_data.training, shape, numbered, like)
        held_out = {
            role: Tensors(rows.shards, shape, numbered, like)
            for role, rows in client_data.held_out.items()
        }
    else:
        own, tests = _own_datasets(datasets or "", ids, M, stream)
        training, held_out = Datasets(own, like), {"test": Datasets(tests, like)} if tests else {}
    criterion = _criterion(loss)
    random, classes = _try_out(module, criterion, training, batch_size or training.sizes[0], stream)
    if not client_data:
        client_data = ClientData(
            _counted(training.sizes),
            {role: _labelled(examples) for role, examples in held_out.items()},
            classes,
            labelled=False,
        )
    tuned = (model, loss) == ("mlp", "cross_entropy") and classes > 1
    return (PerceptronCohort if tuned else TorchCohort)(
        ids,
        noise,
        module,
        criterion,
        training,
        held_out,
        client_data,
        l2,
        batch_size,
        random or bool(datasets),
    )


def _has_one_output(module: nn.Module, shape: list[int], like: Tensor, classes: int) -> bool:
    """One logit can tell two classes apart. Its targets are then 0.0 and 1.0."""
    try:
        outputs = copy.deepcopy(module).eval()(like.new_zeros(2, *shape))[0].numel()
    except (RuntimeError, ValueError, IndexError) as error:
        raise DataError(f"fails on inputs of shape {shape}: {error}", "objective.model") from None
    if outputs < classes and (outputs, classes) != (1, 2):
        cure = "To predict numbers, use `loss: least_squares`, or with your own, `classify: false`."
        raise DataError(f"has {outputs} outputs for {classes} classes. {cure}", "objective.model")
    return outputs == 1


def _try_out(
    module: nn.Module, criterion: Criterion, examples: Examples, batch: int, stream: str
) -> tuple[bool, int]:
    """Whether a step draws random numbers, and how many classes the model scores, if it does."""
    with seeded(stream, "trial run"):
        inputs, targets = examples.batch(0, np.arange(min(batch, 64)) % examples.sizes[0])
        before = torch.get_rng_state()
        try:
            outputs = copy.deepcopy(module).train()(inputs)
            single = math.prod(criterion(outputs, targets).shape) == 1
        except (RuntimeError, ValueError, IndexError) as error:
            raise DataError(
                f"the model or loss fails on a batch of {len(targets)}: {error}", "objective"
            ) from None
        random = targets.is_cuda or not torch.equal(before, torch.get_rng_state())
    if not single:
        raise DataError("must return one number, the batch's mean loss", "objective.loss")
    classifying = not targets.is_floating_point() and targets.ndim == 1 and outputs.ndim == 2
    return random, outputs.shape[1] if classifying else 0
