"""All that precedes the first round on a dense table once it is read, beside scikit-learn's Newton fit."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import best_time, row, use_one_core

use_one_core()

import numpy as np  # noqa: E402
from sklearn.linear_model import LogisticRegression  # noqa: E402

from fedbatch.experiment.plan import make_plan  # noqa: E402
from fedbatch.scenario.source import read_source  # noqa: E402

ROWS, FEATURES, L2 = 6000, 400, 1e-3
random = np.random.default_rng(0)
X = (random.normal(size=(ROWS, FEATURES)) + random.normal(size=(ROWS, 1)) / 2).round(4)
y = X @ random.normal(size=FEATURES) / FEATURES**0.5 > random.logistic(size=ROWS)

with TemporaryDirectory() as folder:
    path = Path(folder, "rows.csv")
    np.savetxt(path, np.c_[X, y], fmt="%g", delimiter=",")
    keys = {
        "M": 8, "H": 4, "K": 2,
        "objective": {"kind": "logistic", "l2": L2, "intercept": False},
        "data": {"path": str(path), "standardize": False},
        "strategies": [{"kind": "fedavg", "step": 0.01}],
    }  # fmt: skip
    ours, plan = best_time(lambda: make_plan(read_source(keys)))

peer = LogisticRegression(
    C=1 / (L2 * ROWS), fit_intercept=False, solver="newton-cholesky", tol=1e-9
)
theirs, fit = best_time(lambda: peer.fit(X, y))
minimizer = plan.planned_cells[0].info.reference.minimizer
assert minimizer is not None and np.allclose(minimizer, fit.coef_[0], atol=1e-6)
row(
    f"Setting up a dense {ROWS:,} × {FEATURES} table",
    f"{ours:.2f} s",
    f"scikit-learn's Newton fit: {theirs:.2f} s",
    f"{theirs / ours:.2f}× the speed",
    "0.2×",
)
