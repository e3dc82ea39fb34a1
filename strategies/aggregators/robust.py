"""Rules that bear f < n/2 faulty messages. They ignore the weights, which a client could forge."""

from typing import Any

import numpy as np

from clients.protocol.rounds import Round
from clients.support.arrays import Arrays, Floats
from clients.support.keys import key
from clients.support.sections import KeyFault
from clients.support.setting import Setting
from clients.uploads.clip import clipped
from strategies.aggregators.screening import Screening

_WEISZFELD_STEPS = 20


class Robust(Screening):
    """With `nnm`, each message first becomes the mean of its n − f nearest, itself among them.

    That is from Allouah et al., "Fixing by Mixing". A round with too few clients for f lowers it.
    """

    f: int | None = key(None, ge=0)
    nnm: bool = False

    def rule(self, messages: Floats, f: int, state: Arrays) -> Any:
        raise NotImplementedError

    def fewest_clients(self, f: int) -> int:
        return 2 * f + 1

    @property
    def is_robust(self) -> bool:
        return True

    def settle(self, setting: Setting) -> dict[str, Any]:
        setting.require_equal_weights("aggregate")
        f = setting.faulty if self.f is None else self.f
        if setting.messages < (needed := self.fewest_clients(f)):
            raise KeyFault(
                "aggregate",
                f"needs at least {needed} clients in a round to bear f = {f} faulty ones, "
                f"and has {setting.messages}",
            )
        return {"f": f}

    def combine(self, messages: Floats, weights: Floats, state: Arrays, round: Round) -> Any:
        f = min(self.f or 0, (len(messages) - 1) // 2)
        return self.rule(_mixed(messages, f) if self.nnm else messages, f, state)


class Median(Robust, kind="median", deterministic=True):
    """Each coordinate's median. From Yin et al., "Byzantine-Robust Distributed Learning"."""

    def rule(self, messages: Floats, f: int, state: Arrays) -> Floats:
        return _trimmed(messages, (len(messages) - 1) // 2)


class TrimmedMean(Robust, kind="trimmed_mean", deterministic=True):
    """Each coordinate's mean without its f largest and f smallest. Also from Yin et al."""

    def rule(self, messages: Floats, f: int, state: Arrays) -> Floats:
        return _trimmed(messages, f)

    def require_keys(self) -> None:
        if self.f is None:
            raise KeyFault(
                "aggregate",
                "trimmed_mean needs f, the number of faulty nodes to bear, or it trims nothing",
            )


class Krum(Robust, kind="krum", deterministic=True):
    """The message whose n − f − 2 nearest others are the nearest.

    From Blanchard et al., "Machine Learning with Adversaries".
    """

    def fewest_clients(self, f: int) -> int:
        return 2 * f + 3

    def rule(self, messages: Floats, f: int, state: Arrays) -> Floats:
        near = max(len(messages) - f - 2, 1)
        scores = [
            np.sort(_distances2(messages, own), axis=0)[: near + 1].sum(axis=0) for own in messages
        ]
        return messages[np.argmin(scores, axis=0), np.arange(messages.shape[1])]


class GeometricMedian(Robust, kind="geometric_median", deterministic=True):
    """The point after 20 of Weiszfeld's steps from the median. From Pillutla et al., "Robust Aggregation"."""

    def rule(self, messages: Floats, f: int, state: Arrays) -> Floats:
        start = centre = _trimmed(messages, (len(messages) - 1) // 2)
        floor = 1e-6 * np.median(np.sqrt(_distances2(messages, centre)), axis=0)
        for _ in range(_WEISZFELD_STEPS):
            pulls = 1 / np.maximum(np.sqrt(_distances2(messages, centre)), floor)[:, :, None]
            centre = (pulls * messages).sum(axis=0) / pulls.sum(axis=0)
        return np.where(floor[:, None] > 0, centre, start)


class CenteredClip(Robust, kind="centered_clip", deterministic=True):
    """Last round's aggregate v, moved by the mean of clip(uᵢ − v, radius).

    From Karimireddy, He and Jaggi, "Learning from History for Byzantine Robust Optimization".
    """

    radius: float = key(1.0, gt=0, tune=(1e-4, 100))

    def init(self, x: Floats) -> Arrays:
        return {"centre": np.zeros_like(x)}

    def rule(self, messages: Floats, f: int, state: Arrays) -> tuple[Floats, Arrays]:
        centre = state["centre"] + clipped(messages - state["centre"], self.radius).mean(axis=0)
        return centre, {"centre": centre}


def _trimmed(messages: Floats, each_end: int) -> Floats:
    ordered = np.moveaxis(messages, 0, -1).copy()  # sorting is far quicker along the last axis
    ordered.sort()
    return ordered[..., each_end : len(messages) - each_end].mean(axis=-1)


def _distances2(messages: Floats, point: Floats) -> Floats:
    """Return each message's squared distance from its lane's point, as [clients, lanes]."""
    gaps = messages - point
    return np.einsum("nld,nld->nl", gaps, gaps)


def _mixed(messages: Floats, f: int) -> Floats:
    lanes, near = np.arange(messages.shape[1]), len(messages) - f
    nearest = (
        np.argsort(_distances2(messages, own), axis=0, kind="stable")[:near] for own in messages
    )
    return np.array([messages[rows, lanes].mean(axis=0) for rows in nearest])
