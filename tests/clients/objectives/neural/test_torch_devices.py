"""The CUDA path, on a stand-in for the device that computes on the CPU."""

from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.data import TensorDataset
from torch_support import Then, X, Y, cohort_of, evaluated, made

from clients.objectives.neural import building, devices
from clients.objectives.neural.items import Batch
from clients.objectives.neural.task import infer_task

AWAY = torch.device("meta")


class Killed(BaseException):
    """A kernel's assertion has failed, and no handler can make up for it."""


class Away(torch.Tensor):
    """Refuses to be mixed with the CPU's tensors, and dies of what CUDA's kernels assert."""

    def __new__(cls, held):
        return cls._make_wrapper_subclass(
            cls, held.shape, held.stride(), dtype=held.dtype, device=AWAY
        )

    def __init__(self, held):
        self.held = held

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        if any(type(t) is torch.Tensor and t.ndim for t in tree_leaves([args, kwargs])):
            raise RuntimeError("Expected all tensors to be on the same device")
        args, kwargs = tree_map_only(Away, lambda t: t.held, (args, kwargs or {}))
        leaves = kwargs.pop("device", AWAY) not in (AWAY, None)
        try:
            found = func(*args, **kwargs)
        except (RuntimeError, IndexError) as error:
            if "between 0 and 1" in str(error) or "out of bounds" in str(error):
                raise Killed from error
            raise
        return found if leaves else tree_map_only(torch.Tensor, Away, found)


@pytest.fixture
def settled(monkeypatch):
    """Returns the task of a loss whose model gives these outputs on the device."""
    real = devices.moved

    def moved(tree, device=devices._CPU):
        away = tree_map_only(torch.Tensor, lambda t: t if type(t) is Away else Away(t), tree)
        return away if device == AWAY else real(tree, device)

    def settle(loss, outputs, targets):
        monkeypatch.setattr("clients.objectives.neural.isolation.load", lambda _: loss)
        net = SimpleNamespace(module=lambda: Away(outputs), realias=lambda: None)
        return infer_task("own", net, Batch((), {}, Away(targets)))

    monkeypatch.setattr(devices, "moved", moved)
    monkeypatch.setattr("clients.objectives.neural.task._bounded", lambda *_: {0})
    return settle


def test_bce_is_probed_on_the_cpu_and_never_gets_nan_on_the_device(settled):
    chances, truth = X[:, 0].sigmoid(), Y.float()
    with pytest.raises(Killed):
        F.binary_cross_entropy(Away(chances - 1), Away(truth))
    task = settled(nn.BCELoss(), chances, truth)
    assert task.layout.probabilities
    assert task.criterion(Away(chances), Away(truth)).held == F.binary_cross_entropy(chances, truth)
    with pytest.raises(RuntimeError, match="between 0 and 1"):
        task.criterion(Away(chances * torch.nan), Away(truth))


WEIGHTS = torch.tensor([1.0, 9.0, 2.0])


@pytest.mark.parametrize(
    "loss",
    [
        nn.CrossEntropyLoss(WEIGHTS),
        lambda o, t: F.cross_entropy(o, t, torch.tensor([1.0, 9.0, 2.0])),
        lambda o, t: (F.cross_entropy(o, t, reduction="none") * WEIGHTS[t]).mean(),
    ],
)
def test_a_losss_own_tensors_go_to_the_device(loss, settled):
    task = settled(loss, X, Y)
    assert task.layout.classes == 3
    assert task.criterion(Away(X), Away(Y)).held == pytest.approx(loss(X, Y))


def test_a_modules_plain_tensors_go_to_the_device_and_the_callers_stay():
    net = nn.Linear(3, 2)
    net.scale = torch.ones(2)
    away = building._on_device(net, AWAY)
    assert away.scale.is_meta and away.weight.is_meta and net.scale.is_cpu and net.weight.is_cpu


def test_evaluations_draws_from_the_devices_generator_are_seeded(monkeypatch):
    generator = torch.Generator()
    monkeypatch.setattr(torch.cuda, "default_generators", (generator,))
    net = made(nn.Linear(3, 2), Then(lambda o: o + torch.randn(o.shape, generator=generator)))
    cohort, before = cohort_of(net, [TensorDataset(X, Y)]), generator.get_state()
    first = evaluated(cohort).loss
    assert torch.equal(generator.get_state(), before)
    generator.manual_seed(5)
    assert evaluated(cohort).loss == first
