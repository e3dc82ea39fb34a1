from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from support import SMALL, command, run

import fedbatch

HOSTILE = ["</script><b>bold</b>", "=1+1", 'it\'s "quoted" & {{ 7*7 }} \\ 100%_']


def test_the_report_draws_offline_and_labels_stay_text(open_report):
    steps = zip(HOSTILE, (0.2, 0.1, 1e6), strict=True)
    strategies = [{"kind": "fedavg", "label": label, "step": step} for label, step in steps]
    run(SMALL, out="out", K=40, strategies=strategies, description=HOSTILE[0])
    page = open_report("out/report.html")
    assert page.locator("b").count() == 0
    assert page.locator("#results td.text").all_inner_texts() == HOSTILE
    assert "diverged in 40 of 40 trials" in page.inner_text("#verdict")
    for kind in ("rounds", "samples"):
        chart = page.locator(f"#chart-{kind}")
        assert (
            chart.locator("g.mark-line path").count()
            == chart.locator("g.mark-area path").count()
            == 3
        )
        assert chart.locator("g.role-legend-label text").first.text_content() == HOSTILE[0]


SWEEP = SMALL | {
    "objective": {"kind": "quadratic", "dim": 2},
    "strategies": [
        {"kind": "batched_fl", "label": HOSTILE[0]},
        {"kind": "fedavg", "label": HOSTILE[1]},
    ],
    "cost": {"round_seconds": 1},
    "sweep": {"heterogeneity": [0, 1], f"strategies.{HOSTILE[1]}.momentum": [0.1, 0.5]},
}
EVERY_CHART = {
    "winners",
    "sweep",
    "paths",
    "rounds",
    "samples",
    "bytes",
    "time",
    "tail",
    "bias",
    "tuning",
    "clients",
}


def lines_in(chart):
    return chart.locator("g.mark-line path")


def test_every_chart_is_drawn_and_responds(open_report):
    run(SWEEP, out="out")
    page = open_report("out/report.html")
    charts = {
        chart.get_attribute("id").removeprefix("chart-"): chart
        for chart in page.locator(".chart").all()
    }
    assert charts.keys() > EVERY_CHART and page.locator("b").count() == 0
    for kind, chart in charts.items():
        assert chart.locator("g.role-mark path").count() > 1, kind

    rounds = charts["rounds"]
    for opacities in (["1", "0"], ["1", "1"]):
        rounds.locator("g.role-legend-label text").nth(1).click(force=True)
        page.wait_for_timeout(300)
        assert [line.get_attribute("opacity") for line in lines_in(rounds).all()] == opacities

    rounds.locator("g.mark-symbol.role-mark path").nth(3).hover(force=True)
    assert HOSTILE[0] in page.inner_text("#vg-tooltip-element") and page.locator("b").count() == 0

    before = lines_in(rounds).last.get_attribute("d")
    page.select_option("#chooser select", "3")
    rounds.get_by_text("heterogeneity = 1").first.wait_for(state="attached")
    page.wait_for_timeout(300)
    assert lines_in(rounds).last.get_attribute("d") != before

    page.locator("#results th", has_text="mean").click()
    means = [
        float(cell.get_attribute("data-value"))
        for cell in page.locator("#results td:nth-child(8)").all()
    ]
    assert len(set(means)) > 2 and means == sorted(means)


def test_zeros_infinities_and_many_strategies_are_drawn(open_report):
    line = {"M": 1, "H": 1, "K": 400, "objective": {"kind": "quadratic", "dim": 1, "mu": 1, "L": 1}}
    run(
        line,
        out="out",
        strategies=[{"kind": "batched_fl", "step": step} for step in (1, 99, *np.arange(1, 8) / 9)],
    )
    chart = open_report("out/report.html").locator("#chart-rounds")
    looks = {
        (line.get_attribute("stroke"), line.get_attribute("stroke-dasharray"))
        for line in lines_in(chart).all()
    }
    shapes = {
        mark.get_attribute("d") for mark in chart.locator("g.mark-symbol.role-mark path").all()
    }
    assert len(looks) == 9 and len(shapes) == 3  # a circle and both triangles


def test_several_runs_are_compared_in_one_report(open_report):
    run(out="short")
    run(out="long", K=12)
    command("report", "short", "long")
    page = open_report("comparison/report.html")
    assert "runs differ in K" in page.inner_text(
        "#verdict"
    ) and "budgets differ" in page.inner_text("#verdict")
    assert page.locator("#settings td").all_inner_texts() == ["K", "6", "12"]
    strokes = [
        line.get_attribute("stroke") for line in lines_in(page.locator("#chart-rounds")).all()
    ]
    assert len(strokes) == 4 and len(set(strokes)) == 2


def test_a_comparison_captions_its_curves_with_each_runs_trials():
    run(out="few", trials=7)
    run(out="many", trials=30)
    command("report", "few", "many")
    assert "The median of 7 or 30 trials" in Path("comparison/report.html").read_text("utf-8")


def test_exports_keep_labels_as_text():
    run(
        SWEEP,
        out="out",
        strategies=[{"kind": "fedavg", "label": label} for label in HOSTILE],
        sweep=None,
    )
    command("report", "out", "--figures", "pdf,svg", "--figures", "png", "--table", "csv,md,latex")
    assert Path("out/figures/tail.pdf").read_bytes().startswith(b"%PDF")
    assert Path("out/figures/tail.png").read_bytes().startswith(b"\x89PNG")
    assert set(HOSTILE) <= set(ElementTree.parse("out/figures/rounds.svg").getroot().itertext())
    for name in ("table.csv", "curves.csv"):
        assert set(pd.read_csv(f"out/{name}")["label"]) == {HOSTILE[0], "'=1+1", HOSTILE[2]}
    assert set(fedbatch.load("out").curves["label"]) == set(HOSTILE)
    assert "&lt;/script&gt;&lt;b&gt;" in Path("out/table.md").read_text()
    assert r"\& \{\{ 7{*}7 \}\} \textbackslash{} 100\%\_" in Path("out/table.tex").read_text()
    assert "Did you mean pdf?" in command("report", "out", "--figures", "pfd", status=2).stderr
    assert "not a results folder" in command("report", "nowhere", status=2).stderr


def test_results_display_in_a_notebook_and_plot_any_chart():
    results = run(SWEEP)
    assert "&lt;b&gt;bold" in results._repr_html_() and "<b>" not in results._repr_html_()
    for kind in EVERY_CHART:
        assert "$schema" in results.plot(kind, point=1).to_dict()  # which validates it
    with pytest.raises(fedbatch.InputError, match="Did you mean tail?"):
        results.plot("tails")
