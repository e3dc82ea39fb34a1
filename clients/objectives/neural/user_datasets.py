"""The examples of each role, from a user's Datasets or DataLoaders."""

import inspect
from typing import Any

import numpy as np
from torch import Tensor, nn
from torch.utils.data import Subset

from clients.data.dealing import shuffled
from clients.data.folds import ROWS_A_SITES_FOLD
from clients.objectives._keys import Federation
from clients.objectives.neural import Torch, isolation
from clients.objectives.neural.examples import Datasets, Examples
from clients.objectives.neural.faults import blaming
from clients.objectives.neural.items import Batch, Collator
from clients.objectives.neural.loaders import Source, source_of
from clients.support import plugins
from clients.support.errors import DataError
from clients.support.global_generators import seeded


def user_examples(
    keys: Torch, federation: Federation, module: nn.Module, like: Tensor
) -> tuple[dict[str, Examples], list[str]]:
    """Return the examples of each role, on the device of `like`, and any warnings."""
    given = isolation.load(str(keys.datasets))
    if isinstance(given, list | tuple):
        if federation.M not in (0, len(given)):
            raise DataError(f"is {federation.M}, but there are {len(given)} Datasets", "M")
        federation.M = len(given)
    size = federation.batches.size if federation.batches else None
    pairs = [
        _sources(keys, client, federation.M, federation.stream, size or 1)
        for client in federation.ids
    ]
    roles = {"training": [training for training, _ in pairs]}
    if any(test is not None for _, test in pairs):
        roles["test"] = [test or Source([]) for _, test in pairs]
    if federation.validation:
        parts = [
            _set_aside(own, client, federation)
            for client, own in zip(federation.ids, roles["training"], strict=True)
        ]
        roles["training"], roles["validation"] = map(list, zip(*parts, strict=True))
    examples = {
        role: _datasets(keys, own, module, like, size).in_memory() for role, own in roles.items()
    }
    others = {source.batch_size for source in roles["training"]} - {None, size}
    warnings = [
        f"The scenario's batch_size, {size or 'full'}, is used in place of the DataLoaders' {other}."
        for other in sorted(map(str, others))[:1]
    ]
    if any(test and test.dataset is training.dataset for training, test in pairs):
        warnings.append("A client's test Dataset is its training Dataset, so it is not held out.")
    return examples, warnings


def first_batch(keys: Torch, M: int, stream: str, module: nn.Module, like: Tensor) -> Batch:
    """Return a batch of the first client's first item."""
    training = _sources(keys, 0, M, stream, 1)[0]
    return _datasets(keys, [training], module, like, 1).take(np.zeros(1, int))


def _datasets(
    keys: Torch, sources: list[Source], module: nn.Module, like: Tensor, size: int | None
) -> Datasets:
    named = isolation.load(keys.collate) if keys.collate else None
    if named and any(source.collate not in (None, named) for source in sources):
        raise DataError(
            "cannot stand beside a DataLoader's collate_fn. Remove one.", "objective.collate"
        )
    usual = Collator(keys, module, like, named)
    collators = [
        Collator(keys, module, like, own.collate) if own.collate else usual for own in sources
    ]
    return Datasets([source.dataset for source in sources], collators, size)


def _called(function: Any, client: int, M: int, batch_size: int) -> Any:
    """Call a user's function. That of Flower's quickstart requires a `batch_size` too."""
    signature = inspect.signature(function)
    for more in ({}, {"batch_size": batch_size}):
        try:
            signature.bind(client, M, **more)
        except TypeError:
            continue
        return function(client, M, **more)
    raise DataError(
        f"is called with (client, M) and any batch_size, but takes {signature}. Give the other arguments defaults.",
        "objective.datasets",
    )


def _sources(
    keys: Torch, client: int, M: int, stream: str, batch_size: int
) -> tuple[Source, Source | None]:
    """Return the items that a client trains on, and those that it tests on, if it has any."""
    given: Any = isolation.load(str(keys.datasets))
    if not (isinstance(given, list | tuple) or callable(given)):
        raise DataError(
            "must be a list with a Dataset for each client, or a function of (client, M)",
            "objective.datasets",
        )
    with seeded(stream, f"dataset {client}"), blaming(client, "making its Dataset"):
        made = _called(given, client, M, batch_size) if callable(given) else given[client]
        pair = made if isinstance(made, tuple) and len(made) == 2 else (made, None)
        training, test = source_of(pair[0]), None if pair[1] is None else source_of(pair[1])
    own = [source.dataset for source in (training, test) if source]
    if not (all(hasattr(d, "__getitem__") and hasattr(d, "__len__") for d in own) and len(own[0])):
        raise DataError(
            f"{plugins.shown(str(keys.datasets))} must give client {client} a Dataset or a "
            "DataLoader with rows",
            "objective.datasets",
        )
    return training, test


def _set_aside(source: Source, client: int, federation: Federation) -> tuple[Source, ...]:
    """Return the items that a client trains on, and its validation items."""
    size = len(source.dataset)
    cut = min(round(federation.validation * size), size - 1)
    cut *= cut >= ROWS_A_SITES_FOLD
    aside, left = np.split(shuffled(size, federation.stream, f"validation {client}"), [cut])
    return tuple(
        source._replace(dataset=Subset(source.dataset, sorted(places.tolist())))
        for places in (left, aside)
    )
