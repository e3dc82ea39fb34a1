"""What the exact law adds to a cell's row."""

import math

import numpy as np

from fedbatch.analysis.measured import LEAST_ERROR, MeasuredCell
from fedbatch.metrics.metric import LOSS, SUBOPTIMALITY
from fedbatch.results.summary import Exact, Statistics
from fedbatch.tails.exact_law import is_gaussian
from fedbatch.tails.quadratic_form import Mixture

_CURVE_POINTS = 12


def exact_record(cell: MeasuredCell, law: Mixture | str, final: dict[str, Statistics]) -> Exact:
    """Return the mean and the survival curve, and put the quantiles into the tails of `final`."""
    planned = cell.planned
    if isinstance(law, Mixture) and law.mean < LEAST_ERROR:
        law = "the error is below rounding"
    if isinstance(law, str) or not is_gaussian(planned.cell.spec):
        reason = law if isinstance(law, str) else "the noise is not Gaussian"
        return Exact(skipped=reason, mean=math.nan, values=[], shares=[])
    quantiles = [law.quantile(delta) for delta in planned.scenario.delta]
    optima = {info.reference.optimum or 0.0 for info in planned.infos}
    shifts = {SUBOPTIMALITY: 0.0} | ({LOSS: optima.pop()} if len(optima) == 1 else {})
    for metric, shift in shifts.items():
        for tail, quantile in zip(final[metric.name].tail, quantiles, strict=True):
            tail.exact = quantile + shift
    errors, values = cell.final[SUBOPTIMALITY.name], []
    low, high = np.quantile(errors, 0.1, method="lower"), max(errors.max(), *quantiles)
    if 0 < low < high < math.inf and not planned.cell.spec.problem.deterministic:
        body, far_end = (space(low, high, _CURVE_POINTS) for space in (np.geomspace, np.linspace))
        values = np.union1d(body, far_end).tolist()
    return Exact(skipped=None, mean=law.mean, values=values, shares=list(map(law.survival, values)))
