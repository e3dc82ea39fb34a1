"""A strategy against the best that the clients could do alone."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from clients.support.arrays import Floats
from clients.support.sections import is_plugin
from fedbatch.analysis.client_intervals import Chance, Gain, ends_for_all
from fedbatch.analysis.client_scores import ClientScores, mean_where_known
from fedbatch.analysis.costs import whole
from fedbatch.analysis.measured import MeasuredCell
from fedbatch.base.numbers import rounded_percent, short
from fedbatch.base.statistics import MISS
from fedbatch.metrics.built_in import ALWAYS_HELD_OUT
from fedbatch.metrics.metric import TEST_LOSS, Metric
from fedbatch.results.settings import in_words
from fedbatch.results.summary import (
    LEAST_LEAD,
    ClientGain,
    Interval,
    Row,
)
from fedbatch.tuning.scoring import one_rows_worth


class Judged:
    """A strategy's scores by client, beside those of every way to train alone.

    Attributes:
        ways: Those of the baseline, and then those of its probes, each with what it is in words.
        best: The baseline's place among them, unless another is clearly better over all clients.
    """

    @np.errstate(all="ignore")
    def __init__(
        self, cell: MeasuredCell, alone: MeasuredCell, rows: dict[str, Row], metric: Metric
    ) -> None:
        self.cell, self.rows, self.metric, self.infos = cell, rows, metric, cell.planned.infos
        self.tested = np.array(
            [i.description.held_out["test"] * (i.weights > 0) for i in self.infos]
        )
        self.ours = ClientScores.of(cell.done.outcomes, metric)
        self.ways = [("", ClientScores.of(alone.done.outcomes, metric))] + [
            (probe.means, ClientScores.of(outcomes, metric, configuration))
            for probe, outcomes in zip(alone.planned.cell.probes, alone.done.probed, strict=True)
            for configuration in range(len(probe.factors))
        ]
        errors = np.nan_to_num([self._overall(scores.mean) for _, scores in self.ways], nan=np.inf)
        self.best = (
            int(errors.argmin()) if errors.min() < errors[0] - LEAST_LEAD * abs(errors[0]) else 0
        )
        self.theirs = self.ways[self.best][1]

    @np.errstate(all="ignore")
    def clients(self, miss: float) -> list[ClientGain]:
        tested, info = self.tested.mean(axis=0), self.infos[0]
        chance = self._chance(tested, np.mean([i.description.rows for i in self.infos], axis=0))
        gains = [Gain.of(self.ours, scores, chance) for _, scores in self.ways]
        gain = gains[self.best]
        # A client may do better alone in another way than the one that suits them all.
        closest = np.nan_to_num([each.value + 0 * each.error for each in gains], nan=np.inf).argmin(
            axis=0
        )

        def lower_end(miss: float) -> Floats:
            ends = np.array([each.end(-1, miss) for each in gains])
            return np.minimum(ends[self.best], ends[closest, np.arange(len(closest))])

        ends = ends_for_all(lower_end, -1, miss), ends_for_all(partial(gain.end, 1), 1, miss)
        value, low, high = (_in_unit(each, chance) for each in (gain.value, *ends))
        names = info.names_or_numbers
        scores = {
            role: np.array(row.by_client[self.metric.name]) for role, row in self.rows.items()
        }
        scores["alone"] = self.metric.error(mean_where_known(self.theirs.mean))
        return [
            ClientGain(
                client=names[i],
                test_rows=whole(tested[i]),
                **{"pooled": math.nan} | {role: values[i] for role, values in scores.items()},
                gain=Interval(value=value[i], low=low[i], high=high[i]),
                verdict="gains" if low[i] > 0 else "loses" if high[i] < 0 else "cannot tell",
            )
            for i in np.flatnonzero(info.weights)
        ]

    def in_all(self) -> Iterator[str]:
        metric, by_rows = self.metric, _is_mean_of_rows(self.metric)
        means = {
            role: row.final[metric.name].mean
            if by_rows
            else self._overall(np.array([row.by_client[metric.name]], float))
            for role, row in self.rows.items()
        }
        best = {"alone": metric.error(self._overall(self.theirs.mean))} if self.best else {}
        where = "Over all test rows" if by_rows else "Over the clients"
        yield means_in_words(where, means | best, self.rows["federated"], metric)
        if best:
            yield (
                f"Here “alone” is what the clients reach {self.ways[self.best][0]}, "
                f"since that beats the baseline's {short(means['alone'], 4)}."
            )

    @np.errstate(all="ignore")
    def together(self) -> Iterator[str]:
        """Yield the gain on all the clients' rows, which far fewer rows can show than one client's."""
        tested = self.tested * (np.isfinite(self.ours.without_fold).sum(axis=2) > 1)
        if not _is_mean_of_rows(self.metric) or tested.sum() < 0.9 * self.tested.sum():
            return
        trained = sum(info.description.rows @ (info.weights > 0) for info in self.infos)
        chance = self._chance(*(np.array([n / len(self.infos)]) for n in (tested.sum(), trained)))
        gain = Gain.of(self.ours.together(tested), self.theirs.together(tested), chance)
        found = gain.value, gain.end(-1, MISS), gain.end(1, MISS)
        value, low, high = (float(_in_unit(each, chance)[0]) for each in found)
        if math.isfinite(low):
            way = "gain" if low > 0 else "lose" if high < 0 else "neither clearly gain nor lose"
            shown = rounded_percent if chance.by_ratio else short
            yield (
                f"Taken together they {way}: their gain in {in_words(self.metric.name)} is "
                f"{shown(value)}, with the 95% interval [{shown(low)}, {shown(high)}]."
            )

    def _overall(self, values: Floats) -> float:
        """Return the mean over the rows or else over the clients, of values that end with [M]."""
        weights = self.tested if _is_mean_of_rows(self.metric) else self.tested > 0
        weights = weights * ~np.isnan(self.ours.mean)
        return float(np.where(weights > 0, weights * values, 0).sum() / weights.sum())

    def _chance(self, tested: Floats, trained: Floats) -> Chance:
        metric, described, data = (
            self.metric,
            self.infos[0].description,
            self.cell.planned.scenario.data,
        )
        return Chance(
            tested,
            tested / trained if data is not None and isinstance(data.test, float) else None,
            one_rows_worth(metric, described, self.cell.start["loss"]) * tested.sum(),
            metric == TEST_LOSS and bool(described.classes),
            is_relative(metric, self.cell),
        )


def _in_unit(gains: Floats, chance: Chance) -> Floats:
    return -np.expm1(-gains) if chance.by_ratio else gains


def is_relative(metric: Metric, cell: MeasuredCell) -> bool:
    """Return whether gains are shares of the error alone, as they are for a built-in regression loss."""
    objective = cell.planned.scenario.objective
    is_own = is_plugin(getattr(objective, "loss", ""))  # which could be negative
    return metric == TEST_LOSS and not (objective.traits.classifies or is_own)


def _is_mean_of_rows(metric: Metric) -> bool:
    """Others, such as the AUC of all rows, also reward telling one client's rows from another's."""
    return metric.kind in ALWAYS_HELD_OUT


def means_in_words(where: str, means: dict[str, float], leader: Row, metric: Metric) -> str:
    ways = {"alone": "alone", "federated": f"with {leader.label}", "pooled": "pooled"}
    each = (f"{short(means[role], 4)} {way}" for role, way in ways.items() if role in means)
    return f"{where}, the mean {in_words(metric.name)} is {', '.join(each)}."
