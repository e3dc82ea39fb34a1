"""What an evaluation may ask of sites that keep their rows."""

from dataclasses import replace

from clients.data.folds import FOLDS, joined_sites, shared_folds
from clients.protocol.requests import Evaluate
from fedbatch.engine.jobs import Job


def among_sites(request: Evaluate, job: Job, is_last: bool) -> Evaluate:
    """Return the request for histograms in place of rows, and under masks for no sum that is too telling."""
    request = replace(
        request,
        outputs=False,
        histograms=request.outputs,
        histograms_by_fold=job.ranks_by_outputs,
        gradient=job.needs_gradient,
    )
    if not (job.spec.masked and is_last):
        return request
    moves, untold = {}, []
    for role, groups in job.description.held_out_groups.items():
        present = groups * (request.weights > 0)
        shifts, joined = joined_sites(present)
        moves[role] = shared_folds(present) if job.ranks_by_outputs else (shifts, FOLDS)
        untold += joined if role == "test" else []
    return replace(request, untold=untold, fold_moves=moves)
