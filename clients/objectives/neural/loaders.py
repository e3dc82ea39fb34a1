"""The Dataset and the collate function behind a user's DataLoader."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch.utils import data

from clients.support.errors import DataError

_KEY = "objective.datasets"


class Source(NamedTuple):
    """Some of a client's items, with the function and the batch size of their DataLoader, if any."""

    dataset: Any
    collate: Callable[[list[Any]], Any] | None = None
    batch_size: int | None = None


def source_of(given: Any) -> Source:
    """Return the source of a Dataset or a DataLoader. A sampler that cannot be followed is refused."""
    if not isinstance(given, data.DataLoader):
        return Source(given)
    if isinstance(given.dataset, data.IterableDataset):
        raise DataError(
            "an IterableDataset has no rows to draw by number. Give list(dataset).", _KEY
        )
    if type(batches := given.batch_sampler) is not data.BatchSampler:
        raise DataError(
            "a DataLoader that has its own batch_sampler, or no batch_size, makes its own batches, "
            "and here the scenario's batch_size does. Give its Dataset of single items.",
            _KEY,
        )
    collate = None if given.collate_fn is data.default_collate else given.collate_fn
    return Source(_sampled(given.dataset, batches.sampler), collate, batches.batch_size)


def _sampled(dataset: Any, sampler: Any) -> Any:
    """Return the items that the sampler draws, each as often as any other."""
    if type(sampler) in (data.SequentialSampler, data.RandomSampler):
        places: Any = range(len(sampler.data_source))
    elif type(sampler) is data.SubsetRandomSampler:
        places = sampler.indices
    elif type(sampler) is data.DistributedSampler or (
        not isinstance(sampler, data.Sampler) and hasattr(sampler, "__getitem__")
    ):
        places = sampler
    else:
        raise DataError(
            f"a DataLoader's {type(sampler).__name__} cannot be followed, since each of a client's "
            "rows is drawn equally often. Weigh the classes in the loss, or give a Subset in which "
            "rows repeat.",
            _KEY,
        )
    places = [int(place) for place in places]
    return dataset if places == list(range(len(dataset))) else data.Subset(dataset, places)
