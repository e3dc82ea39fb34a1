"""The phrases that a verdict's sentences share."""

import math

from fedbatch.base.numbers import counted, one_in, short, times
from fedbatch.results.settings import in_words
from fedbatch.results.summary import Row
from fedbatch.results.table import metric_text

FAILED = "every strategy diverged or blew up"


def joined(names: list[str], most: int = 5) -> str:
    """Return names as "a, b and c", with a count in place of the end of a long list."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def after(row: Row) -> str:
    return f"After {row.budget or counted(row.K, 'round')}"


def scope(row: Row) -> str:
    """Return what a verdict holds for."""
    if row.leaves_out:
        return f"over {row.instances:,} clients, each left out in turn"
    if row.instances > 1:
        return f"over {row.instances:,} instances"
    return "on this split" if row.held_out_rows else "on this problem"


def unit(row: Row) -> str:
    """Return what comparisons take as one observation."""
    return "instance" if row.instances > 1 else "trial"


def worst_run(delta: float) -> str:
    return f"the worst run in {one_in(delta)}"


def score_in_words(row: Row, up_to: Row | None = None) -> str:
    """Return a row's score, as in "a test loss of 0.3 on average", or the range up to another's."""
    ends = dict.fromkeys(
        metric_text(each.metric, each.score)
        for each in sorted((row, up_to or row), key=lambda each: each.score)
    )
    name = in_words(row.metric)
    score = f"{'an' if name[0] in 'aeiou' else 'a'} {name} of {' to '.join(ends)}"
    if not isinstance(row.statistic, str):
        if row.statistic < 0.5:
            return f"{score} in the best run in {one_in(row.statistic)}"
        return f"{score} in {worst_run(1 - row.statistic)}"
    if row.all_trials == 1:
        return score
    return f"{score} {'on average' if row.statistic == 'mean' else 'in the median run'}"


def ends_better(row: Row) -> str:
    return "ends higher" if row.higher_is_better else "ends lower"


def gap(row: Row, ratio: float) -> str:
    """Return how a row ends, given its error over that of a better one."""
    if math.isinf(row.score) or (row.diverged and row.has_failed):
        return "diverged"
    if row.has_failed:
        return "blew up"
    if not 1.01 < ratio < math.inf or row.higher_is_better:
        return f"ends at {metric_text(row.metric, row.score)}"
    return (
        f"ends {times(ratio)} higher"
        if ratio >= 1.5
        else f"ends {short(100 * (ratio - 1), 2)}% higher"
    )
