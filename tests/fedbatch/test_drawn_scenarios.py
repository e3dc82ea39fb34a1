"""Any combination of keys is refused with one message, or has one result however it is run."""

import contextlib
import json
import warnings

import numpy as np
import pytest
from draws import Draw, write_inputs
from pydantic import BaseModel
from support import command, write_scenario

import fedbatch
from fedbatch.engine import blocks
from fedbatch.experiment.plan import make_plan
from fedbatch.report.figures import figures, records
from fedbatch.report.points import Points
from fedbatch.report.tables import listings
from fedbatch.results.summary import Summary
from fedbatch.scenario.methods import Method
from fedbatch.scenario.source import read_source
from strategies.assembly.places import ADDITIONS, CHOICES

QUICK, SYSTEM, SLOW = range(6), range(6, 100), range(100, 1000)
NEEDS_A_GPU = {("Torch", "device", "cuda")}
ALWAYS_REFUSED = {("TunedSchedule", "range"), ("Baseline", "step", "theory"), ("Baseline", "H")}


def by_cell(results):
    """Return all that a run says of each strategy at each point, whatever their order."""
    trials, curves, cells = results.trials, results.curves, {}
    for cell, (row, model) in enumerate(
        zip(results.summary["results"], results.models, strict=True)
    ):
        frames = (each[each["cell"] == cell] for each in (trials, curves))
        numbers = [
            each.drop(columns="cell").dropna(axis=1, how="all").to_dict("list") for each in frames
        ]
        cells[row["label"], json.dumps(row["point"])] = [row, dict(model), *numbers]
    return cells


def winners(results):
    return [verdict["winner"] for verdict in results.summary["verdicts"]]


def turned_round(keys):
    """Return a stored scenario with its strategies in the opposite order."""
    tune = {
        name: v[::-1] if name == "resolution" else v for name, v in keys.get("tune", {}).items()
    }
    return keys | {"strategies": keys["strategies"][::-1], "tune": tune}


def assert_shown(results):
    """The summary has its declared form, and each table and chart of the report can be made of it."""
    text = json.dumps(results.summary, allow_nan=False)
    assert Summary.model_validate_json(text).to_json() == results.summary
    whole = results._data.with_baselines()
    (shown,) = [table for table in listings(whole.summary) if table.name == "results"]
    assert len(shown.rows) == len(results.table) + len(results.baselines.table)
    for figure in figures(Points(whole)):
        drawing = figure.draw()
        drawn = json.dumps([drawing.chart, records(drawing.frame)], allow_nan=False)
        assert '"mark"' in drawn and len(drawing.frame), figure.kind


def check(keys):
    """Return the message that refuses the scenario, or else None once two runs of it agree."""
    write_inputs(keys)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)  # NumPy's would reach the terminal
            warnings.simplefilter("ignore", UserWarning)
            first = fedbatch.run(write_scenario(keys), jobs=1)
    except (fedbatch.InputError, fedbatch.RunError) as error:
        assert "\n" not in str(error) and error.__cause__ is None, f"{error} in {keys}"
        return str(error)
    assert_shown(first)
    turned = write_scenario(turned_round(first.summary["scenario"]))
    command("run", turned, "--jobs", 3, "--out", "out", "--no-report")
    second = fedbatch.load("out")
    np.testing.assert_equal(by_cell(second), by_cell(first), err_msg=str(keys))
    np.testing.assert_equal(by_cell(second.baselines), by_cell(first.baselines), err_msg=str(keys))
    assert winners(second) == winners(first), keys
    return None


@pytest.mark.parametrize(
    "seed",
    [
        *QUICK,
        *(pytest.param(seed, marks=pytest.mark.system) for seed in SYSTEM),
        *(pytest.param(seed, marks=pytest.mark.slow) for seed in SLOW),
    ],
)
def test_a_draw_is_refused_or_gives_one_result_for_any_jobs_and_order(seed, monkeypatch):
    monkeypatch.setattr(blocks, "_NANOSECONDS_A_CALL", 1)  # so that threads share a cell's trials
    check(Draw(seed).scenario())


def words_of(schema):
    """Return the words and numbers that a JSON Schema lists as a key's values."""
    inner = [
        *schema.get("anyOf", []),
        *schema.get("oneOf", []),
        *filter(None, [schema.get("items")]),
    ]
    own = [schema["const"]] if "const" in schema else schema.get("enum", [])
    return {*own}.union(*map(words_of, inner))


