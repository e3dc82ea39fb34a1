"""Figures and tables for a paper."""

import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
from support import HOSTILE, command, need, run

import fedbatch

LONG = [
    "FedAvg with local momentum, tuned step, beta = 0.5",
    "FedAvg with local momentum, tuned step, beta = 0.9",
    "FedProx (Łi & Müller) with μ = 10⁻², η ≤ 1/Λ, ą 中文 Ж 🙂",
    "W" * 70,
]
GRID = {"sweep": {"heterogeneity": [0, 1], "K": [2, 4, 8]}}


def fedavgs(labels):
    return [{"kind": "fedavg", "label": label, "step": 3.0**-n} for n, label in enumerate(labels)]


def table(name="md"):
    return Path(f"out/table.{name}").read_text("utf-8")


def texts_of(kind):
    root = ElementTree.parse(f"out/figures/{kind}.svg").getroot()
    return [" ".join(text.itertext()) for text in root.iter("{http://www.w3.org/2000/svg}text")]


def test_labels_stay_text():
    run(out="out", strategies=fedavgs(HOSTILE))
    command(
        "report",
        "out",
        "--figures",
        "pdf,svg",
        "--figures",
        "png",
        "--table",
        "csv,md,latex",
        "--width",
        "page",
    )
    assert Path("out/figures/tail.pdf").read_bytes().startswith(b"%PDF")
    assert Path("out/figures/tail.png").read_bytes().startswith(b"\x89PNG")
    assert set(HOSTILE) <= set(texts_of("rounds"))
    for name in ("table.csv", "curves.csv"):
        assert set(pd.read_csv(f"out/{name}")["label"]) == {HOSTILE[0], "'=1+1", HOSTILE[2]}
    assert set(fedbatch.load("out").curves["label"]) == set(HOSTILE)
    assert "&lt;/script&gt;&lt;b&gt;" in table()
    assert r"\& \{\{ 7{*}7 \}\} \textbackslash{} 100\%\_" in table("tex")


ODD = {
    "strategies": fedavgs([*HOSTILE, *LONG]),
    "K": 200,
    "objective": {"kind": "quadratic", "L": 9},
}
MANY = {"sweep": {"noise": ["uniform", {"kind": "pareto", "nu": 2.5}], "seed": list(range(14))}}


@pytest.mark.system
@pytest.mark.parametrize(
    ("keys", "width"),
    [
        ({"delta": [0.05, 0.01, 1e-9]}, ()),
        (ODD, ()),
        (ODD, ("--width", "column", "--columns", "step,mean,median,bytes")),
        (MANY, ("--width", "column")),
    ],
)
def test_the_table_compiles_with_no_overfull_box(keys, width):
    need(
        shutil.which("pdflatex") and shutil.which("pdftotext"),
        "pdflatex or pdftotext is not on PATH",
    )
    rows = run(**keys, out="out", curve_points=0).summary["results"]
    command("report", "out", "--table", "latex", *width)
    paper = r"\documentclass[twocolumn]{article}\begin{document}Text.\input{out/table}End.\end{document}"
    Path("paper.tex").write_text(paper)
    for name in ("paper.tex", "out/table.tex")[: 1 if width else 2]:
        done = subprocess.run(
            ["pdflatex", "-halt-on-error", name], capture_output=True, stdin=subprocess.DEVNULL
        )
        log = done.stdout.decode(errors="replace")
        assert done.returncode == 0 and "Overfull" not in log and "too large" not in log, log
    printed = subprocess.check_output(["pdftotext", "paper.pdf", "-"], text=True)
    assert "Final suboptimality" in printed and "End." in printed and "needs" not in printed
    assert len(re.findall(r"batched.fl", printed)) >= sum(
        row["label"] == "batched_fl" for row in rows
    )


def test_a_column_has_one_notation_and_its_best_in_bold():
    results = run(
        out="out",
        K=40,
        strategies=fedavgs("abc"),
        noise={"kind": "gaussian", "sigma": 1e-3},
        heterogeneity=0,
    )
    command("report", "out", "--table", "md", "--columns", "Mean,tail_0.01,step")
    head, _, *body = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in table().splitlines()[:5]
    )
    assert head == ["strategy", "mean suboptimality", "99% quantile", "step"]
    assert [row[3] for row in body] == ["1.000", "0.333", "0.111"]
    assert all(re.fullmatch(r"(\*\*)?\d\.\d\de-\d+(\*\*)?", row[1]) for row in body)
    assert [float(row[1].strip("*")) for row in body] == pytest.approx(
        list(results.table["mean"]), rel=5e-3
    )
    assert [row[1].startswith("**") for row in body] == list(
        results.table["mean"] == results.table["mean"].min()
    )
    assert all(row[2].endswith(r"\*") for row in body) and "are exact" in table()


def test_the_best_accuracy_is_the_highest():
    keys = {
        "objective": "softmax",
        "data": {"name": "wine", "standardize": True, "test": 0.3},
        "noise": "none",
    }
    strategies = [
        {"kind": "fedavg", "step": step, "label": label}
        for label, step in (("idle", 1e-9), ("busy", 0.1))
    ]
    run(**keys, out="out", x0=[0.3, -0.2, 0.1] * 14, strategies=strategies)
    command("report", "out", "--table", "md", "--metric", "test accuracy", "--columns", "mean")
    assert (
        re.search(r"idle \| 0.*\n\| busy \| \*\*0\.", table()) and "Final test accuracy" in table()
    )


