"""The events between two updates of a buffered server, for all lanes at once."""

from typing import Any

import numpy as np

from clients.protocol.rounds import Round
from clients.support import streams
from clients.support.arrays import Arrays, Floats, Ints
from strategies.schedulers.base import Roster
from strategies.schedulers.clock import AN_INSTANT

_NOBODY = -1
_TRIES = 8
"""The random clients that are tried for an empty place, before all of them are gone through."""


class Timeline:
    """A lane has a place for each client at work. Its state has these arrays, as [lanes, places].

    Attributes:
        client: The client that works there, or −1.
        due: When its turn ends, or else when the place looks for a client again.
        version: The number of the model that its turn began from.
        fails: Whether its turn will end without a message.
        draws: The number of times that the place has drawn random numbers.
    """

    @staticmethod
    def first_state(round: Round) -> Arrays:
        shape = len(round.trials), round.participants
        zeros: Any = np.zeros(shape, int)
        state = {"client": zeros + _NOBODY, "version": zeros - 1, "draws": zeros}
        return state | {"due": np.zeros(shape), "fails": zeros.astype(bool)}

    def __init__(self, roster: Roster, round: Round, state: Arrays, size: int) -> None:
        assert roster.clock
        self.roster, self.round, self.clock, self.size = roster, round, roster.clock, size
        names = "client", "due", "version", "fails", "draws"
        self.state: dict[str, Any] = {name: state[name].copy() for name in names}
        self.client, self.due, self.version, self.fails, self.draws = self.state.values()
        lanes = len(round.trials)
        self.has_own_places = round.participants == len(round.weights)
        self.now, self.filled = np.zeros(lanes), np.zeros(lanes, int)
        self.arrived = np.zeros((3, lanes, size), int)
        """The client, the place and the version of each message in the buffer."""
        self.lost: list[Ints] = []

    def run(self) -> None:
        """Go on until each lane's buffer is full, or its time is up."""
        lanes = np.arange(len(self.now))
        while len(lanes):
            due = self.due[lanes]
            now = self.now[lanes] = due.min(axis=1)
            in_time = now <= self.clock.end * AN_INSTANT
            rows, places = np.nonzero(due <= np.where(in_time, now * AN_INSTANT, -1)[:, None])
            self._end_turns(lanes[rows], places)
            goes_on = in_time & (self.filled[lanes] < self.size)
            # All who arrive at one instant are heard before any of them begins again.
            self._begin_turns(lanes[rows[goes_on[rows]]], places[goes_on[rows]])
            lanes = lanes[goes_on]

    def _end_turns(self, lanes: Ints, places: Ints) -> None:
        """End the turns in these places, in their clients' order, as far as the buffer has room."""
        clients = self.client[lanes, places]
        order = np.lexsort((clients, lanes))
        order = order[clients[order] != _NOBODY]
        lanes, places, clients = lanes[order], places[order], clients[order]
        counts = ~self.fails[lanes, places]
        before = np.cumsum(counts) - counts
        position = self.filled[lanes] + before - before[np.searchsorted(lanes, lanes)]
        ends = position < self.size
        heard = ends & counts
        found = clients, places, self.version[lanes, places]
        self.arrived[:, lanes[heard], position[heard]] = [each[heard] for each in found]
        self.filled += np.bincount(lanes[heard], minlength=len(self.filled))
        self.client[lanes[ends], places[ends]] = _NOBODY
        for own in _one_a_lane(lanes, np.flatnonzero(ends & ~counts)):
            self.lost.append(np.full(len(self.filled), _NOBODY))
            self.lost[-1][lanes[own]] = clients[own]

    def _begin_turns(self, lanes: Ints, places: Ints) -> None:
        draws, dropout = np.ones((len(lanes), 1)), self.roster.dropout
        if dropout or not self.has_own_places:
            key, trials = streams.stream_key(self.round.stream, "buffer"), self.round.trials[lanes]
            size = 1 if self.has_own_places else _TRIES + 2
            draws = streams.uniforms(key, trials, places, self.draws[lanes, places], size)
            self.draws[lanes, places] += 1
        if self.has_own_places:
            self._give_work(lanes, places, places, draws[:, 0] < dropout)
            return
        for own in _one_a_lane(lanes, np.arange(len(lanes))):  # so that no client is picked twice
            clients = self._idle_client(
                lanes[own], self.due[lanes[own], places[own]], draws[own, 1:]
            )
            self._give_work(lanes[own], places[own], clients, draws[own, 0] < dropout)

    def _give_work(self, lanes: Ints, places: Ints, clients: Ints, drops_out: Any) -> None:
        """Begin these clients' turns. The place of one that is offline stays empty until it is back."""
        start = self.due[lanes, places]
        end = start + self.clock.turn_seconds(self.round.counts_of(clients), clients)
        if not self.roster.always_online:
            online, until = self.roster.online(self.round, lanes, clients, start)
            drops_out = drops_out | (end > until * AN_INSTANT)
            end, clients = np.where(online, end, until), np.where(online, clients, _NOBODY)
        self.client[lanes, places], self.due[lanes, places] = clients, end
        self.version[lanes, places], self.fails[lanes, places] = self.round.index, drops_out

    def _idle_client(self, lanes: Ints, times: Floats, draws: Floats) -> Ints:
        """Return for each lane a random one that is idle and online, or else the first to come back."""
        M, chosen = len(self.round.weights), np.zeros(len(lanes), int)
        left = np.arange(len(lanes))
        for attempt in range(_TRIES):
            chosen[left] = tried = (draws[left, attempt] * M).astype(int)
            fits = (self.client[lanes[left]] != tried[:, None]).all(axis=1)
            if not self.roster.always_online:
                fits &= self.roster.online(self.round, lanes[left], tried, times[left])[0]
            if not len(left := left[~fits]):
                return chosen
        idle = np.ones((len(left), M + 1), bool)  # nobody's number is the last
        np.put_along_axis(idle, self.client[lanes[left]], False, axis=1)
        fits = idle = idle[:, :M]
        if not self.roster.always_online:
            online, until = self.roster.online(
                self.round, lanes[left, None], np.arange(M), times[left, None]
            )
            fits, chosen[left] = idle & online, np.where(idle, until, np.inf).argmin(axis=1)
        so_far = np.cumsum(fits, axis=1)
        picked = (so_far > draws[left, _TRIES:] * so_far[:, -1:]).argmax(axis=1)
        chosen[left] = np.where(so_far[:, -1], picked, chosen[left])
        return chosen


def _one_a_lane(lanes: Ints, entries: Ints) -> list[Ints]:
    """Return the entries in groups that have at most one of each lane, given lanes that are sorted."""
    own = lanes[entries]
    ranks = np.arange(len(own)) - np.searchsorted(own, own)
    return [entries[ranks == rank] for rank in range(ranks.max(initial=-1) + 1)]
