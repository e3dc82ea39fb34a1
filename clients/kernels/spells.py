"""When each client is online."""

import math
from typing import Any, NamedTuple

from clients.kernels.jit import helper, kernel
from clients.kernels.streams import one_uniform
from clients.support.arrays import Floats, Ints
from clients.support.streams import Key


class Spells(NamedTuple):
    """The law of the spells, and each lane's trial."""

    share: float
    length: float
    """The period of daily spells, or the mean stay of random ones."""
    key: Key
    trials: Ints
    latest: Floats
    """For random spells, each client's latest as [lanes, M, 4]: its number, state, start and end.

    It only saves time. Its draws are counted, so a resumed run finds the same spells again.
    """


@helper
def spell(spells: Spells, lane: int, client: int, time: float) -> tuple[bool, float]:
    """Return whether the client is online at that time, and until when that lasts."""
    share, trial = spells.share, spells.trials[lane]
    if share == 1:
        return True, math.inf
    if not len(spells.latest):
        phase = one_uniform(spells.key, trial, client, 0)
        # The nudge puts a spell's end into the next spell, however it was rounded.
        days, part = divmod(time / spells.length + phase + 1e-9, 1.0)
        return part < share, (days + (share if part < share else 1.0) - phase) * spells.length
    latest = spells.latest[lane, client]
    number, online, start, end = int(latest[0]), latest[1] > 0, latest[2], latest[3]
    if time < start or not number:
        number, online, end = 0, one_uniform(spells.key, trial, client, 0) >= share, 0.0
    while end <= time:
        number, online, start = number + 1, not online, end
        mean = spells.length * (1.0 if online else 1 / share - 1)
        end -= mean * math.log(one_uniform(spells.key, trial, client, number))
    latest[0], latest[1], latest[2], latest[3] = number, online, start, end
    return online, end


@kernel
def fill_spells(spells: Spells, times: Floats, online: Any, until: Floats) -> None:
    """Set `online` and `until`, which are [lanes, M], at each lane's time."""
    for lane in range(len(times)):
        for client in range(online.shape[1]):
            online[lane, client], until[lane, client] = spell(spells, lane, client, times[lane])