@pytest.mark.parametrize(("width", "points"), [("column", 228), ("page", 467)])
def test_figures_have_a_papers_width_readable_text_and_whole_legends(width, points):
    run(out="out", strategies=fedavgs([*LONG[:2], "constructor"]))
    command("report", "out", "--figures", "svg", "--width", width)
    for path in Path("out/figures").iterdir():
        root, drawn = ElementTree.parse(path).getroot(), path.read_text("utf-8")
        assert root.get("width") == f"{points}pt" and root.get("viewBox").split()[2] == str(
            points
        ), path
        assert (
            min(map(float, re.findall(r'font-size="([\d.]+)px"', drawn))) >= 8 and "…" not in drawn
        )
    assert {*LONG[:2], "constructor"} <= {text.strip() for text in texts_of("rounds")}


def test_the_strategies_the_metric_and_the_slice_can_be_chosen():
    results = run(out="out", **GRID)
    choices = "--strategy", "fedavg", "--slice", "heterogeneity=1.0", "--metric", "gradient_norm2"
    command("report", "out", "--table", "csv", "--figures", "svg", *choices)
    wanted = [r["final"]["gradient_norm2"]["mean"] for r in results.summary["results"][7::2]]
    assert list(pd.read_csv("out/table.csv")["mean"]) == pytest.approx(wanted)
    assert {"fedavg", "final gradient norm2", "heterogeneity = 1"} <= set(texts_of("sweep_K"))
    assert (
        "batched_fl" not in texts_of("rounds")
        and "#D55E00" in Path("out/figures/rounds.svg").read_text()
    )
    assert not Path("out/figures/winners.svg").exists() and "batched_fl" in Path(
        "out/report.html"
    ).read_text("utf-8")


def test_the_point_applies_everywhere():
    run(out="out", **GRID)
    command("report", "out", "--table", "csv,md", "--figures", "svg", "--point", 4)
    assert pd.read_csv("out/table.csv")[["heterogeneity", "K"]].to_numpy().tolist() == [[1, 4]] * 2
    assert "at heterogeneity = 1, K = 4" in table() and "heterogeneity = 1, K = 4" in texts_of(
        "tail"
    )
    assert "K = 4" in texts_of("sweep") and "heterogeneity = 1" in texts_of("sweep_K")
    assert '"point": 4' in Path("out/report.html").read_text("utf-8")


@pytest.fixture(scope="module")
def stored_grid(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grid") / "out"
    run(out=folder, trials=3, curve_points=0, **GRID)
    return folder


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--point 6", "They go from 0 to 5"),
        ("--table csv --point 0 --slice K=4", "which the other choices leave out"),
        ("--table csv --slice K=3", "K has the values 2; 4; 8"),
        ("--table csv --slice M=3", "for a swept key"),
        ("--table csv --strategy fedavh", "Did you mean fedavg?"),
        ("--table csv --metric los", "Did you mean loss?"),
        ("--table tex --columns men", "Did you mean mean?"),
        ("--table tex --width wide", "column"),
        ("--table tex --width column --columns step,mean,stderr,median,bytes,bias", "--width page"),
        ("--figures pfd", "Did you mean pdf?"),
        ("--figures pdf --columns mean", "needs --table"),
        ("--metric loss", "needs --figures or --table"),
    ],
)
def test_a_choice_that_cannot_apply_is_refused(flags, message, stored_grid):
    shutil.copytree(stored_grid, "out")
    assert message in command("report", "out", *flags.split(), status=2).stderr
    assert not list(Path("out").glob("table.*"))


def test_only_a_results_folder_has_a_report():
    assert "not a results folder" in command("report", "nowhere", status=2).stderr


def test_a_comparison_names_each_rows_metric_and_knows_which_way_is_better():
    keys = {
        "objective": {"kind": "softmax", "l2": 0.1},
        "data": {"name": "wine", "standardize": True, "test": 0.3},
        "noise": "none",
    }
    run(
        out="plain",
        objective="robust",
        data={"name": "diabetes"},
        strategies={"kind": "fedavg", "step": 1e-3},
    )
    scores = run(**keys, out="out", metrics="f1", K=1, strategies=fedavgs("abcd")).table["test_f1"]
    command(
        "report",
        "plain",
        "out",
        "--out",
        "out/both.html",
        "--table",
        "md",
        "--columns",
        "metric,test_f1",
    )
    assert scores.min() < scores.max() and set(re.findall(r"\*\*(.*)\*\*", table())) == {
        f"{scores.max():.3f}"
    }
    assert ">measured as</th>" in Path("out/both.html").read_text("utf-8")


def test_a_csvs_quantile_comes_with_its_exact_value():
    run(out="out", delta=1e-9)
    command("report", "out", "--table", "csv", "--columns", "tail_1e-9")
    assert list(pd.read_csv("out/table.csv").dropna(axis=1)) == ["label", "tail_1e-09_exact"]


def test_a_figure_has_neither_the_pages_frame_nor_its_hover_targets():
    run(**GRID, out="out")
    command("report", "out", "--figures", "svg")
    assert "Who wins" not in texts_of("winners") and "batched_fl" in texts_of("rounds")
    assert 'stroke-width="2.5"' not in Path("out/figures/winners.svg").read_text()
    assert not any(' opacity="0"' in path.read_text() for path in Path("out/figures").iterdir())
