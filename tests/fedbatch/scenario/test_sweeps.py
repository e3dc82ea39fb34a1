import numpy as np
import pytest
from support import SMALL, assert_same_numbers, finals, run

import fedbatch

TUNED = SMALL | {"strategies": ["batched_fl", {"kind": "fedavg", "label": "local v1.2"}]}


def test_a_grid_runs_points_outermost_and_tunes_each_cell_alone():
    swept = run(TUNED, M=None, K=None, T=24, sweep={"m": [2, 5], "H": [2, 12]})
    rows = swept.summary["results"]
    assert [(r["point"], r["K"]) for r in rows[::2]] == [
        ({"M": M, "H": H}, 24 // H) for M in (2, 5) for H in (2, 12)
    ]
    alone = run(TUNED, M=5, H=2, K=12)
    np.testing.assert_array_equal(finals(swept)[4:6], finals(alone))
    assert len({row["step"] for row in rows}) > 3


@pytest.mark.parametrize(
    "sweep",
    [
        {"strategies.local v1.2.step": [0.1, "tune"], "Noise.Sigma": [1, 2]},
        [{"H": 2, "K": 9}, {"heterogeneity": 0}, {"noise": "none", "seed": 3}],
        {"seed": [1, 2], "objective": ["quadratic", {"kind": "quadratic", "dim": 2}]},
        {"strategies.batched_fl.schedule": ["linear", {"kind": "inverse", "offset": 3}]},
    ],
)
def test_a_resolved_sweep_reruns_to_the_same_numbers(sweep):
    first = run(TUNED, out="out", sweep=sweep)
    again = run(fedbatch.load("out").summary["scenario"])
    assert_same_numbers(first, again)
    assert first.summary["scenario"] == again.summary["scenario"]
    assert len({values.sum() for values in finals(first)}) > 2


def test_slopes_are_fitted_on_log_axes():
    steady = {"K": 60, "trials": 4000, "strategies": [{"kind": "batched_fl", "step": 1}]}
    slopes = run(**steady, sweep={"M": [1, 4, 16], "noise.sigma": [1, 3]}).summary["slopes"]
    assert [fit["slope"] for fit in slopes] == pytest.approx([-1, -1, 2, 2, 2], abs=0.03)


def test_setting_a_swept_key_says_what_to_set_instead():
    with pytest.raises(fedbatch.InputError, match="Set sweep.heterogeneity"):
        fedbatch.run("heterogeneity", set={"heterogeneity": 1})
    narrowed = fedbatch.run("heterogeneity", set={"sweep.heterogeneity": [1], "trials": 10})
    assert len(narrowed.table) == 2
