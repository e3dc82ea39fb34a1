"""What an exported table marks and adds: the best values, spreads, and rounds to a target."""

import math
import re
import statistics
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import ROOT, SMALL, command, run

import fedbatch

MEAN = "mean suboptimality"
WINES = {
    "M": 3, "H": 2, "K": 30, "trials": 9, "objective": "softmax", "baselines": [],
    "data": {"name": "wine", "test": 0.3},
    "strategies": [{"kind": "fedavg", "step": 0.05}, {"kind": "batched_fl", "step": 0.1}],
}  # fmt: skip


def cells(*flags, folders=("out",)):
    command("report", *folders, "--table", "md,csv", "--out", "paper", *flags)
    head, _, *body = Path("paper/table.md").read_text().split("\n\n")[0].splitlines()
    names, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in (head, *body))
    return [dict(zip(names, row, strict=True)) for row in rows]


def test_each_trials_curve_is_that_of_gradient_descent_in_closed_form():
    keys = {"M": 2, "H": 1, "K": 5, "trials": 3, "strategies": {"kind": "batched_fl", "step": 0.5}}
    run(keys, out="out", objective={"kind": "quadratic", "dim": 1, "mu": 1})
    found = fedbatch.load("out").trial_curves
    assert list(found["trial"]) == [0] * 6 + [1] * 6 + [2] * 6
    np.testing.assert_allclose(found["loss"], 0.5 * 0.25 ** found["round"])
    assert list(found["samples"]) == list(2 * found["round"])


def test_each_trials_curve_ends_at_its_own_final_value_in_each_instance():
    results = run(instances=3, trials=4, sweep={"K": [3, 70]})
    names = ["cell", "instance", "trial"]
    last = results.trial_curves.groupby(names)["suboptimality"].last()
    assert last.equals(results.trials.set_index(names)["suboptimality"])


def test_results_without_curves_say_why():
    with pytest.raises(fedbatch.InputError, match="`curve_points` is 0"):
        _ = run(curve_points=0).trial_curves
    with pytest.raises(fedbatch.InputError, match="earlier release"):
        _ = fedbatch.load(ROOT / "tests/stored/711b5d1/accuracy").trial_curves


def test_a_mean_has_the_trials_standard_deviation():
    trials = run(WINES, out="out").trials
    for row in cells("--std"):
        own = trials[trials["label"] == row["strategy"].replace("\\", "")]
        for column, metric in (("mean test loss", "test_loss"), ("test accuracy", "test_accuracy")):
            shown = list(map(float, row[column].strip("*").split(" ± ")))
            assert shown == pytest.approx(
                [own[metric].mean(), statistics.stdev(own[metric])], abs=6e-4
            )


def test_a_small_mean_and_its_deviation_share_a_power_of_ten():
    results = run(out="out", K=200, noise={"kind": "gaussian", "sigma": 1e-3})
    mean, deviation, power = re.search(r"\((.*) ± (.*)\)e(-\d+)", cells("--std")[0][MEAN]).groups()
    errors = results.trials.query("cell == 0")["suboptimality"] / 10.0 ** int(power)
    assert [float(mean), float(deviation)] == pytest.approx(
        [errors.mean(), errors.std()], abs=0.005
    )


@pytest.mark.parametrize("target", [0.9, 0.98])
def test_rounds_to_a_target_accuracy_are_each_trials_first_round_there(target):
    curves = run(WINES, out="out").trial_curves
    rows = cells("--metric", "accuracy", "--target", target)
    for cell, (row, line) in enumerate(
        zip(rows, pd.read_csv("paper/table.csv").itertuples(), strict=True)
    ):
        needed = sorted(
            min(own.loc[own["test_accuracy"] >= target, "round"], default=math.inf)
            for _, own in curves[curves["cell"] == cell].groupby("trial")
        )
        low, median, high = (f"{needed[place]:g}".replace("inf", "∞") for place in (2, 4, 6))
        shown = row[f"rounds to test accuracy {target}"].strip("*").replace("\\", "")
        assert shown == (f"{median} [{low}, {high}]" if low != "∞" else "∞")
        assert line.reached == pytest.approx(np.isfinite(needed).mean())
        assert line.rounds_to_target_mean == pytest.approx(np.mean(needed))


def test_a_target_in_percent_is_refused():
    run(WINES, out="out")
    flags = "--table", "md", "--metric", "accuracy", "--target", "90"
    assert "give 0.9 for 90%" in command("report", "out", *flags, status=2).stderr


def test_nothing_is_bold_where_a_rival_has_no_value():
    methods = [
        {"kind": "batched_fl", "step": 0.5, "server_clip": 9},
        {"kind": "fedavg", "step": 0.2},
    ]
    run(out="out", K=60, strategies=methods, delta=1e-6)
    clipped, exact = cells()
    assert clipped["worst in 1e6"] == "–" and "**" not in exact["worst in 1e6"]
    assert clipped[MEAN].startswith("**")


def test_a_strategy_with_more_rounds_is_not_bold_among_those_with_fewer():
    run(out="out", strategies=["batched_fl", "fedavg", {"kind": "minibatch", "sync_every": 1}])
    *equal, longer = cells()
    assert int(longer["rounds"]) > int(equal[0]["rounds"])
    assert sum("**" in row[MEAN] for row in equal) == 1 and "**" not in "".join(longer.values())


