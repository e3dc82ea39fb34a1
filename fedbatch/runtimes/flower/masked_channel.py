"""The server's side of masked sums. `fedbatch.masking` has the protocol, and the sites' side."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from clients.objectives._keys import hosted
from clients.protocol.replies import Update
from clients.protocol.requests import Evaluate, Train
from fedbatch.base.errors import RunError
from fedbatch.experiment.secure import LONE_SITE
from fedbatch.masking import fixed_point
from fedbatch.masking.disclosure import with_sums
from fedbatch.masking.fixed_point import Exponents, Words
from fedbatch.masking.masks import remove_own_mask
from fedbatch.masking.site import Attempt, MaskedReply, MaskedRequest
from fedbatch.runtimes.flower.channels import Ask, Channel, as_work, merged
from fedbatch.runtimes.flower.fleet import Fleet
from fedbatch.runtimes.flower.messages import Answers, MaskedBatch

_MOST_ATTEMPTS = 20


class MaskedChannel(Channel):
    """The server sees the sums of the nodes' replies."""

    def __init__(self, fleet: Fleet, deployed: bool) -> None:
        super().__init__(fleet, deployed)
        self.numbers = itertools.count(1)
        self.seen: dict[str, Exponents] = {}
        """The sizes in each request's last sums, by its name."""
        self.expected: dict[str, Exponents] = {}

    def replies(
        self, asks: dict[str, Ask], present: Sequence[int], quorum: int | None = None
    ) -> dict[str, Any] | None:
        sites = {name: self._sites(ask, present) for name, ask in asks.items()}
        unworked = {name: Update() for name in asks if not sites[name]}
        asks = {name: ask for name, ask in asks.items() if sites[name]}
        for _ in range(_MOST_ATTEMPTS):
            keys = [self.fleet.public_key(n) if n in present else b"" for n in range(self.nodes)]
            attempt = Attempt(next(self.numbers), keys, has_own_masks=bool(quorum))
            answers = self.fleet.ask(
                {n: self._batch(asks, sites, attempt, n) for n in present}, quorum
            )
            if len(answers) < len(present):
                return None
            if any(own.seeds is None for own in answers.values()):  # one has a new key
                continue
            terms: Any = {name: [answers[n].replies[name] for n in sites[name]] for name in asks}
            totals = {name: _added(own) for name, own in terms.items()}
            if self._refit(terms, totals) or not self._open(attempt, answers, sites, totals):
                continue
            return unworked | {name: self._reply(name, terms[name], totals[name]) for name in asks}
        raise RunError(
            f"a masked sum overflowed or lost a node's key in each of {_MOST_ATTEMPTS} attempts. "
            "Check that no node keeps restarting, and that your code gives the same numbers twice."
        )

    def _sites(self, ask: Ask, present: Sequence[int]) -> list[int]:
        """Return the nodes that have a term in a request's sums. No lane may count on just one."""
        request, M = (
            ask.request,
            ask.M or len(ask.problem.site_files) or ask.problem.M or self.nodes,
        )
        sites = [node for node in present if hosted(M, node, self.nodes)]
        nodes_a_lane: Any = len(sites)
        if isinstance(request, Evaluate):
            nodes_a_lane = len(set(np.flatnonzero(request.weights) * self.nodes // M))
        elif isinstance(request, Train):
            turns = request.turns.listed(len(request.x))
            has_turn = np.zeros((self.nodes, len(request.x)), bool)
            has_turn[turns.clients * self.nodes // M, turns.lanes] = True
            sites, nodes_a_lane = (
                np.flatnonzero(has_turn.any(axis=1)).tolist(),
                has_turn.sum(axis=0),
            )
        if np.any(nodes_a_lane == 1):
            raise RunError(LONE_SITE)
        return sites

    def _batch(
        self, asks: dict[str, Ask], sites: dict[str, list[int]], attempt: Attempt, node: int
    ) -> MaskedBatch:
        requests = {
            name: MaskedRequest(
                ask.for_node(node, self.nodes),
                sites[name],
                {n: v.astype(np.int16) for n, v in self.expected.get(name, {}).items()},
                **ask.masking,
            )
            for name, ask in asks.items()
            if node in sites[name]
        }
        return MaskedBatch(list(as_work(asks, requests)), self.deployed, attempt=attempt)

    def _refit(self, terms: dict[str, list[MaskedReply]], totals: dict[str, Words]) -> bool:
        """Expect other sizes wherever a sum did not fit, and return whether any did not."""
        better = {
            name: fixed_point.refitted(total, terms[name][0].layout, self.expected.get(name, {}))
            for name, total in totals.items()
        }
        self.expected |= {name: own for name, own in better.items() if own}
        return any(better.values())

    def _open(
        self,
        attempt: Attempt,
        answers: dict[int, Answers],
        sites: dict[str, list[int]],
        totals: dict[str, Words],
    ) -> bool:
        """Take the sites' own masks off the totals, unless all have restarted and lost their seeds.

        From here on the round is bound to this attempt, so a site that goes now is not left out.
        """
        if not attempt.has_own_masks:
            return True
        boxes = [
            (n in answers and answers[n].seeds) or [b""] * self.nodes for n in range(self.nodes)
        ]
        batches: Any = {
            node: MaskedBatch([], attempt=attempt, boxes=[own[node] for own in boxes])
            for node in answers
        }
        opened = self.fleet.ask(batches, settles=lambda own: own.seeds).values()
        if not (seeds := next((own.seeds for own in opened if own.seeds), None)):
            return False
        for name, total in totals.items():
            for site in sites[name]:
                remove_own_mask(total, name, seeds[site])
        return True

    def _reply(self, name: str, terms: list[MaskedReply], total: Words) -> Any:
        layout, clear = terms[0].layout, merged([term.clear for term in terms])
        sums = fixed_point.decode(total, layout, self.expected.get(name, {}), len(terms))
        seen = fixed_point.sizes_seen(total, layout, sums)
        self.expected[name] = fixed_point.extrapolated(self.seen.get(name, {}), seen)
        self.seen[name] = seen
        return with_sums(clear, sums) if layout else clear


def _added(terms: list[MaskedReply]) -> Words:
    total = terms[0].words
    for term in terms[1:]:
        if term.layout != terms[0].layout:
            raise RunError("the nodes' replies differ in their arrays, so they have no masked sum")
        total.add(term.words)
    return total
