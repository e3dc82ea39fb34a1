"""Who leads at one point of a sweep, and how each rival stands against the leader."""

from collections import Counter

from fedbatch.results.summary import Comparison, Row


class Standing:
    """The ranking of one point's rows, which are given by cell.

    Attributes:
        first: The leader's cell.
        rivals: The other cells that compete, the best first.
        versus: Each other cell's comparison with the leader.
        beaten: The rivals that the leader is clearly ahead of.
        undecided: Those that it is not, unless they are the same algorithm.
        tied: Those of the undecided that have not failed, and that no other of them beats.
        outdone: For each that another of them beats, the better one.
    """

    def __init__(self, rows: dict[int, Row], comparisons: list[Comparison], K: int) -> None:
        self.rows = rows
        self.first, *self.rivals = _competing(rows, K)
        pairs = {comparison.cells: comparison for comparison in comparisons}
        self.versus = {
            b if a == self.first else a: pair
            for (a, b), pair in pairs.items()
            if self.first in (a, b)
        }
        self.beaten = [cell for cell in self.rivals if self.versus[cell].is_clear]
        self.undecided = [
            cell
            for cell in self.rivals
            if self.versus[cell].verdict not in ("clear", "same_algorithm")
        ]
        self.tied, self.outdone = list[int](), dict[int, int]()
        for cell in self.undecided:
            if better := [other for other in self.tied if pairs[other, cell].is_clear]:
                self.outdone[cell] = better[0]
            elif not rows[cell].has_failed:
                self.tied.append(cell)

    @property
    def leader(self) -> Row:
        return self.rows[self.first]

    @property
    def has_winner(self) -> bool:
        return bool(self.beaten) and not self.undecided and not self.leader.has_failed

    @property
    def runner_up(self) -> int | None:
        """The best rival that is not the leader's own algorithm."""
        return next(iter(self.undecided or self.beaten), None)

    @property
    def open_comparisons(self) -> list[Comparison]:
        """The comparisons that keep the leader from winning."""
        return [self.versus[cell] for cell in self.tied or self.undecided]


def _competing(rows: dict[int, Row], K: int) -> list[int]:
    """Return the cells that compete, the best first. K is the scenario's.

    Under a budget of time or samples all do. Otherwise they are those with equal rounds, or
    else the best of all and any that use more.
    """
    ranked = sorted(rows, key=lambda cell: rows[cell].rank)
    if rows[ranked[0]].budget:
        return ranked
    counts = Counter(row.K for row in rows.values())
    rounds = K if counts[K] > 1 else counts.most_common(1)[0][0]
    if counts[rounds] > 1:
        return [cell for cell in ranked if rounds == rows[cell].K]
    return ranked if min(counts) == rows[ranked[0]].K else ranked[:1]
