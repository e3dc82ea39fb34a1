"""What the results say of a run among sites: who took part, and what stayed with them."""

import math
from itertools import groupby

from clients.data.folds import ROWS_A_SITES_FOLD, joined_sites
from clients.data.histograms import BINS
from clients.support.errors import listed
from fedbatch.analysis.measured import MeasuredCell
from fedbatch.experiment.planned import PlannedCell
from fedbatch.results.summary import Attendance
from fedbatch.scenario.absence import absent_from


def attendance(cells: list[PlannedCell]) -> list[Attendance]:
    """Return who took part in each stretch of the reported rounds, if anyone missed any."""
    longest, found = max(cells, key=lambda each: each.cell.spec.K), []
    spec, names = longest.cell.spec, longest.info.names_or_numbers
    rounds = range(1, spec.K + 2) if spec.absent else ()
    for absent, stretch in groupby(rounds, lambda round: absent_from(spec.absent, 0, round)):
        first, *later = stretch
        present = [name for client, name in enumerate(names) if client not in absent]
        found.append(Attendance(first=first, last=first + len(later), clients=present))
    return found


def notes_on_sites(cells: list[MeasuredCell]) -> list[str]:
    first, notes = cells[0].planned, []
    if first.cell.spec.masked:
        notes.append(
            "The server saw only masked sums of the sites' messages, losses and statistics."
        )
        groups = first.info.description.held_out_groups.get("test")
        if groups is not None and (untold := joined_sites(groups * first.present_at_the_end)[1]):
            names = listed(first.info.names_or_numbers[site] for site in untold)
            notes.append(
                f"{names} gave no test scores of their own, since a site has fewer than "
                f"{ROWS_A_SITES_FOLD} test rows or patients. Their rows count in the totals."
            )
        own = [c.planned.label for c in cells if c.planned.cell.spec.algorithm().has_own_models]
        if own:
            notes.append(
                f"Each site keeps its own models from {listed(dict.fromkeys(own))}, in its folder "
                "`models`. They are not in these results."
            )
    if doubt := max(outcome.auc_doubt for cell in cells for outcome in cell.done.outcomes):
        notes.append(
            f"The AUC comes from summed histograms of {BINS:,} bins. "
            f"Each final one is within {math.ceil(1e4 * doubt) / 1e4:g} of the exact AUC."
        )
    return notes
