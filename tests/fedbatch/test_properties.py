"""Any scenario either runs or gets one clear error, and many runs leave nothing behind."""

import gc
import json
import threading
import tracemalloc

import psutil
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import SMALL, assert_same_numbers, run

import fedbatch
from fedbatch.report.figures import figures, records, without_data
from fedbatch.report.points import Points
from fedbatch.report.tables import listings
from fedbatch.results.summary import SCHEMA
from fedbatch.scenario.source import read_source
from fedbatch.study.plan import make_plan
from strategies import built_in

CHOICES = {
    "M": [1, 2, 7],
    "H": [1, 2],
    "K": [1, 3],
    "trials": [1, 2, 9],
    "heterogeneity": [0, 1],
    "participation": [0.01, 0.6],
    "noise": [
        "none",
        "uniform",
        {"kind": "pareto", "sigma": 1e90},
        {"kind": "gaussian", "sigma": 0},
    ],
    "x0": [0, 1e200, -3],
    "curve_points": [0, 1, 2],
    "sampling": ["fast"],
    "delta": [0.5, [0.9, 1e-9]],
    "cost": [{"sample_seconds": 1}],
    "sweep": [{"K": [1, 2]}, {"M": [1, 3], "seed": [0, 1]}],
}
PROBLEMS = [
    {},
    {"objective": {"kind": "quadratic", "dim": 2, "curvature": 5}},
    {"objective": {"kind": "bump", "dim": 1}},
    {"objective": "robust", "data": {"name": "iris", "test": 0.3}, "batch_size": "full"},
    {
        "objective": "softmax",
        "data": {"name": "iris", "split": "dirichlet", "standardize": True},
        "heterogeneity": 0,
    },
    {
        "objective": "huber",
        "data": {"population": {"kind": "pool", "n": 9}, "name": "iris"},
        "stability": True,
    },
]
METHODS = st.fixed_dictionaries(
    {"kind": st.sampled_from(list(built_in())), "step": st.sampled_from(["tune", 1e-9, 0.1, 1e90])},
    optional={"schedule": st.sampled_from(["linear", "inverse"]), "output": st.just("weighted")},
).map(lambda method: method | ({"mu": 1e-91} if method["kind"] == "fedac" else {}))
SCENARIOS = st.builds(
    lambda problem, keys, methods: (
        SMALL
        | keys
        | problem
        | {"strategies": methods}
        | ({"tune": {"budget": 12}} if "tune" in str(methods) else {})
    ),
    st.sampled_from(PROBLEMS),
    st.fixed_dictionaries(
        {}, optional={key: st.sampled_from(values) for key, values in CHOICES.items()}
    ),
    st.lists(METHODS, min_size=1, max_size=3, unique_by=lambda method: method["kind"]),
)
KEYS = [
    *fedbatch.Scenario.model_fields,
    "objective.dim",
    "noise.sigma",
    "data.path",
    "data.split",
    "strategies.fedavg.step",
    "sweep.M",
]
WORDS = st.sampled_from([*KEYS, "kind", "theory", "full", "torch", "x.py:y", "", "*"])
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 9) | st.sampled_from([0.5, 1e400, 1e30]) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=3,
)
in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@settings(in_one_folder, max_examples=24)
@given(SCENARIOS)
def test_a_valid_scenario_runs_and_its_resolved_form_reruns_alike(keys):
    results = run(keys)
    assert SCHEMA.validate_json(json.dumps(results.summary, allow_nan=False)) == results.summary
    assert_same_numbers(results, run(results.summary["scenario"]))
    (shown,) = [table for table in listings(results.summary) if table.name == "results"]
    assert len(shown.rows) == len(results.table)
    for figure in figures(results, Points(results)):
        drawing = figure.draw()
        drawn = json.dumps([without_data(drawing.chart), records(drawing.frame)], allow_nan=False)
        assert '"mark"' in drawn and len(drawing.frame), figure.kind


@settings(in_one_folder, max_examples=600)
@given(st.dictionaries(st.sampled_from(KEYS), JUNK, min_size=1, max_size=2))
def test_any_settings_give_a_plan_or_one_line_of_error(changes):
    try:
        assert make_plan(read_source(SMALL, changes)).planned_cells
    except fedbatch.InputError as error:
        assert "\n" not in str(error) and "Value error" not in str(error)


def test_thirty_runs_keep_memory_flat_and_leave_nothing_running():
    def held_after(seeds):
        for seed in seeds:
            run(seed=seed, trials=20_000)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    run()
    before = threading.active_count(), psutil.Process().children()
    tracemalloc.start()
    early, late = held_after(range(5)), held_after(range(5, 30))
    tracemalloc.stop()
    assert late - early < 500_000  # less than half of one run's results
    assert threading.active_count() <= before[0] and psutil.Process().children() == before[1]
