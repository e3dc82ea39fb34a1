"""What the exact law adds to a cell's row."""

import math
from typing import Any

import numpy as np

from fedbatch.analysis.measured import LEAST_ERROR, Measured
from fedbatch.results.summary import Exact
from fedbatch.tails.exact_law import is_gaussian
from fedbatch.tails.quadratic_form import Mixture

_CURVE_POINTS = 12


def exact_record(measured: Measured, law: Mixture | str, described: dict[str, Any]) -> Exact:
    """Return the mean and the survival curve, and put the quantiles into the `described` tails."""
    planned = measured.planned
    if isinstance(law, Mixture) and law.mean < LEAST_ERROR:
        law = "the error is below rounding"
    if isinstance(law, str) or not is_gaussian(planned.cell.spec):
        reason = law if isinstance(law, str) else "the noise is not Gaussian"
        return {"skipped": reason, "mean": None, "values": [], "shares": []}
    quantiles = [law.quantile(delta) for delta in planned.scenario.delta]
    optima = {info.reference.optimum or 0.0 for info in planned.infos}
    shifts = {"suboptimality": 0.0} | ({"loss": optima.pop()} if len(optima) == 1 else {})
    for metric, shift in shifts.items():
        for tail, quantile in zip(described[metric]["tail"], quantiles, strict=True):
            tail["exact"] = quantile + shift
    errors = measured.final["suboptimality"]
    low, high = np.quantile(errors, 0.1, method="lower"), max(errors.max(), *quantiles)
    drawn = 0 < low < high < math.inf and not planned.cell.spec.problem.deterministic
    spacings = (
        (np.geomspace, np.linspace) if drawn else ()
    )  # the body needs one, and the tail the other
    values = sorted({float(v) for space in spacings for v in space(low, high, _CURVE_POINTS)})
    shares = [law.survival(value) for value in values]
    return {"skipped": None, "mean": law.mean, "values": values, "shares": shares}
