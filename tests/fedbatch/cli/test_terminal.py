"""What a run prints: the verdict, then a line for each strategy, within 80 columns."""

import re

import pytest
from own_tables import sites_table
from rich.cells import cell_len
from support import SMALL, command, summary_in, write_scenario

from fedbatch.base.numbers import short
from fedbatch.cli.main import app

LONG = [f"FedAvg 中文 with local momentum, a tuned step and beta = {beta}" for beta in (0.5, 0.9)]
WINES = {
    "M": 3, "H": 4, "K": 5, "trials": 8, "objective": "softmax", "data": {"name": "wine", "test": 0.25},
    "metrics": ["auc", "f1", "balanced_accuracy", "worst_client_accuracy"],
}  # fmt: skip


def printed(keys):
    done = command("run", write_scenario(keys), "--no-report", "--out", "out")
    assert max(map(cell_len, (done.stdout + done.stderr).splitlines())) <= 80
    verdict, table, *rest = done.stdout.split("\n\n")
    assert verdict.split() == " ".join(summary_in("out")["headline"]).split()
    assert "needs" not in done.stdout
    return table.splitlines(), " ".join(" ".join(rest).split())


def test_each_strategy_has_one_line_under_the_metrics_name():
    (heading, *lines), _ = printed(SMALL | {"trials": 100})
    assert re.split(r"\s\s+", heading) == ["strategy", "suboptimality", "worst in 20", "step"]
    for line, row in zip(lines, summary_in("out")["results"], strict=True):
        final = row["final"]["suboptimality"]
        figures = (
            short(final["mean"]),
            "±",
            short(final["stderr"], 2),
            short(final["tail"][0]["value"]),
        )
        assert line.split() == [row["label"], *figures, short(row["step"])]


def test_a_tail_appears_only_if_it_is_reached_or_asked_for():
    assert "worst" not in printed(SMALL)[0][0]


def test_a_tail_that_is_asked_for_and_out_of_reach_says_so():
    (heading, *lines), notes = printed(SMALL | {"delta": 1e-6, "noise": "uniform"})
    assert "worst in a million" in heading and all("≥" in line for line in lines)
    assert "rarer than these trials can measure" in notes


def test_the_first_column_is_the_statistic_that_ranks():
    (_, line, _), notes = printed(SMALL | {"noise": "pareto"})
    median = summary_in("out")["results"][0]["final"]["suboptimality"]["median"]
    assert line.split()[1] == short(median) and "the median of 40 trials" in notes


def test_long_labels_stay_apart_and_long_points_get_lines_of_their_own():
    methods = [{"kind": "fedavg", "step": 0.1, "label": label} for label in LONG]
    noises = [{"kind": "student", "nu": nu, "sigma": 0.123456} for nu in (3, 4)]
    (_, point, first, second, *_), _ = printed(
        SMALL | {"strategies": methods, "sweep": {"noise": noises}}
    )
    assert point.startswith("At noise = student nu 3") and "= 0.5" in first and "= 0.9" in second


def test_many_metrics_and_baselines_fit():
    (heading, *lines), notes = printed(WINES)
    assert heading.split()[:3] == ["strategy", "test", "loss"] and "test accuracy" in heading
    assert [line.split()[0] for line in lines] == ["batched_fl", "fedavg", "alone", "pooled"]
    assert "Of 3 clients" in notes


@pytest.mark.system
def test_the_first_command_fits_80_columns():
    done = command("run", "drift")
    assert max(map(len, (done.stdout + done.stderr).splitlines())) <= 80
    assert done.stdout.startswith("After 50 rounds, scaffold wins")


@pytest.mark.parametrize(
    "name", [each.name or each.callback.__name__ for each in app.registered_commands]
)
def test_help_has_no_stray_backslash_and_no_cut_summary(name):
    assert "\\" not in command(name, "--help").stdout
    assert not re.search(rf"^  {name} .*\.\.\.$", command("--help").stdout, re.MULTILINE)


def test_long_labels_that_differ_in_the_middle_stay_apart():
    label = "a very long label of the strategy number {} that is like the other one, really"
    methods = [{"kind": "fedavg", "step": n / 100, "label": label.format(n)} for n in (1, 2)]
    (_, first, second), _ = printed(SMALL | {"strategies": methods})
    assert "number 1" in first and "number 2" in second


def test_the_terminal_has_the_clients_gain_taken_together():
    keys = sites_table([40] * 3) | {"trials": 6, "strategies": "fedavg"}
    keys["data"]["test"] = 0.3
    assert "Taken together they" in " ".join(command("run", write_scenario(keys)).stdout.split())
