"""The page, as a reader uses it in a browser."""

import html
import pkgutil
import re
import shutil
import subprocess
from pathlib import Path

import altair as alt
import numpy as np
import pytest
from own_tables import BASE, sites_table, table
from support import HOSTILE, ROOT, SMALL, assert_same_numbers, command, need, run

import fedbatch
from fedbatch.report import charts, vega_lite
from fedbatch.report.claim_chart import claim_chart
from fedbatch.report.figures import figures
from fedbatch.report.merging import merge
from fedbatch.report.points import Points
from fedbatch.report.style import looks
from fedbatch.results.findings import ClaimFigure

SWEEP = SMALL | {
    "objective": {"kind": "quadratic", "dim": 2},
    "strategies": [
        {"kind": "batched_fl", "label": HOSTILE[0]},
        {"kind": "fedavg", "label": HOSTILE[1]},
    ],
    "cost": {"round_seconds": 1},
    "sweep": {"heterogeneity": [0, 1], f"strategies.{HOSTILE[1]}.momentum": [0.1, 0.5]},
}
WINES = {
    "M": 3, "H": 4, "K": 5, "trials": 8, "objective": {"kind": "softmax", "l2": 0.01},
    "data": {"name": "wine", "standardize": True, "test": 0.25, "split": "dirichlet"},
    "strategies": [{"kind": "batched_fl", "step": 0.05}, {"kind": "fedavg", "step": 0.2}],
    "sweep": {"K": [1, 9]},
}  # fmt: skip
EVERY_CHART = {
    "winners",
    "sweep",
    "paths",
    "tail",
    "bias",
    "bounds",
    "tuning",
    "clients",
    "curvatures",
}


def lines_in(page, kind):
    return page.locator(f"#chart-{kind} g.mark-line path")


def legend_of(page, kind):
    return page.locator(f"#chart-{kind} ~ .legend button")


def drawing_of(page, kind):
    page.wait_for_selector("body.drawn")
    return [
        mark.get_attribute("d") + str(mark.get_attribute("transform"))
        for mark in page.locator(f"#chart-{kind} g.role-mark path").all()
    ]


def test_the_report_draws_offline_and_labels_stay_text(open_report):
    labels = [*HOSTILE, "constructor", "__proto__"]
    steps = zip(labels, (0.2, 0.1, 1e6, 0.05, 0.02), strict=True)
    strategies = [{"kind": "fedavg", "label": label, "step": step} for label, step in steps]
    run(SMALL, out="out", K=40, strategies=strategies, description=HOSTILE[0])
    page = open_report("out/report.html")
    assert page.locator("b").count() == 0
    assert page.locator("#results td.text").all_inner_texts() == labels
    assert "diverged in 40 of 40 trials" in page.inner_text("#verdict")
    assert (
        lines_in(page, "curves").count()
        == page.locator("#chart-curves g.mark-area path").count()
        == 5
    )
    assert legend_of(page, "curves").all_inner_texts() == labels
    assert legend_of(page, "bias").count() == 4  # the diverged one is not drawn there


def test_every_chart_is_drawn_with_plain_tooltips_and_fits_a_phone(open_report):
    run(SWEEP, out="out")
    page = open_report("out/report.html")
    page.select_option("#chooser select", "3")
    kinds = [
        chart.get_attribute("id").removeprefix("chart-") for chart in page.locator(".chart").all()
    ]
    assert set(kinds) > EVERY_CHART and page.locator("b").count() == 0
    assert all(len(drawing_of(page, kind)) > 1 for kind in kinds)
    assert (
        page.locator("#chart-winners").bounding_box()["y"]
        < page.locator("#results").bounding_box()["y"]
    )

    page.locator("#chart-curves g.mark-symbol.role-mark path").nth(3).hover(force=True)
    assert HOSTILE[0] in page.inner_text("#vg-tooltip-element") and page.locator("b").count() == 0
    tooltips = re.findall(r'"tooltip":(\[.*?\])', page.evaluate("JSON.stringify(content.charts)"))
    assert len(tooltips) > 10 and all(
        each.count('"field"') == each.count('"title"') for each in tooltips
    )

    page.locator("#results th", has_text="suboptimality").click()
    means = [
        float(cell.get_attribute("data-value"))
        for cell in page.locator("#results td:nth-child(4)").all()
    ]
    assert len(set(means)) > 2 and means == sorted(means)

    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function(
        "[...document.querySelectorAll('.chart svg')].every(s => s.getAttribute('width') <= 360)"
    )
    page.click("#results .columns")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator("#results.wide").count() == 1

    def lightness(selector, style):
        colour = page.locator(selector).first.evaluate(
            f"element => getComputedStyle(element).{style}"
        )
        return int(re.search(r"\d+", colour)[0])

    assert lightness("body", "backgroundColor") > 200 > lightness(".role-axis text", "fill")
    page.emulate_media(color_scheme="dark")
    assert lightness("body", "backgroundColor") < 100 < lightness(".role-axis text", "fill")


