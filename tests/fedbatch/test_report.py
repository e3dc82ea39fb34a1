from support import SMALL, run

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
