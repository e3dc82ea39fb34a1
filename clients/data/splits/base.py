"""What a split declares about itself, and what it is told."""

from typing import ClassVar, NamedTuple

import numpy as np

from clients.data.dealing import Dealt, deal_by_class, strata
from clients.data.rows import ColumnName, Rows
from clients.support.arrays import Ints
from clients.support.sections import Section


class Clients(NamedTuple):
    """The clients that one file's rows go to.

    Attributes:
        names: Their names, where the data gives them any.
        stream: The random stream of the problem, for `shuffled` and `streams.stream_key`.
    """

    M: int
    names: list[str]
    heterogeneity: float
    stream: str


class Split(Section):
    """A split's keys under `data.split`. A subclass gives `kind`, a literal, and `deal`."""

    kind: str

    is_random: ClassVar[bool] = True
    """Whether another `problem_seed` may deal the rows otherwise."""
    uses_heterogeneity: ClassVar[bool] = False
    splits_populations: ClassVar[bool] = False
    names_clients: ClassVar[bool] = False
    """Whether the data says whose each row is, which settles M."""
    shares_rows: ClassVar[bool] = False
    """Whether every client draws from all the training rows."""
    per_file: ClassVar[bool] = False
    """Whether each file is one client's."""

    @property
    def client_column(self) -> ColumnName | None:
        """The column to read into `Rows.clients`."""
        return None

    def client_names(self, rows: Rows, file_name: str) -> list[str]:
        return []

    def deal(self, rows: Rows, clients: Clients) -> list[Ints]:
        """Return each client's row numbers. No client may be left without a row."""
        raise NotImplementedError

    def deal_held_out(self, rows: Rows, training: Dealt, clients: Clients) -> list[Ints]:
        """Return each client's held-out rows, whose classes match those of its training rows."""
        known = training.rows.targets
        usual = rows.spelling.usual(rows.target_name, [*np.unique(known), *np.unique(rows.targets)])
        targets = np.array([usual[label] for label in rows.targets], known.dtype)
        classes = strata(known, known)
        held = [np.bincount(classes[own], minlength=classes.max() + 1) for own in training.indices]
        counts = np.array(held).T + 1e-12
        shares = counts / counts.sum(axis=1, keepdims=True)
        return deal_by_class(strata(targets, known), shares, clients.stream)
