"""A torch cohort from a scenario's keys, after trial runs of its model."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from clients.data.client_data import ClientData
from clients.data.folds import ROWS_A_SITES_FOLD, dealt_folds
from clients.data.preparation import Preparation
from clients.data.shards import in_turn
from clients.data.tallies import HeldOut
from clients.objectives._keys import Federation
from clients.objectives.neural import Torch, isolation
from clients.objectives.neural.cohort import TorchCohort
from clients.objectives.neural.copying import working_copy
from clients.objectives.neural.evaluation import Evaluator, Scored
from clients.objectives.neural.examples import Examples, Tensors
from clients.objectives.neural.faults import blaming
from clients.objectives.neural.flat import Flat
from clients.objectives.neural.items import Batch
from clients.objectives.neural.networks import build_module, input_shape
from clients.objectives.neural.perceptron import PerceptronTrainer
from clients.objectives.neural.profile import profile_model
from clients.objectives.neural.scores import Layout, candidates
from clients.objectives.neural.task import Task, infer_task
from clients.objectives.neural.trainer import Trainer
from clients.objectives.neural.user_datasets import user_examples
from clients.objectives.neural.zero_gradients import require_path
from clients.support import plugins
from clients.support.arrays import Floats, Ints
from clients.support.errors import DataError
from clients.support.global_generators import seeded

_CLIENTS_TRIED, _ROWS_TRIED = 8, 64
NO_ACCURACY = (
    "Accuracy is left out, since no one output of the model can be read as scores of classes that "
    "its loss rewards."
)


def torch_cohort(keys: Torch, federation: Federation) -> TorchCohort:
    isolation.use_one_thread()
    data, prepared, device = federation.data, federation.preparation, _device(keys.device)
    module, warnings, originals = build_module(keys, prepared, federation.stream, federation.M)
    net = _in_eval_mode(module := _on_device(module, device))
    with seeded(federation.stream, "trial run"):
        if data and prepared:
            examples = _rows(net, data, prepared)
        else:
            examples, unused = user_examples(keys, federation, net.module, net.vector)
            warnings += unused
        ids, training = federation.ids, examples["training"]
        rows = _first_rows(training, 0, federation)
        seen = _some_targets(training, federation)
        with blaming(ids.start, "tried out"):
            task = infer_task(keys.loss, net, training.take(rows), seen)
            if data:
                task = replace(task, layout=task.layout if data.classes else None, multi_label=None)
            require_path(Flat(module), task, training.take(rows), originals)
            profile = profile_model(module, task, training, rows)
        _try_other_clients(net, task, training, federation)

    def evaluator(role: str, own: Examples) -> Evaluator:
        if role == "training":
            return Evaluator(own, task, profile, ids.start)
        if data:
            held = data.held_out[role]
            return Evaluator(own, task, profile, ids.start, held.folds, unseen=held.unseen)
        folds = dealt_folds(own.sizes, ids, federation.stream, ROWS_A_SITES_FOLD)
        return Evaluator(own, task, profile, ids.start, folds)

    evaluators = {role: evaluator(role, own) for role, own in examples.items()}
    if data:
        data, has_labels = _without_ignored(data, evaluators), bool(data.classes)
    else:
        data, has_labels = _described(keys, evaluators)
    if has_labels and not ((task.layout or task.multi_label) and data.classes):
        data = replace(data, classes=0)
        warnings += [NO_ACCURACY] * bool(data.held_out)
    if not data.classes:
        task = replace(task, layout=None, multi_label=None)
        evaluators = {role: replace(own, task=task) for role, own in evaluators.items()}
    for each in evaluators.values():
        each.reduction  # noqa: B018 - it refuses a loss that needs more memory than there is
    by_hand = (keys.model, keys.loss) == ("mlp", "cross_entropy")
    trainer = (PerceptronTrainer if by_hand else Trainer)(
        module, task, profile, training, ids.start, federation.batches, keys.l2, federation.noise
    )
    return TorchCohort(ids, trainer, evaluators, data, warnings, federation.parts == 1)


def _in_eval_mode(module: nn.Module) -> Flat:
    net = Flat(module)
    net.load(net.vector, None, training=False)
    return net


def _device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise DataError("torch finds no CUDA device. Use cpu or auto.", "objective.device")
    if name == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    isolation.ask_for_determinism()
    torch.cuda.init()  # so that a factory's draws on the device are seeded too
    return torch.device("cuda")


def _on_device(module: nn.Module, device: torch.device) -> nn.Module:
    if any(p.device.type != device.type for p in module.parameters()):
        module = working_copy(module, shares_frozen=False).to(device)  # the caller's stays as it is
    device = next((p.device for p in module.parameters()), device)
    for layer in module.modules():  # `to` leaves out tensors that are plain attributes
        vars(layer).update({n: v.to(device) for n, v in vars(layer).items() if torch.is_tensor(v)})
    return module


@torch.no_grad()
def input_type(net: Flat, prepared: Preparation) -> tuple[torch.dtype, Any]:
    """Return the type in which the model takes rows, and its outputs for two rows of zeros.

    That is its parameters' type, or else integers, which an embedding needs.
    """
    shape, errors = input_shape(prepared), []
    for dtype in dict.fromkeys([net.vector.dtype, *(p.dtype for p in net.parameters), torch.long]):
        try:
            return dtype, net.module(net.vector.new_zeros(2, *shape, dtype=dtype))
        except Exception as error:
            errors.append(error)
        finally:
            net.realias()
    cause = errors[0]
    place = plugins.users_line(cause)
    raise DataError(
        f"fails on inputs of shape {shape}{f', at {place}' if place else ''}: {cause}",
        "objective.model",
    )


def as_inputs(features: Floats, prepared: Preparation, dtype: torch.dtype, like: Tensor) -> Tensor:
    if dtype == torch.long and (features % 1).any():
        raise DataError(
            "takes integers, and the features are not whole numbers. Leave out data.standardize.",
            "objective.model",
        )
    inputs = torch.tensor(features) if not features.flags.writeable else torch.from_numpy(features)
    return inputs.to(like.device, dtype).view(len(features), *input_shape(prepared))


def target_type(net: Flat, outputs: Any, classes: int) -> torch.dtype:
    """Return the type of the targets. They are 0.0 and 1.0 where one score tells two classes apart."""
    widths = [each.numel() // 2 for each in candidates(outputs)]
    if classes and widths and max(widths) < classes and (max(widths), classes) != (1, 2):
        raise _too_few_outputs(max(widths), classes)
    return torch.long if classes and 1 not in widths else net.vector.dtype


def _too_few_outputs(outputs: int, classes: int) -> DataError:
    cure = "To predict numbers, use `loss: least_squares`, or with your own, `classify: false`."
    return DataError(f"has {outputs} outputs for {classes} classes. {cure}", "objective.model")


def with_own_labels(keys: Torch, prepared: Preparation) -> Preparation:
    """Return the preparation with a class for each output, if the labels can be their numbers."""
    assert prepared.classes
    isolation.use_one_thread()
    net = _in_eval_mode(build_module(keys, prepared, "labels").module)
    with seeded("labels", "trial run"):
        dtype, outputs = input_type(net, prepared)
        inputs = net.vector.new_zeros(2, *input_shape(prepared), dtype=dtype)
        targets = net.vector.new_zeros(2, dtype=target_type(net, outputs, len(prepared.classes)))
        with blaming(0, "tried out"):
            layout = infer_task(keys.loss, net, Batch((inputs,), {}, targets)).layout
    if not layout or layout.classes <= prepared.classes[-1]:
        return prepared
    return replace(prepared, classes=list(map(float, range(layout.classes))))


def _rows(net: Flat, data: ClientData, prepared: Preparation) -> dict[str, Examples]:
    dtype, outputs = input_type(net, prepared)
    label_type = target_type(net, outputs, data.classes)
    shards = {"training": data.training} | {role: own.shards for role, own in data.held_out.items()}
    examples: dict[str, Examples] = {}
    for role, own in shards.items():
        inputs = as_inputs(own.features, prepared, dtype, net.vector)
        targets = torch.tensor(own.targets).to(inputs.device, label_type)
        examples[role] = Tensors(own.starts, own.sizes, Batch((inputs,), {}, targets))
    return examples


def _first_rows(examples: Examples, client: int, federation: Federation) -> Ints:
    size = examples.sizes[client]
    count = min(federation.batches.size if federation.batches else size, _ROWS_TRIED)
    return examples.starts[client] + np.arange(count) % size


def _clients_tried(examples: Examples) -> list[int]:
    """Return the first few clients, and the smallest."""
    return sorted({*range(len(examples.sizes))[:_CLIENTS_TRIED], int(examples.sizes.argmin())})


def _some_targets(examples: Examples, federation: Federation) -> list[Tensor]:
    """Return batches of targets: all of them if they are in memory."""
    if isinstance(examples, Tensors):
        return [examples.whole.targets]
    seen = []
    for client in _clients_tried(examples):
        with blaming(federation.ids[client], "loading rows"):
            batches = examples.in_batches(np.unique(examples.spread(client, _ROWS_TRIED)))
        seen += [batch.targets for batch in batches]
    return seen


@torch.no_grad()
def _try_other_clients(net: Flat, task: Task, examples: Examples, federation: Federation) -> None:
    """Give the model a batch of a few more clients."""
    net.load(net.vector, None, training=True)
    for client in _clients_tried(examples)[1:]:
        with blaming(federation.ids[client], "tried out"):
            task.loss(net.module, examples.take(_first_rows(examples, client, federation)))


def _described(keys: Torch, evaluators: dict[str, Evaluator]) -> tuple[ClientData, bool]:
    """Return the sizes and held-out targets of a user's Datasets, and whether their targets look like labels."""
    training = evaluators["training"]
    sizes, layout = training.examples.sizes, training.task.layout
    counted = ClientData(in_turn(None, np.full(sizes.sum(), -1.0), sizes), labelled=False)
    held = {role: own for role, own in evaluators.items() if role != "training"}
    if not held:
        return replace(counted, classes=layout.classes if layout else 0), False
    found = {role: own.targets() for role, own in held.items()}
    labels = np.concatenate([each.values.ravel() for each in found.values()])
    if (multi_label := training.task.multi_label) and _are_yes_or_no(labels, multi_label):
        threshold = 0.5 if multi_label.probabilities else 0.0
        held_out = {
            role: replace(_held_out(found[role], own), threshold=threshold)
            for role, own in held.items()
        }
        return replace(counted, held_out=held_out, classes=2), True
    whole = keys.traits.classifies and bool((labels % 1 == 0).all())
    numbered = layout and whole and ((labels >= 0) & (labels < layout.classes)).all()
    if layout and not numbered:  # they are targets of some other kind, each row's own
        plain = replace(training.task, layout=None)
        found = {role: replace(own, task=plain).targets() for role, own in held.items()}
    held_out = {role: _held_out(found[role], own) for role, own in held.items()}
    classes = layout.classes if layout and numbered else 0
    return replace(counted, held_out=held_out, classes=classes), whole


