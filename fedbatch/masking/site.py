"""A site's side of the protocol. In a masked run, `Site.answer` makes all that the site sends."""

from collections.abc import MutableMapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from clients.protocol.client_states import changes_of_totals
from clients.protocol.replies import Description, OwnModels, Reply, Surveys
from clients.protocol.requests import Evaluate, Request, SumColumns, SurveySites, Train, with_turns
from clients.support.arrays import Arrays, Floats
from clients.support.errors import DataError
from fedbatch.masking import fixed_point
from fedbatch.masking.columns import column_terms, without_statistics
from fedbatch.masking.disclosure import disclosed
from fedbatch.masking.fixed_point import Exponents, Layout, Words
from fedbatch.masking.masks import Masks, new_secret, public_key
from fedbatch.masking.sealing import Seal, Shapes

SECRET_FILE = "state.secret"


@dataclass(frozen=True)
class Attempt:
    """One try at a round's sums."""

    number: int
    """Its place among all the run's attempts."""
    keys: list[bytes]
    """Each node's public key, or b"" if it is absent."""
    has_own_masks: bool


@dataclass(frozen=True)
class MaskedRequest:
    """A request whose reply the server wants only as a sum over these `sites`."""

    request: Request
    sites: list[int]
    exponents: Exponents = field(default_factory=dict)
    state: Shapes = field(default_factory=dict)
    """What the boxes of the clients' state hold, if they have any."""
    totals: list[str] = field(default_factory=list)
    """The state whose sum over all clients the server needs, under every client's `weights`."""
    weights: Floats | None = None
    totals_anew: bool = False
    """Whether those sums are wanted whole, and not their changes."""
    model_name: str = ""
    """The name under which the site keeps its clients' own models."""


@dataclass(frozen=True)
class MaskedReply:
    clear: Any
    layout: Layout
    words: Words


class Clients(Protocol):
    """The clients that a node hosts, of one problem."""

    @property
    def ids(self) -> range: ...

    @property
    def description(self) -> Description: ...

    @property
    def surveys(self) -> Surveys: ...

    def answer(self, request: Request) -> Any: ...

    def keep(self, models: OwnModels, folder: Path, name: str) -> None: ...


class Site:
    """`memory` lasts for one run, or until the node restarts. `folder` is the site's own, and lasts."""

    def __init__(self, number: int, memory: MutableMapping[str, bytes], folder: Path) -> None:
        self.number, self.memory, self.folder = number, memory, folder
        if "secret" not in memory:
            memory.update(secret=new_secret(), attempt=b"0")
        self.public_key = public_key(memory["secret"])

    def joins(self, attempt: Attempt) -> bool:
        """Return whether it can mask for this attempt. It does so once, so no mask covers two messages."""
        if not self._is_in(attempt) or attempt.number <= int(self.memory["attempt"]):
            return False
        self.memory["attempt"] = b"%d" % attempt.number
        self.attempt, self.masks = attempt, self._masks(attempt)
        return True

    def answer(self, name: str, asked: MaskedRequest, clients: Clients) -> MaskedReply:
        """Return the masked reply to the request with this name."""
        if not any(self.attempt.keys[site] for site in asked.sites if site != self.number):
            raise DataError("it is the only site in a sum, which would be its own message")
        terms, clear = self._terms(asked, clients)
        words = fixed_point.encode(terms, asked.exponents, len(asked.sites))
        self.masks.cover(words, name, asked.sites, self.attempt.has_own_masks)
        return MaskedReply(clear, fixed_point.layout_of(terms), words)

    def boxed_seeds(self) -> list[bytes]:
        """Return the seed of its own mask, boxed for each of the other sites."""
        others = self.masks.shared if self.attempt.has_own_masks else ()
        return [
            self.masks.seed_for(n) if n in others else b"" for n in range(len(self.attempt.keys))
        ]

    def opened_seeds(self, attempt: Attempt, boxes: list[bytes]) -> list[bytes] | None:
        """Return every site's seed, from its box for this one. Only the latest attempt is opened."""
        if not self._is_in(attempt) or attempt.number != int(self.memory["attempt"]):
            return None
        masks = self._masks(attempt)
        return [key and masks.seed_of(n, boxes[n]) for n, key in enumerate(attempt.keys)]

    def _is_in(self, attempt: Attempt) -> bool:
        return attempt.keys[self.number] == self.public_key

    def _masks(self, attempt: Attempt) -> Masks:
        return Masks(self.memory["secret"], self.number, attempt.keys, b"%020d" % attempt.number)

    @cached_property
    def _seal(self) -> Seal:
        return Seal(self.folder / SECRET_FILE)

    def _terms(self, asked: MaskedRequest, clients: Clients) -> tuple[Arrays, Reply | None]:
        def with_open_state(turns: Train) -> Train:
            owners = turns.turns.listed(len(turns.x)).clients
            return replace(turns, state=self._seal.open(turns.state, asked.state, owners))

        request = with_turns(asked.request, with_open_state) if asked.state else asked.request
        if isinstance(request, SurveySites):
            sites = list(map(without_statistics, clients.surveys.sites))
            return {}, Surveys(sites, clients.surveys.digests)
        if isinstance(request, SumColumns):
            with np.errstate(all="ignore"):
                return column_terms(clients.surveys.sites, request), None
        reply = clients.answer(request)
        if isinstance(request, Evaluate) and reply.models and asked.model_name:
            clients.keep(reply.models, self.folder, asked.model_name)
        if isinstance(request, Train) and asked.state:
            reply.state = self._sealed(asked, request, reply.state)
        return disclosed(reply, request, clients.description, clients.ids)

    def _sealed(self, asked: MaskedRequest, request: Train, state: Arrays) -> Arrays:
        """Return the new state in its boxes, and the site's terms of its totals."""
        assert asked.weights is not None
        lanes, before = len(request.x), None if asked.totals_anew else request.state
        turns, summed = request.turns.listed(lanes), {name: state[name] for name in asked.totals}
        with np.errstate(all="ignore"):
            changes = changes_of_totals(turns, before, summed, asked.weights, lanes)
        return self._seal.close(state, asked.state, turns.clients) | changes
