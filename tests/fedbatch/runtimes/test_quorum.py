"""Rounds that go on without some nodes, and their replay."""

from pathlib import Path

import numpy as np
import pytest
from scripted import Outage, ScriptedGrid, deployed
from sites import own_models, write_sites
from support import SMALL, assert_same_numbers, run

import fedbatch
from fedbatch import InputError, RunError
from fedbatch.runtimes.flower import fleet

KEYS = SMALL | {"trials": 3, "K": 14}
KEYS |= {"strategies": [{"kind": kind, "step": 0.1} for kind in ("batched_fl", "scaffold")]}


@pytest.fixture(autouse=True)
def _alert(monkeypatch):
    monkeypatch.setattr(fleet, "_REPORT_SECONDS", 0)


def assert_replays(found):
    replayed = fedbatch.run("out/scenario.yaml")
    assert_same_numbers(found, replayed)
    assert replayed.summary["attendance"] == found.summary["attendance"]
    assert list(replayed.table["samples"][: len(found.table)]) == list(found.table["samples"])


@pytest.mark.parametrize("masked", [False, True])
def test_a_site_that_is_down_for_a_while_rejoins_and_the_run_replays(masked):
    keys = KEYS | {"secure_aggregation": masked}
    found = deployed(Outage(7, 17), keys, quorum=3, out=Path("out"))
    before, without, after = found.summary["attendance"]
    assert without["clients"] == ["0", "2", "3"] and without["last"] - without["first"] >= 3
    assert before["clients"] == after["clients"] == list("0123") and after["last"] == 15
    assert_replays(found)
    assert not np.allclose(found.trials["loss"], run(keys).trials["loss"])


@pytest.mark.parametrize("dies_at", [8, 9], ids=["before its seed is opened", "as it is asked"])
def test_a_run_outlives_a_site_with_rows_and_says_whose_are_missing(dies_at):
    keys = write_sites() | {"K": 6, "baselines": [{"kind": "alone", "step": 0.1}]}
    keys["strategies"][0] |= {"personal": "fine_tune"}
    found = deployed(Outage(dies_at), keys, 1, quorum=2, out=Path("out"))
    assert "final metrics lack the rows of client site1.csv" in " ".join(found.summary["warnings"])
    assert np.isnan(
        np.array(found.summary["results"][0]["by_client"]["test_loss"], float)
    ).tolist() == [0, 1, 0, 0]
    first, _, *others = found.summary["problems"][0]["test_rows"]
    assert found.summary["results"][0]["held_out_rows"] == first + sum(others)
    assert_replays(found)


def test_the_final_evaluation_waits_for_a_site_that_would_lose_its_personal_model():
    class BackLate(Outage):
        def get_node_ids(self):
            self.looks = getattr(self, "looks", 0) + (
                "final" in self.statuses[-1].detail if self.statuses else 0
            )
            self.back_at = self.looks > 5
            return super().get_node_ids()

    keys = write_sites() | {"strategies": {"kind": "fedavg", "step": 0.1, "personal": "ditto"}}
    found = deployed(BackLate(7), keys, quorum=3)
    assert found.summary["scenario"]["absent"][0]["last"] == 4 and len(own_models()) == 4


def test_an_absence_during_tuning_replays_too():
    keys = KEYS | {"K": 3, "strategies": "batched_fl", "tune": {"budget": 40, "trials": 2}}
    found = deployed(Outage(6, 11), keys, quorum=3, out=Path("out"))
    assert {each.get("stage") for each in found.summary["scenario"]["absent"]} >= {1, 2}
    assert_replays(found)


def test_a_round_goes_on_at_the_deadline_without_a_node_that_is_alive_and_late():
    run(KEYS)
    found = deployed(ScriptedGrid({(89, 7): "late"}, 4), KEYS, 1, quorum=3, out=Path("out"))
    assert [each["first"] for each in found.summary["scenario"]["absent"]] == [3]
    assert_replays(found)


def test_below_the_quorum_the_run_fails_and_resumes_with_its_record():
    grid = ScriptedGrid({(89, 7): "dies", (88, 11): "dies"}, 4)
    with pytest.raises(RunError, match="node 2 went offline"):
        deployed(grid, KEYS, 1, quorum=3)
    found = deployed(ScriptedGrid(parts=4), KEYS, quorum=3, out=Path("out"))
    assert found.summary["scenario"]["absent"] == [{"clients": [1], "first": 3, "last": 5}]
    assert_replays(found)
    assert_same_numbers(deployed(ScriptedGrid(parts=4), KEYS), run(KEYS))


def test_absent_clients_are_left_out_of_the_step_and_of_the_loss():
    for site, target in enumerate((1.0, 2.0, 6.0)):
        Path(f"{site}.svm").write_text(f"{target} 1:1\n" * 5)
    data = {"path": ["0.svm", "1.svm", "2.svm"], "format": "libsvm", "standardize": False}
    keys = {"H": 1, "K": 2, "objective": "least_squares", "data": data, "trials": 1}
    keys |= {"strategies": {"kind": "batched_fl", "step": 0.25}}
    found = run(keys, absent={"clients": 2, "first": 2, "last": 3})
    slope = len(found.models[0]["x"])  # each weight has a feature of 1
    first = 0.25 * slope * 3
    second = first + 0.25 * slope * (1.5 - first)
    assert found.models[0]["x"].sum() == pytest.approx(second)
    assert found.trials["loss"][0] == pytest.approx(((second - 1) ** 2 + (second - 2) ** 2) / 4)
    assert "suboptimality" not in found.trials


@pytest.mark.parametrize(
    ("keys", "quorum", "message"),
    [
        ({}, 5, "from 1 to the number of nodes, 4"),
        ({"secure_aggregation": True}, 1, "must be at least 2"),
        ({"sweep": {"M": [4, 5]}}, 3, "with a sweep"),
        ({"cost": {"round_seconds": 1}, "availability": "markov"}, 3, "a modelled clock"),
        (
            {"secure_aggregation": True, "noise": "none", "strategies": "fedavg"},
            3,
            "exact gradients",
        ),
        ({"absent": {"clients": 4, "first": 1, "last": 2}}, None, "they are 0 to 3"),
        ({"absent": {"clients": [0, 1, 2, 3], "first": 1, "last": 2}}, None, "no honest client"),
        ({"absent": {"clients": 0, "first": 3, "last": 2}}, None, "before first"),
    ],
)
def test_what_cannot_go_on_without_a_client_is_refused(keys, quorum, message):
    with pytest.raises(InputError, match=message):
        deployed(ScriptedGrid(parts=4), KEYS | keys, quorum=quorum)
