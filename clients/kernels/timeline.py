"""The events between two updates of a buffered server. The tests hold it to a plain loop."""

import math
from typing import Any, NamedTuple

from clients.kernels.jit import helper, kernel
from clients.kernels.spells import Spells, spell
from clients.kernels.streams import one_uniform
from clients.support.arrays import Floats, Ints
from clients.support.streams import Key

NOBODY = -1
_TRIES = 8
"""The random clients that are tried for an empty place, before all of them are gone through."""


class Places(NamedTuple):
    """A lane has a place for each client at work. Each array is [lanes, places]."""

    client: Ints
    due: Floats
    """When the turn there ends, or else when the place looks for a client again."""
    version: Ints
    """The number of the model that the turn began from."""
    fails: Any
    """Whether the turn will end without a message."""
    draws: Ints
    """How many random numbers the place has drawn."""


class Clients(NamedTuple):
    seconds: Floats
    """The length of each one's turn."""
    counts: Ints
    dropout: float
    key: Key
    spells: Spells
    is_busy: Any
    """Room for a flag for each, which is left unset."""


class Buffers(NamedTuple):
    """What each lane's events come to."""

    arrived: Ints
    """The client, the place and the version of each message, as [3, lanes, size]."""
    now: Floats
    lost: Floats
    """The turns that ended without a message and their samples, as [2, lanes]."""


@kernel
def fill_buffers(
    places: Places, clients: Clients, buffers: Buffers, version: int, end: float, an_instant: float
) -> None:
    """Move each lane's places on, until its buffer is full or its time is past `end`."""
    for lane in range(len(buffers.now)):
        at_work, due, filled = places.client[lane], places.due[lane], 0
        _mark(at_work, clients, True)
        while filled < buffers.arrived.shape[2]:
            now = math.inf
            for time in due:
                now = min(now, time)
            buffers.now[lane] = now
            if now > end:
                break
            place = _first_to_end(at_work, due, now * an_instant)
            if place == NOBODY:  # all who arrive at one instant are heard before any begins again
                for empty in range(len(due)):
                    if due[empty] <= now * an_instant:
                        _begin_turn(places, clients, lane, empty, version, an_instant)
                continue
            client = at_work[place]
            at_work[place], clients.is_busy[client] = NOBODY, False
            if places.fails[lane, place]:
                buffers.lost[0, lane] += 1
                buffers.lost[1, lane] += clients.counts[client]
            else:
                arrived = buffers.arrived[:, lane, filled]
                arrived[0], arrived[1], arrived[2] = client, place, places.version[lane, place]
                filled += 1
        _mark(at_work, clients, False)


@helper
def _mark(at_work: Ints, clients: Clients, is_busy: bool) -> None:
    for client in at_work:
        if client != NOBODY:
            clients.is_busy[client] = is_busy


@helper
def _first_to_end(at_work: Ints, due: Floats, time: float) -> int:
    """Return the place of the first client in order whose turn has ended by then."""
    first = NOBODY
    for place in range(len(due)):
        has_ended = due[place] <= time and at_work[place] != NOBODY
        if has_ended and (first == NOBODY or at_work[place] < at_work[first]):
            first = place
    return first


@helper
def _draw(places: Places, clients: Clients, lane: int, place: int) -> float:
    places.draws[lane, place] += 1
    return one_uniform(clients.key, clients.spells.trials[lane], place, places.draws[lane, place])


@helper
def _begin_turn(
    places: Places, clients: Clients, lane: int, place: int, version: int, an_instant: float
) -> None:
    """Give the place to a client. If that one is offline, the place stays empty until it is back."""
    client, start = place, places.due[lane, place]
    if places.due.shape[1] < len(clients.seconds):
        client = _idle_client(places, clients, lane, place)
    online, until = spell(clients.spells, lane, client, start)
    end = start + clients.seconds[client]
    places.due[lane, place] = end if online else until
    if online:
        drops_out = clients.dropout > 0 and _draw(places, clients, lane, place) < clients.dropout
        places.client[lane, place], clients.is_busy[client] = client, True
        places.version[lane, place] = version
        places.fails[lane, place] = drops_out or end > until * an_instant


@helper
def _idle_client(places: Places, clients: Clients, lane: int, place: int) -> int:
    """Return a random one that is idle and online, or else the idle one that is back first."""
    M, time = len(clients.seconds), places.due[lane, place]
    for _ in range(_TRIES):
        client = int(_draw(places, clients, lane, place) * M)
        if not clients.is_busy[client] and spell(clients.spells, lane, client, time)[0]:
            return client
    chosen, seen, back = NOBODY, 0, math.inf
    for client in range(M):
        if not clients.is_busy[client]:
            online, until = spell(clients.spells, lane, client, time)
            seen += online
            if online and _draw(places, clients, lane, place) * seen < 1:
                chosen = client
            elif not seen and until < back:
                chosen, back = client, until
    return chosen
