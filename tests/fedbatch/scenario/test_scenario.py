import json
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from ruamel.yaml import YAML
from support import ROOT, SMALL, assert_same_numbers, command, run

import fedbatch
from fedbatch.experiment.plan import make_plan
from fedbatch.scenario.bundled import bundled_scenarios
from fedbatch.scenario.source import parse_settings, read_source

BASE = "M: 4\nH: 5\nK: 6\n"
ON_DATA = BASE + "objective: logistic\ndata: {path: rows}\n"
BOMB = "a0: &a0 [x, x, x]\n" + "".join(
    f"a{i}: &a{i} [{f'*a{i - 1}, ' * 9}]\n" for i in range(1, 12)
)


def plan_of(text, *settings):
    Path("s.yaml").write_text(text, encoding="utf-8")
    return make_plan(read_source("s.yaml", parse_settings(list(settings))))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            BASE + "heterogenity: 1",
            "s.yaml:4: heterogenity: unknown key. Did you mean heterogeneity?",
        ),
        (
            BASE + "noise:\n  kind: gaussian\n  sgima: 1",
            "s.yaml:6: noise.sgima: .* Did you mean sigma?",
        ),
        (
            BASE + "noise: gausian",
            "s.yaml:4: noise: unknown kind 'gausian'. Did you mean gaussian?",
        ),
        (
            BASE + "strategies:\n- fedavg\n- kind: minibach",
            r":6: strategies\[1\].kind: .* minibatch\?",
        ),
        (BASE + "m: 8", "s.yaml:4: M: duplicate key, first on line 1"),
        (
            BASE + "objective: {kind: quadratic, mu: 2}",
            r":4: objective.mu: mu \(2\) cannot exceed L",
        ),
        (BASE + "T: 31", "s.yaml:4: T: is 31, but H·K is 5·6 = 30"),
        ("M: 4\nH: 5", "s.yaml:2: H: give two of"),
        ("M: 4\nT: 5\nK: 6", "s.yaml:3: K: cannot exceed T"),
        ("H: 4\nK: 5", "s.yaml: M: is required"),
        (BASE + "trials: 2.5", "s.yaml:4: trials: should be a valid integer"),
        (BASE + "trials: true", "s.yaml:4: trials: cannot be true"),
        (BASE + "heterogeneity: .nan", "s.yaml:4: heterogeneity: should be"),
        (
            BASE + "heterogeneity: 0,5",
            "s.yaml:4: heterogeneity: should be a valid number, not '0,5'",
        ),
        (
            BASE + "strategies: {kind: fedavg, step: -1}",
            "step: should be a positive number, tune or",
        ),
        (BASE + "strategies: {kind: fedavg, step: theory}", "step: the theory gives no step"),
        (BASE + "strategies: [fedavg, fedavg]", "'fedavg' appears twice"),
        (BASE + "strategies: [FedAsync]", "The nearest is {kind: fedbuff, buffer: 1}"),
        (BASE + "strategies: {kind: fedasync}", "The nearest is {kind: fedbuff, buffer: 1}"),
        (BASE + "strategies: [sgd]", "sgd is for M: 1"),
        (BASE + "strategies: []", "s.yaml:4: strategies"),
        (BASE + "strategies: {kind: minibatch, sync_every: '31'}", "sync_every: cannot exceed T"),
        (BASE + "strategies: {kind: minibatch, sync_every: 31}", "sync_every: cannot exceed T"),
        (BASE + "batch_size: 8", "s.yaml:4: batch_size: has no effect"),
        (BASE + "noise: {kind: none, sigma: 1}", "s.yaml:4: noise.sigma: has no effect"),
        (BASE + "x0: [1, 2]", "s.yaml:4: x0: has 2 numbers; the model has 20"),
        (BASE + "objective: logistic", "s.yaml:4: objective: logistic needs data"),
        (ON_DATA, "s.yaml:5: data.path: no such file: .*rows"),
        (
            BASE + "objective: logistic\ndata: {name: iris}",
            ":5: data: logistic needs two label values",
        ),
        (
            "M: 151\nH: 1\nK: 1\nobjective: huber\ndata: {name: iris}",
            ":1: M: 151 clients are more than",
        ),
        (BASE + "objective: {kind: quadratic, dim: 1e6}", ":4: objective.dim: .* GB of memory"),
        ("M: 1\nH: 1\nK: 1e5\ntrials: 1e9\ncurve_points: 1e5\ncurve_trials: 1e9", "GB of memory"),
        (BASE + "noise:\n\tkind: gaussian", "s.yaml:5: not valid YAML: .* not tabs"),
        (BASE + "noise: {kind: gaussian\ntrials: 3", "s.yaml:5: not valid YAML: .* from line 4"),
        (BASE + "x0: !!python/object/apply:os.getcwd ''", "s.yaml:4: not valid YAML"),
        (BASE + "x0: " + "[" * 3000, "nested deeper than the limit"),
        (BOMB, "more values than the limit"),
        ("# " + "x" * 300_000, "larger than the limit"),
        (BASE + "heterogenity:", "s.yaml:4: heterogenity: unknown key"),
        (BASE + "delta: 1e-320", "s.yaml:4: delta"),
        (BASE + "tune: {statistic: 0.999}", "trials: must be at least 1,000"),
        (BASE + "sweep:\n  noise.sgima: [1]", "s.yaml:5: noise: needs a kind"),
        (
            BASE + "sweep:\n  M: [2]\n  objective.dmi: [1]",
            "s.yaml:6: objective.dmi: .* Did you mean dim?",
        ),
        (BASE + "sweep: {strategies.fedvag.step: [1]}", "s.yaml:4: .* Did you mean fedavg?"),
        (BASE + "sweep: {M: [2, 0]}", "s.yaml:4: M: should be greater"),
        (BASE + "sweep: {M: [2, 2]}", "appears twice"),
        (BASE + "sweep: {M: []}", "needs at least one value"),
        (BASE + "sweep: [4, 8]", "should map dotted keys"),
        (
            BASE + f"sweep: {{M: {list(range(1, 101))}, K: {list(range(1, 52))}}}",
            "10,200 cells, and the limit",
        ),
        ("", "s.yaml:1: a scenario is lines of"),
    ],
    ids=lambda value: value[-40:],
)
def test_bad_input_names_the_file_line_and_key(text, expected):
    with pytest.raises(fedbatch.InputError, match=expected):
        plan_of(text)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"1 1:2\n-1 1:3\n\n1 2:x\n1 1:1\n", "rows, line 4, is not a LIBSVM row"),
        (b"1 1:2\n-1 1:nan\n", "rows, line 2, .* not finite"),
        (b"1 3:2 1:1\n", "rows, line 1, .* sorted"),
        (b"1 1:1\n1 99999999999:1\n", "rows, line 2"),
        (b"1 1:1\n-1 99999999:1\n", "the limit is 10,000,000"),
        (b"PK\3\4rest", "Save it as CSV"),
        (b"", "no rows"),
    ],
)
def test_a_malformed_data_file_is_named_with_its_line(content, expected):
    Path("rows").write_bytes(content)
    with pytest.raises(fedbatch.InputError, match=f"s.yaml:5: data.path: .*{expected}"):
        plan_of(ON_DATA)