def test_the_metric_the_legend_the_picker_and_back(open_report):
    run(WINES, out="out")
    Path("elsewhere.html").write_text("<p>Elsewhere</p>")
    page = open_report("out/report.html")
    kinds = "curves", "by_client", "tail"
    first = drawing_of(page, "curves")
    for menu, value, title in (
        ("metric", "test_accuracy", "test accuracy"),
        ("axis", "bytes", "bytes, all"),
    ):
        page.select_option(f"[name='curves.{menu}']", value)
        assert drawing_of(page, "curves") != first and title in page.inner_text("#chart-curves")

    before = [drawing_of(page, kind) for kind in kinds]
    page.select_option("#chooser select", "1")
    assert all(drawing_of(page, kind) != old for kind, old in zip(kinds, before, strict=True))
    assert len(drawing_of(page, "by_client")) == 4 * 3

    legend_of(page, "tail").nth(1).click()
    chosen = [drawing_of(page, kind) for kind in kinds]
    assert lines_in(page, "curves").count() == 3 and len(drawing_of(page, "by_client")) == 9
    for kind in (*kinds, "sweep"):
        assert [entry.get_attribute("aria-pressed") for entry in legend_of(page, kind).all()] == [
            "true",
            "false",
            "true",
            "true",
        ]

    page.goto(Path("elsewhere.html").absolute().as_uri())
    page.go_back()
    assert [drawing_of(page, kind) for kind in kinds] == chosen
    assert page.input_value("#chooser select") == "1" and "K = 9" in page.inner_text(
        "figure:has(#chart-tail)"
    )
    assert page.input_value("[name='curves.metric']") == "test_accuracy"
    legend_of(page, "curves").nth(1).click()
    assert len(drawing_of(page, "by_client")) == 4 * 3


def test_a_print_holds_every_row_and_column(open_report):
    need(shutil.which("pdftotext"), "pdftotext is not on PATH")
    labels = [f"method{number:02}x" for number in range(4)]
    strategies = [
        {"kind": "fedavg", "label": label, "step": 0.01 * (n + 1)} for n, label in enumerate(labels)
    ]
    keys = {"delta": [0.3, 0.2, 0.1, 0.05, 0.01, 1e-9], "sweep": {"seed": list(range(7001, 7013))}}
    run(out="out", strategies=strategies, curve_points=0, **keys)
    page = open_report("out/report.html")
    assert "These are 30 of 48 rows" in page.inner_text("#results")
    assert page.locator("#results tbody tr:visible").count() == 30
    page.pdf(path="out.pdf")
    printed = subprocess.check_output(["pdftotext", "-layout", "out.pdf", "-"], text=True)
    table = printed[printed.index("Results") : printed.index("The final suboptimality:")]
    ends_with_the_download = r"^\s*(70\d\d)\s+(method\d\dx) .* 960 B +960 B$"
    rows = re.findall(ends_with_the_download, table, re.MULTILINE)
    assert rows == [(str(seed), label) for seed in range(7001, 7013) for label in labels]
    page.locator("#results .more", has_text="Show all").click()
    assert page.locator("#results tbody tr:visible").count() == 48


def test_a_table_that_stops_says_so(monkeypatch):
    monkeypatch.setattr("fedbatch.report.listing.MAX_ROWS", 3)
    run(out="out", sweep={"K": [1, 2]})
    assert "This table stops after 3 rows" in Path("out/report.html").read_text("utf-8")