def in_the_schema():
    """Return each key as (section, key), and each of its listed values as (section, key, value)."""
    schema, found = fedbatch.Scenario.model_json_schema(), set()
    for section, own in ({"Scenario": schema} | schema["$defs"]).items():
        for key, described in own.get("properties", {}).items():
            words = words_of(described) - ({"tune"} if key not in ("step", "schedule") else set())
            found |= {(section, key), *((section, key, word) for word in words)}
    nested = {
        name: [cls() for cls in choice.kinds.values()]
        for name, choice in CHOICES.items()
        if choice.place.nested
    }
    for name, parts in (nested | {"privacy": [ADDITIONS["privacy"][1]()]}).items():
        for key, own in (item for part in parts for item in part.own_keys.items()):
            words = words_of(own.json_schema) - {"tune"}
            found |= {("Method", f"{name}.{key}"), *(("Method", f"{name}.{key}", w) for w in words)}
    return found


def given_in(section):
    """Yield the keys and values that a validated section was given, in the same form."""
    given = {key: getattr(section, key) for key in section.model_fields_set}
    if isinstance(section, Method) and not section.plugins:
        given |= section.assembly.given | section.assembly.picked
    for key, value in given.items():
        yield type(section).__name__, key
        for item in value if isinstance(value, list | tuple) else [value]:
            if isinstance(item, BaseModel):
                yield type(section).__name__, key, getattr(item, "kind", None)
                yield from given_in(item)
            elif isinstance(item, str | int):
                yield type(section).__name__, key, item


def leaves(value, path=()):
    """Return the words and numbers in a scenario, each with the keys and sections' kinds above it."""
    if isinstance(value, dict):
        kind = () if path == ("strategies",) else (value.get("kind"),)
        return {leaf for key, own in value.items() for leaf in leaves(own, (*path, *kind, key))}
    if isinstance(value, list):
        return {leaf for item in value for leaf in leaves(item, path)}
    return {(*path, value if isinstance(value, str | int) else None)}


def test_every_key_and_every_listed_value_is_in_some_valid_draw():
    write_inputs({})
    drawn, seen = set(), set()
    for seed in range(SLOW.stop):
        keys = Draw(seed).scenario()
        if leaves(keys) <= seen:  # validating them all would be slow
            continue
        with contextlib.suppress(fedbatch.InputError):
            drawn |= set(given_in(read_source(keys).validate()))
            seen |= leaves(keys)
    # `defaults` is taken off as a scenario is read.
    drawn |= {
        ("Scenario", *leaf[1 : 1 + n]) for leaf in seen if leaf[1] == "defaults" for n in (1, 2)
    }
    missing = sorted(in_the_schema() - drawn - NEEDS_A_GPU - ALWAYS_REFUSED, key=str)
    assert not missing, f"tests/draws.py never draws {missing}"


@pytest.mark.system
def test_most_draws_run():
    def is_planned(keys):
        write_inputs(keys)
        with contextlib.suppress(fedbatch.InputError):
            return make_plan(read_source(keys))

    assert sum(bool(is_planned(Draw(seed).scenario())) for seed in range(100)) > 66


TUNED = {"kind": "fedadam", "step": "tune", "beta2": "tune", "weight_decay": "tune"}
FAR = {"x0": 1e200, "objective": {"kind": "huber", "l2": 0}}
FOUND = {
    "a baseline that alone is not random": {
        "noise": "none",
        "participation": 0.5,
        "strategies": ["fedavg"],
        "baselines": ["alone"],
        "tune": {"budget": 48},
    },
    "keys out of order": {"strategies": [TUNED], "tune": {"budget": 12}},
    "a quantile of one run": {"strategies": ["fedavg"], "tune": {"budget": 12, "statistic": 0.5}},
    "huge test losses": FAR | {"data": {"path": "rows.npz", "test": 0.3}, "weights": "uniform"},
    "a far start": FAR | {"data": {"population": {"kind": "sphere", "n": 12}}, "stability": True},
}


@pytest.mark.system
@pytest.mark.parametrize("name", FOUND)
def test_what_draws_once_broke_runs_alike(name):
    methods = [{"kind": "batched_fl", "step": 1e90}, {"kind": "fedavg", "step": 0.1}]
    assert check({"M": 2, "H": 2, "K": 2, "trials": 3, "strategies": methods} | FOUND[name]) is None
