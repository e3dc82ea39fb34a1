"""Watching a run, interrupting it, and giving it more rounds."""

import shutil
import struct
import time
from pathlib import Path

import numpy as np
import pytest
from support import SMALL, assert_same_numbers, command, run, write_scenario
from tensorboardX.proto.event_pb2 import Event

import fedbatch
from fedbatch.base.progress import Reading, Status
from fedbatch.cli import progress
from fedbatch.engine.trajectory import Trajectory


@pytest.fixture
def rounds(monkeypatch):
    """Lists the rounds that are trained."""
    trained, advance = [], Trajectory.advance

    def counting(self, replies):
        trained.extend([self.saved.round] * ("train" in replies))
        advance(self, replies)

    monkeypatch.setattr(Trajectory, "advance", counting)
    return trained


def test_a_callback_gets_each_point_of_the_curves_once():
    seen = []
    results = fedbatch.run(SMALL | {"trials": 1, "sweep": {"H": [1, 2]}}, callback=seen.append)
    curves = results.curves.query("metric == 'suboptimality'")
    found = sorted((r.cell, r.round, r.metrics["suboptimality"]) for r in seen)
    np.testing.assert_allclose(found, curves[["cell", "round", "mean"]])
    assert {(r.label, r.point["H"]) for r in seen if r.cell == 3} == {("fedavg", 2)}


def test_tensorboard_gets_the_curves():
    strategies = [{"kind": "fedavg", "step": 0.1, "label": "../a b"}]
    scenario = write_scenario(SMALL | {"trials": 1, "strategies": strategies})
    command("run", scenario, "--tensorboard", "board", "--out", "out", "--no-report")
    (file,) = Path("board").glob("*/events*")
    content, losses = file.read_bytes(), {}
    while content:
        (length,) = struct.unpack("<Q", content[:8])
        event, content = Event.FromString(content[12 : 12 + length]), content[16 + length :]
        losses.update((event.step, v.simple_value) for v in event.summary.value if v.tag == "loss")
    curve = fedbatch.load("out").curves.query("metric == 'loss'")
    assert losses == pytest.approx(dict(zip(curve["round"], curve["mean"], strict=True)), rel=1e-6)


def test_progress_shows_each_strategys_round_and_latest_metrics(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_LOG_SECONDS", -1)
    watch = progress.log_watcher()
    watch(Status("Running", 0.1, "", [Reading(0, 1, 9, {"test_accuracy": 0.5}, "fedavg")]))
    watch(Status("Running", 0.2, "", [Reading(0, 2, 9, {}, "fedavg")]))
    assert capsys.readouterr().err.endswith("fedavg: round 1 of 9, test accuracy 0.5 (now at 2)\n")


def test_an_interrupt_keeps_the_rounds_of_the_trial_in_flight(rounds, monkeypatch):
    def interrupt(reading):
        if reading.round:
            raise KeyboardInterrupt

    def slowly(self, replies, advance=Trajectory.advance):
        time.sleep(0.1)
        advance(self, replies)

    keys = SMALL | {"K": 200, "trials": 1, "strategies": SMALL["strategies"][0]}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trajectory, "advance", slowly)
        fedbatch.run(keys, out="out", callback=interrupt)
    assert 0 < len(rounds) < 200
    resumed = fedbatch.run(keys, out="out")
    assert len(rounds) <= 202
    assert_same_numbers(resumed, run(keys))


@pytest.mark.parametrize(
    ("method", "keys", "first", "trained"),
    [
        ({"kind": "scaffold", "output": "average"}, {"participation": 0.5}, 10, range(10, 20)),
        (
            {"kind": "fedadam", "schedule": "inverse"},
            {"objective": {"kind": "quadratic", "dim": 2}},
            10,
            range(10, 20),
        ),
        ({"kind": "fedavg"}, {}, 100, [*range(5), *range(100, 200)]),  # the curves lack round 4
        ({"kind": "fedavg", "schedule": "cosine"}, {}, 10, range(20)),
        ({"kind": "fedavg", "warmup": 0.2}, {}, 10, range(20)),
    ],
)
@pytest.mark.system
def test_more_rounds_go_on_from_the_last_where_that_gives_the_same_numbers(
    method, keys, first, trained, rounds
):
    keys = SMALL | keys | {"trials": 8, "strategies": method | {"step": 0.1}}
    run(keys, K=first, out="short")
    shutil.copytree("short/.cache", "long/.cache")
    rounds.clear()
    longer = run(keys, K=2 * first, out="long")
    assert rounds == list(trained)
    fresh = run(keys, K=2 * first)
    assert_same_numbers(longer, fresh)
    assert longer.summary["results"] == fresh.summary["results"]