def scales_of(spec):
    if isinstance(spec, dict):
        yield from [spec["scale"]] if spec.get("field") in ("value", "score", "median") else []
        spec = list(spec.values())
    for item in spec if isinstance(spec, list) else ():
        yield from scales_of(item)


@pytest.mark.parametrize("x0", [1, 0])
@pytest.mark.parametrize("kind", ["sweep", "tail", "bias", "rounds", "bounds"])
def test_axes_survive_a_finite_blow_up(kind, x0):
    strategies = [*SMALL["strategies"], {"kind": "batched_fl", "step": 10, "label": "huge"}]
    results = run(strategies=strategies, x0=x0, sweep={"K": [20, 50]})
    assert 1e30 < results.table["mean"][2] < results.table["mean"][5] < np.inf
    spec = results.plot(kind).to_dict()
    assert max(scale["domain"][1] for scale in scales_of(spec)) < 1e5
    (rows,) = spec["datasets"].values()
    blown = {row["shape"] for row in rows if float(row["figure"]) > 1e9}
    sound = {row["shape"] for row in rows if row["label"] != "huge" and float(row["figure"]) > 0}
    assert blown in ({"triangle-up"}, {"triangle-right"}) and sound <= {"circle", "square"}


def test_a_point_with_nothing_to_draw_says_so(open_report):
    run(
        out="out",
        K=200,
        strategies={"kind": "fedavg", "step": 0.2},
        sweep={"objective.L": [1, 1000]},
    )
    page = open_report("out/report.html")
    page.select_option("#chooser select", "1")
    assert not drawing_of(page, "bias") and "nothing for this chart" in page.inner_text(
        "#chart-bias"
    )


def test_zeros_infinities_and_many_strategies_are_drawn(open_report):
    line = {"M": 1, "H": 1, "K": 400, "objective": {"kind": "quadratic", "dim": 1, "mu": 1, "L": 1}}
    run(
        line,
        out="out",
        strategies=[{"kind": "batched_fl", "step": step} for step in (1, 99, *np.arange(1, 8) / 9)],
    )
    page = open_report("out/report.html")
    chart = page.locator("#chart-curves")
    looks = {
        (line.get_attribute("stroke"), line.get_attribute("stroke-dasharray"))
        for line in lines_in(page, "curves").all()
    }
    shapes = {
        mark.get_attribute("d") for mark in chart.locator("g.mark-symbol.role-mark path").all()
    }
    assert len(looks) == 9 and len(shapes) == 3  # a circle and both triangles


def test_several_runs_are_compared_in_one_report(open_report):
    run(out="short")
    run(out="long", K=12, heterogeneity=0.1)
    command("report", "short", "long")
    page = open_report("comparison/report.html")
    assert "runs differ in K" in page.inner_text(
        "#verdict"
    ) and "budgets differ" in page.inner_text("#verdict")
    assert page.locator("#settings td").all_inner_texts() == [
        "K",
        "6",
        "12",
        "heterogeneity",
        "0.8",
        "0.1",
    ]

    def styles(paths):
        pairs = (
            (p.get_attribute("stroke"), p.get_attribute("stroke-dasharray")) for p in paths.all()
        )
        return {(colour, *re.findall(r"[\d.]+", dash or "")) for colour, dash in pairs}

    swatches = styles(page.locator("#results .swatch path"))
    assert len(swatches) == 4 and swatches == styles(lines_in(page, "curves"))
    assert drawing_of(page, "clients") != drawing_of(page, "clients_2") != []


def test_a_strategy_that_only_one_run_has_takes_one_line_of_the_settings():
    run(out="one", strategies=[{"kind": "fedavg", "step": 0.1}])
    run(out="two", strategies=[{"kind": kind, "step": 0.1} for kind in ("fedavg", "scaffold")])
    command("report", "one", "two")
    page = Path("comparison/report.html").read_text("utf-8")
    assert re.findall(r">(strategies\.[\w.]+)", page) == ["strategies.scaffold.kind"]


def test_a_comparison_captions_its_curves_with_each_runs_trials():
    run(out="few", trials=7)
    run(out="many", trials=30)
    command("report", "few", "many")
    assert "The median of 7 or 30 trials" in Path("comparison/report.html").read_text("utf-8")