@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        ({"A": np.ones((2, 3, 3))}, "no array b"),
        ({"A": np.ones((2, 3, 3)), "b": np.ones((2, 4))}, "needs A"),
        ({"A": np.ones((2, 1, 1)), "b": np.ones((2, 1))}, "M: is 4, but .* holds 2 clients"),
        ({"A": np.array([print]), "b": np.ones((2, 4))}, "cannot read"),
    ],
)
def test_a_malformed_npz_is_refused(arrays, expected):
    np.savez("q.npz", **arrays)
    with pytest.raises(fedbatch.InputError, match=expected):
        plan_of(BASE + "objective: {kind: quadratic, file: q.npz}")


def test_case_dashes_exponents_and_windows_files_change_nothing():
    clean = plan_of(
        BASE + "strategies: [{kind: minibatch, sync_every: 2, step: 0.001}, batched_fl]"
    )
    typed = "\ufeffm: 4\r\nh: 5\r\nT: 3e1\r\nStrategies: [{Kind: MiniBatch, Sync-Every: 2, step: 1e-3}, Batched-FL]"
    assert plan_of(typed).resolved == clean.resolved


def test_labels_are_taken_as_written():
    assert (
        plan_of(BASE + "strategies: {kind: fedavg, label: 1e-3}").planned_cells[0].label == "1e-3"
    )


def test_a_default_label_lists_the_kinds_own_keys_before_those_of_added_parts():
    more = "{kind: fedavg, server_clip: 3, clip: 0.5, compress: top_k, server_step: 2}"
    (_, planned) = plan_of(BASE + f"strategies: [fedavg, {more}]").planned_cells
    assert planned.label == "fedavg (compress top_k, server_step 2.0, clip 0.5, server_clip 3.0)"


def test_paths_are_relative_to_the_scenario_file():
    Path("study").mkdir()
    Path("study/rows").write_text("1 1:1\n0 1:2\n" * 2)
    Path("study/s.yaml").write_text(ON_DATA)
    assert make_plan(read_source("study/s.yaml")).planned_cells[0].info.dim == 2


def test_set_reaches_nested_keys_and_strategies_and_removes_with_null():
    settings = "noise.sigma=2", "strategies.fedavg.step=0.5", "K=null", "t=100"
    keys = plan_of(BASE + "noise: gaussian", *settings).resolved
    assert (keys["noise"]["sigma"], keys["strategies"][1]["step"], keys["K"]) == (2, 0.5, 20)
    with pytest.raises(
        fedbatch.InputError, match="--set: trails: unknown key. Did you mean trials"
    ):
        plan_of(BASE, "trails=3")


def test_leftover_samples_are_reported():
    assert plan_of("M: 2\nT: 100\nK: 7").warnings == [
        "7 rounds of 14 samples leave 2 of T = 100 unused."
    ]


def test_a_scenario_object_runs_like_its_mapping():
    assert_same_numbers(fedbatch.run(fedbatch.Scenario(**SMALL)), run())


def test_the_json_schema_accepts_what_we_ship_and_rejects_a_typo():
    validator = jsonschema.Draft202012Validator(json.loads(command("schema").stdout))
    for path in [*bundled_scenarios().values(), ROOT / "fedbatch/cli/starter.yaml"]:
        validator.validate(YAML(typ="safe").load(path))
    assert not validator.is_valid(SMALL | {"noise": {"kind": "gaussian", "sgima": 1}})


def test_a_torch_model_has_one_trial_by_default_and_others_a_hundred():
    keys = {"M": 2, "H": 1, "K": 1, "data": {"name": "iris"}}
    trials = [read_source(keys | {"objective": o}).validate().trials for o in ("torch", "softmax")]
    assert trials == [1, 100]
