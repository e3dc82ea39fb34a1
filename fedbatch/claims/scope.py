"""The scope of the high-probability paper's advice: unlike clients, no batching, and few rounds."""

import numpy as np

from fedbatch.base.numbers import short, times
from fedbatch.claims.claim import Claim, Control, Finding
from fedbatch.claims.measures import is_at, mean, of_levels, slope, span
from fedbatch.claims.quadratic import ALIGNED, QUADRATIC, closed_form, verdicts
from fedbatch.claims.runner import ClaimRunner
from fedbatch.results.summary import Row


@Claim(
    "Theorem 3: no bias",
    "Heterogeneity does not move Batched FL's iterates at all, and their error is that of gradient "
    "descent plus the noise of MH samples.",
    setup="Eight quadratic clients with H = 16 and K = 40, on the same draws at four levels of heterogeneity.",
    control_kind=Control.OPPOSITE,
)
def no_heterogeneity_bias(runner: ClaimRunner) -> Finding:
    strategies = [*QUADRATIC["strategies"], {"kind": "fedavg", "step": 1 / 32}]
    levels = [0, 0.25, 0.5, 1]
    results = runner.run(
        ALIGNED, K=40, H=16, strategies=strategies, sweep={"heterogeneity": levels}
    )
    models = np.reshape([model["x"] for model in results.models], (len(levels), 2, -1))
    batched, local = np.linalg.norm(models - models[0], axis=2).T

    row = results.rows[-2]
    return Finding(
        bool(batched.max() < 1e-10 and is_at(row, "suboptimality", closed_form(row))),
        f"the iterates move by {short(batched.max(), 2)}; "
        + of_levels([row], "suboptimality", [closed_form(row)]),
        bool(local.max() > 1e-10),
        f"FedAvg at a step of 1/32: they move by {short(local.max(), 2)}",
        "heterogeneity",
        "distance from the iterate with identical clients",
        {
            "Batched FL": list(zip(levels, batched, strict=True)),
            "FedAvg": list(zip(levels, local, strict=True)),
        },
    )


@Claim(
    "Theorem 3: clients that are not convex",
    "Only the average must be strongly convex. Single clients may be unbounded below.",
    setup="Eight quadratic clients, half of them with a negative eigenvalue, and K = 40.",
    control_kind=Control.OPPOSITE,
)
def nonconvex_clients(runner: ClaimRunner) -> Finding:
    keys = ALIGNED | {
        "objective": QUADRATIC["objective"] | {"aligned": True, "curvature": 2},
        "heterogeneity": 1,
    }
    strategies = [*QUADRATIC["strategies"], {"kind": "fedavg", "step": 1 / 32}]
    summary = runner.run(keys, K=40, strategies=strategies, sweep={"H": [4, 16, 64]}).summary
    batched, local = summary.results[::2], summary.results[1::2]
    levels, lowest = list(map(closed_form, batched)), summary.problems[0].eigenvalues[0]

    def at_levels(rows: list[Row]) -> list[bool]:
        return [is_at(row, "suboptimality", level) for row, level in zip(rows, levels, strict=True)]

    return Finding(
        lowest < 0 and all(at_levels(batched)) and verdicts(batched) == {"confirmed"},
        f"with a local eigenvalue of {short(lowest, 2)}, {of_levels(batched, 'suboptimality', levels)}",
        not any(at_levels(local)),
        f"FedAvg at a step of 1/32: {of_levels(local, 'suboptimality', levels)}",
        "H",
        "mean suboptimality",
        {
            "Batched FL": [(row.H, mean(row, "suboptimality")) for row in batched],
            "FedAvg": [(row.H, mean(row, "suboptimality")) for row in local],
            "closed form": [(row.H, closed_form(row)) for row in batched],
        },
    )


@Claim(
    "Lemma 3 at H = 1",
    "Without batching the bound says nothing, and the error at that step stalls however long the run.",
    caveat="This marks the theorem's edge. Plain SGD needs a falling step, which the paper does not cover.",
    setup="The quadratic with one client, H = 1 and T from 256 to 4,096.",
    control_kind=Control.OPPOSITE,
)
def without_batching(runner: ClaimRunner) -> Finding:
    keys = QUADRATIC | {"sweep": {"T": [256, 1024, 4096]}}
    rows, batched = runner.rows(keys, H=1), runner.rows(keys, K="theory")
    levels = list(map(closed_form, rows))

    def line(of: list[Row]) -> list[tuple[float, float]]:
        return [(row.point["T"], mean(row, "suboptimality")) for row in of]

    bounds = [(row.point["T"], row.bounds.checks[0].value) for row in rows]
    over_start = [bound / rows[0].start for _, bound in bounds]
    at_levels = all(is_at(row, "suboptimality", closed_form(row)) for row in rows)
    return Finding(
        abs(slope(line(rows))) < 0.05 and at_levels and min(over_start) > 1 and slope(bounds) > 0,
        f"slope {slope(line(rows)):.2f}, where 0 ± 0.05 passes; {of_levels(rows, 'suboptimality', levels)}; "
        f"the published bound is {span(over_start)} the error at the start",
        not abs(slope(line(batched))) < 0.05,
        f"batching with the theorem's K: slope {slope(line(batched)):.2f}",
        "T",
        "mean suboptimality",
        {"H = 1": line(rows), "the theorem's K": line(batched), "published bound at H = 1": bounds},
    )


@Claim(
    "Where the advice loses",
    "This one is ours. With like clients and few rounds, tuned FedAvg beats tuned Batched FL by far, "
    "and the prescribed K and step are well short of tuned ones.",
    caveat="Batching saves communication, not samples.",
    setup="Eight quadratic clients with T = 4,096, and both methods tuned at each K and heterogeneity.",
    control_kind=Control.OPPOSITE,
)
def where_the_advice_loses(runner: ClaimRunner) -> Finding:
    keys, levels, rounds = ALIGNED | {"T": 4096, "trials": 400}, [0, 0.25, 1], [4, 16, 167]
    rows = runner.rows(
        keys, strategies=["batched_fl", "fedavg"], sweep={"heterogeneity": levels, "K": rounds}
    )
    errors = np.reshape([mean(row, "suboptimality") for row in rows], (len(levels), len(rounds), 2))
    ratios = errors[..., 1] / errors[..., 0]
    prescribed = mean(runner.rows(keys, K="theory")[0], "suboptimality") / errors[0, -1, 0]
    return Finding(
        bool(ratios[0, 0] < 0.1 and prescribed > 2),
        f"FedAvg wins {times(1 / ratios[0, 0], 2)} at K = 4 with identical clients; "
        f"the prescribed step is {times(prescribed, 2)} worse than a tuned one",
        bool(ratios[-1, 0] >= 0.1),
        f"at heterogeneity 1, FedAvg's error is {span(ratios[-1])} Batched FL's",
        "K, at T = 4096",
        "FedAvg's error over Batched FL's",
        {
            f"heterogeneity {level}": list(zip(rounds, line, strict=True))
            for level, line in zip(levels, ratios, strict=True)
        },
    )
