"""Any settings give a plan or one clear error, and many runs leave nothing behind."""

import gc
import threading
import tracemalloc

import psutil
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import SMALL, run

import fedbatch
from fedbatch.experiment.plan import make_plan
from fedbatch.scenario.source import read_source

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


@settings(in_one_folder, max_examples=600)
@given(st.dictionaries(st.sampled_from(KEYS), JUNK, min_size=1, max_size=2))
def test_any_settings_give_a_plan_or_one_line_of_error(changes):
    try:
        assert make_plan(read_source(SMALL, changes)).planned_cells
    except fedbatch.InputError as error:
        assert "\n" not in str(error) and "Value error" not in str(error)


@pytest.mark.system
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