def test_each_run_of_a_comparison_has_its_own_best():
    for name, K in (("brief", 2), ("long", 60)):
        run(out=name, K=K)
    rows = cells(folders=("brief", "long"))
    for run_rows in (rows[:2], rows[2:]):
        best = min(run_rows, key=lambda row: float(row[MEAN].strip("*")))
        assert [row for row in run_rows if "**" in row[MEAN]] == [best]


@pytest.mark.parametrize("width", ["column", "page"])
def test_a_table_has_a_label_and_every_tuned_key(width):
    (row,) = run(out="out", strategies="fedavgm", tune={"budget": 100}).summary["results"]
    command("report", "out", "--table", "latex", "--width", width)
    text = Path("out/table.tex").read_text()
    assert text.count(r"\label{tab:") == 1 and len(row["tuned"]) == 3
    assert all(key.replace("_", r"\_") in text.replace(r"\hspace{0pt}", "") for key in row["tuned"])


def test_an_older_export_among_new_ones_is_named():
    run(SMALL, out="out")
    assert not command("report", "out", "--table", "md,csv").stderr
    done = command("report", "out", "--table", "md", "--strategy", "fedavg")
    assert (
        "earlier export" in done.stderr
        and "table.csv" in done.stderr
        and "table.md" not in done.stderr
    )
    assert not command("report", "out").stderr


def test_a_table_has_the_quantile_that_ranks():
    errors = run(out="out", tune={"statistic": 0.9}).trials.query("cell == 0")["suboptimality"]
    assert float(cells()[0]["90% quantile"].strip("*")) == pytest.approx(
        sorted(errors)[35], rel=5e-3
    )


def test_a_blow_up_is_counted_and_never_bold():
    run(
        out="out",
        strategies=[{"kind": "fedavg", "step": 1e30}, {"kind": "batched_fl", "step": 500}],
    )
    diverged, blown = cells()
    assert (diverged["diverged"], blown["blew up"]) == ("40", "40") and "**" not in blown[MEAN]


def test_in_a_race_against_the_clock_a_target_costs_seconds():
    keys = {k: v for k, v in SMALL.items() if k != "K"} | {
        "seconds": 60,
        "cost": {"round_seconds": 3},
    }
    curves = run(keys, out="out", noise="none").trial_curves.query("cell == 0 and trial == 0")
    first = curves.loc[curves["suboptimality"] <= 0.02, "round"].min()
    shown = cells("--target", 0.02)[0]["seconds to suboptimality 0.02"]
    assert first > 1 and float(shown.strip("*").split()[0]) == 3 * first


def test_a_comparisons_caption_has_each_runs_own_trials():
    run(out="one", trials=10)
    run(out="six", trials=7, instances=6)
    cells(folders=("one", "six"))
    assert "over 10 trials or 6 instances of 7 trials" in Path("paper/table.md").read_text()


def test_quartiles_share_the_power_of_ten_of_their_median():
    cost = {"round_seconds": 70_000}
    run(
        out="out",
        K=None,
        seconds=7_000_000,
        cost=cost,
        strategies=[{"kind": "batched_fl", "step": 0.1}],
    )
    ((_, text),) = (pair for pair in cells("--target", "0.05")[0].items() if "seconds" in pair[0])
    *found, power = re.fullmatch(r"\((.*) \[(.*), (.*)\]\)e(\d+)", text.replace("\\", "")).groups()
    stored = pd.read_csv("paper/table.csv").iloc[0]
    wanted = [stored[f"seconds_to_target{end}"] for end in ("", "_low", "_high")]
    assert [float(each) * 10 ** int(power) for each in found] == pytest.approx(wanted, rel=5e-3)


def test_a_timed_run_among_others_has_its_target_in_seconds_alone():
    run(out="rounds", K=30)
    run(out="timed", K=None, seconds=30, cost={"round_seconds": 1})
    rows = cells("--target", "0.1", folders=("rounds", "timed"))
    rounds, seconds = (
        [r[f"{unit} to suboptimality 0.1"] for r in rows] for unit in ("rounds", "seconds")
    )
    assert [text == "–" for text in rounds] == [text != "–" for text in seconds] == [0, 0, 1, 1]


def test_a_caption_explains_a_deviation_only_if_there_is_one():
    run(out="out")
    for column, explained in (("mean", True), ("median", False)):
        cells("--std", "--columns", column)
        assert ("± is" in Path("paper/table.md").read_text()) == explained


def test_another_metric_of_a_buffered_run_whose_first_points_have_no_update_yet():
    cost = {"round_seconds": 0.3, "sample_seconds": 0.02}
    methods = [{"kind": "fedbuff", "step": 0.1}]
    results = run(out="out", K=None, seconds=3, cost=cost, strategies=methods, speed="lognormal")
    assert (results.curves.query("metric == 'gradient_norm2'")["round"] == 0).sum() > 1
    cells("--metric", "gradient_norm2")
    wanted = results.summary["results"][0]["final"]["gradient_norm2"]["mean"]
    assert pd.read_csv("paper/table.csv")["mean"][0] == pytest.approx(wanted)


def test_a_run_that_lacks_the_figures_point_is_named():
    run(out="swept", sweep={"heterogeneity": [0.1, 0.2]})
    run(out="single")
    assert "leave out single" in command("report", "swept", "single", "--figures", "svg").stderr
    assert not command("report", "single", "--figures", "svg").stderr