def test_results_display_in_a_notebook_and_plot_any_chart():
    results = run(SWEEP)
    assert "&lt;b&gt;bold" in results._repr_html_() and "<b>" not in results._repr_html_()
    for kind in {*EVERY_CHART, "rounds", "samples", "bytes", "time"}:
        assert "$schema" in results.plot(kind, point=1).to_dict()  # which validates it
    with pytest.raises(fedbatch.InputError, match="Did you mean tail?"):
        results.plot("tails")


@pytest.mark.system
def test_every_modules_charts_follow_the_schema_of_vega_lite():
    sites = sites_table([30] * 3) | {"strategies": {"kind": "fedavg", "step": 0.05}}
    sites["data"]["test"] = 0.5
    timed = SMALL | {"speed": [1, 1, 0.5, 0.1], "seconds": 20, "K": None}
    timed["cost"] = {"round_seconds": 1, "sample_seconds": 0.1}
    twins = fedbatch.run("stability", set={"K": 4, "trials": 8, "curve_trials": 8})
    results = [twins, run(SWEEP), run(sites, tune={"trials": 2}), run(timed)]
    shown = [figure for each in results for figure in figures(Points(each._data.with_baselines()))]
    modules = {getattr(f.draw, "func", f.draw).__module__.rpartition(".")[2] for f in shown}
    assert modules == {module.name for module in pkgutil.iter_modules(charts.__path__)}
    drawings = [figure.draw() for figure in {figure.kind: figure for figure in shown}.values()]
    for x in (1, "a name"):
        drawings.append(claim_chart(ClaimFigure(x="x", y="y", lines={"a": [(x, 2.0)]})))
    for drawing in drawings:
        for axis in [drawing.x_axis(kind) for kind in drawing.x_axes] or [{}]:
            alt.Root.validate(
                vega_lite.top_level(drawing.chart) | axis | {"data": {"name": "rows"}}
            )


def test_charts_name_the_version_of_vega_lite_that_draws_them():
    script = Path(vega_lite.__file__).with_name("vendor") / "vega-lite.min.js"
    assert f'"{vega_lite.VERSION}"' in script.read_text("utf-8")


def test_any_metric_can_be_plotted():
    results = run(WINES, sweep=None)
    (rows,) = results.plot("rounds", metric="test_accuracy").to_dict()["datasets"].values()
    assert rows[-1]["median"] == pytest.approx(
        results.summary["results"][1]["final"]["test_accuracy"]["median"], rel=1e-5
    )
    (tail,) = results.plot("tail", metric="test_accuracy").to_dict()["datasets"].values()
    worst = min((row for row in tail if row["label"] == "batched_fl"), key=lambda row: row["share"])
    assert worst["value"] == pytest.approx(
        results.trials.query("cell == 0")["test_accuracy"].min(), rel=1e-5
    )


def test_the_verdict_says_why():
    summary = run(K=60, noise={"kind": "gaussian", "sigma": 0.01}).summary
    parts = summary["results"][1]["error"]
    share = parts["bias"] / (parts["bias"] + parts["variance"])
    assert share > 0.9 and f"bias in the error is {share:.0%} for fedavg" in " ".join(
        summary["verdict"]
    )
    swept = run(K=60, noise={"kind": "gaussian", "sigma": 0.01}, sweep={"seed": [0, 1]}).summary
    assert re.search(r"loses, is [\d% to]+ for fedavg", " ".join(swept["verdict"]))


def test_the_page_leads_with_each_clients_gain_which_reads_at_139_clients(open_report):
    keys = sites_table([30] * 139, dim=12) | {"tune": {"trials": 2}, "sweep": {"K": [6, 12]}}
    keys["data"]["test"] = 0.5
    results = run(keys, strategies={"kind": "fedavg", "step": 0.05}, curve_points=2, out="out")
    page = open_report("out/report.html")
    first = drawing_of(page, "gains")
    assert results.summary["gains"][0]["text"][0] in page.inner_text("body")
    tops = [page.locator(part).first.bounding_box()["y"] for part in ("#chart-gains", "#results")]
    assert tops[0] < tops[1]
    assert len(first) == 2 * 139  # a point and a dash each
    assert page.locator("#chart-gains .role-axis-label text").count() < 15
    assert page.locator("#chart-gains").bounding_box()["height"] < 450
    page.select_option("#chooser select", "1")
    assert drawing_of(page, "gains") != first


