"""The stability paper's claims on excess risk and linear speedup."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from fedbatch.base.numbers import short, times
from fedbatch.claims.runner import ClaimRunner, Finding, Paper, cloned, mean, slope, span
from fedbatch.claims.sphere import TITLE, all_held, checks_of, local, minibatch, one_row, slacks
from fedbatch.results.summary import Row

PAPER = Paper(TITLE)

SIZES = (256, 1024, 4096)
_RATE, _SPEEDUP = -0.75, 1.3
_FASTER = (
    "Least squares in a fixed dimension decays like 1/n, faster than promised, so this does not "
    "show that the rate is tight."
)
_BOUNDED_LOSS = "It assumes, without saying so, that the training loss stays bounded."


def theorem(number: int, **keys: float) -> dict[str, Any]:
    return {"kind": "theory", "theorem": number, **keys}


def _excess(rows: list[Row]) -> list[tuple[int, float]]:
    return [(n, mean(row, "excess_risk")) for n, row in zip(SIZES, rows, strict=True)]


def _risk_rate(
    runner: ClaimRunner,
    bound: str,
    keys_at: Callable[[int], dict[str, Any]],
    frozen: str,
    control_at: Any,
) -> Finding:
    rows = [one_row(runner, keys_at(n)) for n in SIZES]
    broken = [one_row(runner, control_at(n, rows[0]["step"])) for n in SIZES]
    checks, measured, sabotaged = (
        checks_of(rows, bound),
        slope(_excess(rows)),
        slope(_excess(broken)),
    )
    return Finding(
        all_held(checks_of(rows, "")) and measured <= _RATE,
        f"slope {measured:.2f}, where at most {_RATE} passes; {bound}'s slack {span([c['slack'] for c in checks])}",
        sabotaged > _RATE,
        f"{frozen}: slope {sabotaged:.2f}",
        "n",
        "excess risk",
        {"measured": _excess(rows), frozen: _excess(broken)},
    )


def _speedup(
    serial: Row, parallel: Row, control_name: str, broken: Row, rate: Any = None
) -> Finding:
    """At equal total samples. `rate` is the rows of a sweep over n, and their bound."""
    base = mean(serial, "excess_risk")
    ratio, sabotaged = (mean(row, "excess_risk") / base for row in (parallel, broken))
    held: bool | None = ratio <= _SPEEDUP
    measured = f"{times(ratio, 2)} the serial excess risk, where at most {_SPEEDUP}× passes"
    if rate:
        checks, along_n = checks_of(*rate), slope(_excess(rate[0]))
        held = held and along_n <= _RATE and all_held(checks)
        measured += (
            f"; slope {along_n:.2f} along n; slack {span([check['slack'] for check in checks])}"
        )
    lines = {
        name: [(serial["M"], base), (row["M"], mean(row, "excess_risk"))]
        for name, row in (("measured", parallel), (control_name, broken))
    }
    control = f"{control_name}: {times(sabotaged, 2)}"
    return Finding(
        held, measured, sabotaged > _SPEEDUP, control, "b or M", "excess risk", {**lines}
    )


@PAPER.claim(
    "Theorem 3 and Lemma 15",
    "On convex losses, the averaged iterate's excess risk is at most of order 1/√n.",
    "The paper assumes a start at 0, and drops a term F(w₁)/K.",
    _FASTER,
)
def minibatch_risk(runner: ClaimRunner) -> Finding:
    def frozen(n: int, step: float) -> dict[str, Any]:
        return minibatch(n, 4, 64, step) | {
            "strategies": [{"kind": "minibatch", "step": step, "output": "average"}]
        }

    return _risk_rate(
        runner,
        "Theorem 3",
        lambda n: minibatch(n, 4, n // 4, theorem(3)),
        "K and the step kept at n = 256's",
        frozen,
    )


@PAPER.claim(
    "Corollary 4",
    "A batch of b reaches that risk in n/b rounds: a linear speedup.",
    caveat="Only while F* ≥ 4Lb²D²/n. Past that, the corollary promises no speedup.",
)
def minibatch_speedup(runner: ClaimRunner) -> Finding:
    serial, parallel = (one_row(runner, minibatch(4096, b, 4096 // b, theorem(4))) for b in (2, 16))
    timid = {"strategies": [{"kind": "minibatch", "step": serial["step"], "output": "average"}]}
    return _speedup(
        serial,
        parallel,
        "the step kept at b = 2's",
        one_row(runner, minibatch(4096, 16, 256, 1) | timid),
    )


@PAPER.claim(
    "Corollary 4: low noise",
    "If the least risk is near 0, n rounds give a risk of order 1/n. A batch then brings no speedup.",
    caveat="Here the least risk is exactly 0, and the measured rate is faster than promised.",
)
def low_noise_risk(runner: ClaimRunner) -> Finding:
    def keys(n: int, K: int) -> dict[str, Any]:
        return minibatch(n, 2, K, theorem(4), noise=0) | {"trials": 50}

    return _risk_rate(
        runner, "Theorem 3", lambda n: keys(n, n), "K kept at 256", lambda n, _: keys(n, 256)
    )


@PAPER.claim(
    "Theorem 6",
    "With strong convexity, the excess risk is of order 1/(nμ), also with a larger batch and fewer rounds.",
    caveat="The paper gives no schedule. This one, constant and then decaying, is ours.",
)
def strongly_convex_risk(runner: ClaimRunner) -> Finding:
    def keys(n: int, b: int, K: int) -> dict[str, Any]:
        return minibatch(n, b, K, theorem(6), l2=0.5)

    found = _risk_rate(
        runner,
        "Theorem 6",
        lambda n: keys(n, 4, n // 4),
        "K kept at 64",
        lambda n, _: keys(n, 4, 64),
    )
    ratio = (
        mean(one_row(runner, keys(4096, 32, 128)), "excess_risk") / found.lines["measured"][-1][1]
    )
    measured = f"{found.measured}; b = 32 gives {times(ratio, 2)} the excess risk of b = 4"
    return replace(found, held=found.held and ratio <= _SPEEDUP, measured=measured)


@PAPER.claim(
    "Theorem 8 and Lemma 17",
    "If every training set is PL, the last iterate's excess risk is of order L/(nμ).",
    "It needs L ≤ nμ/4, a of order κ, and PL for each training set and not just on average.",
    "This problem is PL, but also convex.",
)
def pl_risk(runner: ClaimRunner) -> Finding:
    step = theorem(8, mu=0.1)
    return _risk_rate(
        runner,
        "Lemma 17",
        lambda n: minibatch(n, 8, n, step),
        "K kept at 256",
        lambda n, _: minibatch(n, 8, 256, step),
    )


@PAPER.claim(
    "Lemma 16",
    "Under PL, the training loss and the optimization error alone bound the generalization gap.",
    "It needs L ≤ nμ/4. The control is the counterexample.",
)
def pl_generalization(runner: ClaimRunner) -> Finding:
    checks = checks_of([one_row(runner, minibatch(256, 8, 256, theorem(8, mu=0.1)))], "Lemma 16")
    # Ten examples in forty dimensions are fitted exactly, and are PL with μ above 0.001.
    overfit, mu = one_row(runner, minibatch(10, 8, 3000, 1, dim=40)), 0.001
    gap, bound = mean(overfit, "generalization_gap"), (16 / 10 + 1 / 2) * mean(overfit, "loss") / mu
    places = "n = 256, d = 5", "n = 10, d = 40"
    return Finding(
        all_held(checks),
        f"slack {slacks(checks)}",
        gap > bound,
        f"n = 10 and d = 40, where L > nμ/4: a gap of {short(gap, 2)} under a bound of {short(bound, 2)}",
        "",
        "generalization gap",
        {
            "measured": list(zip(places, (checks[0]["mean"], gap), strict=True)),
            "bound": list(zip(places, (checks[0]["value"], bound), strict=True)),
        },
    )


def _local_speedup(runner: ClaimRunner, number: int, l2: float) -> Finding:
    def keys(n: int, M: int) -> dict[str, Any]:
        return local(n, M, n // M, theorem(number), l2=l2)

    rate = [one_row(runner, keys(n, 4)) for n in SIZES], f"Theorem {number}"
    serial, parallel = (one_row(runner, keys(4096, M)) for M in (1, 8))
    return _speedup(
        serial, parallel, "cloned clients", one_row(runner, keys(4096, 8), cloned), rate
    )


@PAPER.claim(
    "Theorem 10 and Lemma 18",
    "On convex losses, local SGD's excess risk is at most of order 1/√n, with a linear speedup in M.",
    f"The paper quotes steps of 2/L and 1/(2L), but its lemma needs 1/(4L). {_BOUNDED_LOSS}",
    _FASTER,
)
def local_risk(runner: ClaimRunner) -> Finding:
    return _local_speedup(runner, 10, l2=0)


@PAPER.claim(
    "Theorem 11 and Lemma 19",
    "With strong convexity, it is of order ln(T)/(nμ), again with a linear speedup.",
    f"Lemma 19 hides the starting distance and a factor of the variance. {_BOUNDED_LOSS}",
    "The slack is that of the bound on the gap. The optimization error has no usable constants.",
)
def strongly_convex_local_risk(runner: ClaimRunner) -> Finding:
    found = _local_speedup(runner, 11, l2=0.5)
    errors = [
        (n, runner.optimization_error(local(n, 4, n // 4, theorem(11), l2=0.5))) for n in SIZES
    ]
    measured = f"{found.measured}; the optimization error's slope is {slope(errors):.2f}"
    return replace(found, held=found.held and slope(errors) <= _RATE, measured=measured)