def _are_yes_or_no(labels: Floats, layout: Layout) -> bool:
    known = labels[~np.isnan(labels)]
    return bool(len(known) and np.isin(known, [0, 1, *layout.ignored]).all())


def _without_ignored(data: ClientData, evaluators: dict[str, Evaluator]) -> ClientData:
    """Return the data without the held-out rows whose labels the loss ignores."""
    task = evaluators["training"].task
    if task.layout and task.layout.classes < data.classes:
        raise _too_few_outputs(task.width, data.classes)
    if not (task.layout and any(0 <= label < data.classes for label in task.layout.ignored)):
        return data
    held_out = {}
    for role, rows in data.held_out.items():
        kept = _held_out(found := evaluators[role].targets(), evaluators[role])
        unseen = None if rows.unseen is None else rows.unseen[found.rows]
        held_out[role] = replace(rows, shards=kept.shards, folds=kept.folds, unseen=unseen)
    return replace(data, held_out=held_out)


def _held_out(found: Scored, evaluator: Evaluator) -> HeldOut:
    assert evaluator.folds is not None
    sizes = np.bincount(found.groups, minlength=len(evaluator.examples.sizes))
    targets = found.values[:, 0] if found.values.shape[1:] == (1,) else found.values
    return HeldOut(
        in_turn(None, targets, sizes),
        evaluator.folds[found.rows],
        groups=evaluator.examples.sizes.astype(float),
    )