def test_the_results_open_with_few_columns_and_keep_their_names_in_view_on_a_phone(open_report):
    run(WINES, out="out")
    page = open_report("out/report.html")
    headings = page.locator("#results th:visible")
    assert headings.all_inner_texts() == ["K", "strategy", "test loss", "test accuracy", "step"]
    page.click("#results .columns")
    assert {"upload", "download", "median"} < set(headings.all_inner_texts())
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_selector("#results.wide")
    page.eval_on_selector("#results .scroll", "box => box.scrollLeft = 9999")
    name, last = (page.locator(f"#results td{each}").first for each in (".name", ":last-child"))
    assert 0 <= name.bounding_box()["x"] < 20 and name.bounding_box()["width"] < 170
    assert last.bounding_box()["x"] + last.bounding_box()["width"] <= 390
    assert name.evaluate("cell => getComputedStyle(cell, '::after').content") == '"K = 1"'
    assert "`" not in page.inner_text("#verdict") and page.locator("#verdict code").count()


def test_a_method_has_one_colour_and_a_run_one_dash():
    for name, order in (("one", 1), ("two", -1)):
        run(out=name, strategies=SMALL["strategies"][::order])
    found = looks(merge({name: fedbatch.load(name)._data for name in ("one", "two")}))
    (a, b), (c, d) = (
        [found[f"{kind} · {n}"] for n in ("one", "two")] for kind in ("batched_fl", "fedavg")
    )
    assert a.colour == b.colour != c.colour == d.colour and a.dash == c.dash != b.dash == d.dash


@pytest.mark.system
@pytest.mark.parametrize("out", ["results/wines", "far/down/below/wines", "data/here"])
def test_the_recipe_reruns_the_tutorials_table(out):
    blocks = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    exec(next(block for block in blocks if "load_wine" in block))
    Path("data").mkdir()
    Path("wines.csv").rename("data/wines.csv")
    scenario = next(block for block in blocks if block.startswith("# wines.yaml"))
    Path("wines.yaml").write_text(scenario.replace("path: ", "path: data/"))
    command("run", "wines.yaml", "--out", out, "--set", "trials=4", "--set", "sweep.K=[2]")
    section = Path(out, "report.html").read_text().partition('id="reproduce"')[2]
    name, held, line = map(html.unescape, re.findall(r"<code>(.*?)</code>", section)[:3])
    (folder,) = (each for each in (Path(), Path("data")) if (each / held).exists())
    (folder / name).write_text(html.unescape(re.search(r"<pre>(.*?)</pre>", section, re.DOTALL)[1]))
    command(*line.split()[1:], cwd=folder)
    assert_same_numbers(fedbatch.load(out), fedbatch.load(folder / "results/again"))


def test_a_key_in_a_sentence_is_set_as_code_and_a_label_stays_text():
    run(out="out", strategies=[{"kind": "fedavg", "label": "<b>mine</b>"}])
    page = Path("out/report.html").read_text()
    assert "another method to <code>strategies</code>" in page
    assert "&lt;b&gt;mine&lt;/b&gt; reaches" in page and "&lt;code&gt;" not in page


def test_backticks_in_column_names_stay_text():
    rows = (f"{n % 7},{n % 5},{n % 3 > 0}" for n in range(60))
    Path("rows.csv").write_text("\n".join(["a,patient`s id,doctor`s verdict", *rows]))
    run(out="out", objective="logistic", data={"path": "rows.csv"}, noise="none")
    page = Path("out/report.html").read_text("utf-8")
    assert "doctor`s verdict" in page and "doctor<code>" not in page


def test_the_recipe_of_rows_from_python_promises_no_rerun():
    run(out="out", objective="logistic", data=table(), noise="none")
    section = Path("out/report.html").read_text("utf-8").partition('id="reproduce"')[2]
    assert "took objects from Python" in section and "again.yaml" not in section


def test_the_recipe_names_the_folder_of_the_sites_files():
    Path("sites").mkdir()
    for site in (0, 1):
        table(site).to_csv(f"sites/{site}.csv", index=False)
    fedbatch.run(BASE | {"data": {"path": "sites/*.csv"}}, out="results/out")
    assert "folder that holds <code>sites/</code>" in Path("results/out/report.html").read_text(
        "utf-8"
    )
