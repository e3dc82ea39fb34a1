"""The interface of aggregators."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from clients.protocol.rounds import Round
from clients.support.arrays import Arrays, Floats, checked, rows_of
from clients.support.errors import DataError
from clients.support.keys import internal
from clients.support.parts import Part
from clients.support.state import call_part, named
from clients.uploads import Upload
from strategies.aggregators.inbox import Inbox


class Aggregator(Part):
    """A rule that combines a round's messages. The state from `init` is the server's.

    >>> import fedbatch, numpy as np
    >>> class Midrange(fedbatch.Aggregator):
    ...     def combine(self, messages, weights, state, round):
    ...         return (messages.min(axis=0) + messages.max(axis=0)) / 2
    >>> method = {"kind": "batched_fl", "aggregate": Midrange, "step": 0.5}
    >>> results = fedbatch.run({"M": 3, "H": 1, "K": 400, "strategies": [method]})
    >>> bool(results.table["mean"][0] < 1e-12)
    True
    """

    def combine(self, messages: Floats, weights: Floats, state: Arrays, round: Round) -> Any:
        """Return one vector a lane, or a pair of it and the state that changed.

        Args:
            messages: Those of the round's clients in their order, as [clients, lanes, dim].
            weights: Their weights, as [clients, lanes, 1].
            state: The server's state, by name.
            round: The round in hand.
        """
        raise DataError(
            f"{self.name} needs a method combine(self, messages, weights, state, round)"
        )

    def init_kept(self, x: Floats) -> Arrays:
        """Return what the server keeps about a client before its first turn, as `inbox.kept`."""
        return {}

    def sums_suffice(self, everyone: bool) -> bool:
        """Return whether clients may sum their messages, in a round that all of them attend or not."""
        return self.traits.fuses

    def admit_inbox(self, inbox: Inbox, round: Round) -> Inbox:
        """Return the messages as the server takes them, before anything is made of them."""
        return inbox

    def combine_inbox(self, inbox: Inbox, state: Arrays, round: Round) -> tuple[Floats, Arrays]:
        """Return what `combine` makes of each lane's messages, and the state that changed."""
        if inbox.summed:
            return inbox.vectors, {}
        combined, changed = np.zeros((len(round.trials), inbox.width)), Arrays()
        for lanes, messages, weights in inbox.stacked(len(combined)):
            combine, own = self.at(lanes).combine, rows_of(state, lanes)
            result, changes = call_part(
                "aggregator.", combine, messages, weights, state=own, context=round.at(lanes)
            )
            combined[lanes] = checked(result, messages.shape[1:], named(combine))
            for name, values in changes.items():
                changed.setdefault(name, state[name].copy())[lanes] = values
        return combined, changed

    def paced(self, scheduled: Any) -> Any:
        """Return the share of its update that each lane takes, given the scheduler's."""
        return scheduled

    @property
    def client_half(self) -> tuple[Upload, ...]:
        """What each client must do to its message for this aggregator, after its other uploads."""
        return ()

    @property
    def privacy_keys(self) -> dict[str, Any] | None:
        """The keys of the differential privacy that it gives, if it gives any."""
        return None

    @property
    def is_robust(self) -> bool:
        """Whether it is there to bear faulty clients, and so trusts no weight that they claim."""
        return False

    def require_keys(self) -> None:
        """Raise `KeyFault` for a key that it needs where no scenario settles it."""


class Wrapper(Aggregator):
    """An aggregator around another. A subclass overrides the stage that it changes."""

    inner: Aggregator = internal(Aggregator())

    def init(self, x: Floats) -> Arrays:
        return self.inner.init(x)

    def init_kept(self, x: Floats) -> Arrays:
        return self.inner.init_kept(x)

    def sums_suffice(self, everyone: bool) -> bool:
        return self.inner.sums_suffice(everyone)

    def admit_inbox(self, inbox: Inbox, round: Round) -> Inbox:
        return self.inner.admit_inbox(inbox, round)

    def combine_inbox(self, inbox: Inbox, state: Arrays, round: Round) -> tuple[Floats, Arrays]:
        return self.inner.combine_inbox(inbox, state, round)

    def paced(self, scheduled: Any) -> Any:
        return self.inner.paced(scheduled)

    @property
    def client_half(self) -> tuple[Upload, ...]:
        return self.inner.client_half

    @property
    def privacy_keys(self) -> dict[str, Any] | None:
        return self.inner.privacy_keys

    @property
    def is_robust(self) -> bool:
        return self.inner.is_robust

    def require_keys(self) -> None:
        self.inner.require_keys()

    def placed_over(self, current: Any, given: Mapping[str, Any]) -> Any:
        return self.with_fields(inner=current)
