"""Asking sites for their histograms again where the scores crowd into too few bins for an AUC."""

from dataclasses import replace

import numpy as np

from clients.data.histograms import FIRST_EDGES, binned_auc, finer_edges
from clients.protocol.replies import Evaluation
from clients.protocol.requests import Evaluate

REFINEMENTS = 3
"""The most that one evaluation gets. Rows with equal scores stay in doubt under any bins."""
FINAL_DOUBT, CURVE_DOUBT = 0.001, 0.01


def with_finer_bins(request: Evaluate, reply: Evaluation, allowed: float) -> Evaluate | None:
    """Return the request with bins that fit the reply's scores, if any AUC is in more doubt than allowed."""
    tallies = reply.held_out if request.histograms else {}
    doubts = (
        binned_auc(each.sums["histograms"])[1][np.isfinite(each.sums["loss"])]
        for each in tallies.values()
    )
    if not any((own > allowed).any() for own in doubts):
        return None
    edges = {
        role: finer_edges(each.sums["histograms"], request.edges.get(role, FIRST_EDGES))
        for role, each in tallies.items()
    }
    return replace(request, edges=edges)
