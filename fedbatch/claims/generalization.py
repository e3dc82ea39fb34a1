"""The stability paper's claims on excess risk and linear speedup."""

from dataclasses import replace
from typing import Any

from fedbatch.base.numbers import times
from fedbatch.claims.claim import Claim, Control, Finding
from fedbatch.claims.measures import mean, slope, span
from fedbatch.claims.runner import ClaimRunner, cloned
from fedbatch.claims.sphere import (
    RATE,
    SIZES,
    all_held,
    checks_of,
    excess,
    local,
    minibatch,
    risk_rate,
    theorem,
)
from fedbatch.results.summary import Row

_SPEEDUP = 1.3
_FASTER = (
    "Least squares in a fixed dimension decays like 1/n, faster than promised, so this does not "
    "show that the rate is tight."
)
_BOUNDED_LOSS = "It assumes, without saying so, that the training loss stays bounded."


def _speedup(
    serial: Row, parallel: Row, control_name: str, broken: Row, rate: Any = None
) -> Finding:
    """Return the test at equal total samples. `rate` is a sweep's rows over n, and their bound."""
    base = mean(serial, "excess_risk")
    ratio, sabotaged = (mean(row, "excess_risk") / base for row in (parallel, broken))
    held: bool | None = ratio <= _SPEEDUP
    measured = f"{times(ratio, 2)} the serial excess risk, where at most {_SPEEDUP}× passes"
    if rate:
        checks, along_n = checks_of(*rate), slope(excess(rate[0]))
        held = held and along_n <= RATE and all_held(checks)
        measured += (
            f"; slope {along_n:.2f} along n; slack {span([check.slack for check in checks])}"
        )
    lines = {
        name: [(serial.M, base), (row.M, mean(row, "excess_risk"))]
        for name, row in (("measured", parallel), (control_name, broken))
    }
    control = f"{control_name}: {times(sabotaged, 2)}"
    return Finding(held, measured, sabotaged > _SPEEDUP, control, "b or M", "excess risk", lines)


@Claim(
    "Theorem 3 and Lemma 15",
    "On convex losses, the averaged iterate's excess risk is at most of order 1/√n.",
    "The paper assumes a start at 0, and drops a term F(w₁)/K.",
    _FASTER,
    setup="Least squares in five dimensions, with b = 4, K = n/4 and n from 256 to 4,096.",
    control_kind=Control.IGNORED,
)
def minibatch_risk(runner: ClaimRunner) -> Finding:
    def frozen(n: int, step: float) -> dict[str, Any]:
        return minibatch(n, 4, 64, step) | {
            "strategies": [{"kind": "minibatch", "step": step, "output": "average"}]
        }

    return risk_rate(
        runner,
        "Theorem 3",
        lambda n: minibatch(n, 4, n // 4, theorem(3)),
        "K and the step kept at n = 256's",
        frozen,
    )


@Claim(
    "Corollary 4",
    "A batch of b reaches that risk in n/b rounds: a linear speedup.",
    caveat="Only while F* ≥ 4Lb²D²/n. Past that, the corollary promises no speedup.",
    setup="Least squares in five dimensions, with n = 4,096, b = 2 or 16, and K = n/b.",
    control_kind=Control.IGNORED,
)
def minibatch_speedup(runner: ClaimRunner) -> Finding:
    serial, parallel = (runner.row(minibatch(4096, b, 4096 // b, theorem(4))) for b in (2, 16))
    timid = {"strategies": [{"kind": "minibatch", "step": serial.step, "output": "average"}]}
    broken = runner.row(minibatch(4096, 16, 256, 1) | timid)
    return _speedup(serial, parallel, "the step kept at b = 2's", broken)


@Claim(
    "Corollary 4: low noise",
    "If the least risk is near 0, n rounds give a risk of order 1/n. A batch then brings no speedup.",
    caveat="Here the least risk is exactly 0, and the measured rate is faster than promised.",
    setup="Least squares in five dimensions without label noise, with b = 2, K = n and n from 256 to 4,096.",
    control_kind=Control.IGNORED,
)
def low_noise_risk(runner: ClaimRunner) -> Finding:
    def keys(n: int, K: int) -> dict[str, Any]:
        return minibatch(n, 2, K, theorem(4), noise=0) | {"trials": 50}

    return risk_rate(
        runner, "Theorem 3", lambda n: keys(n, n), "K kept at 256", lambda n, _: keys(n, 256)
    )


@Claim(
    "Theorem 6",
    "With strong convexity, the excess risk is of order 1/(nμ), also with a larger batch and fewer rounds.",
    caveat="The paper gives no schedule. This one, constant and then decaying, is ours.",
    setup="Least squares in five dimensions with a ridge of 0.5, b = 4, K = n/4 and n from 256 to 4,096.",
    control_kind=Control.IGNORED,
)
def strongly_convex_risk(runner: ClaimRunner) -> Finding:
    def keys(n: int, b: int, K: int) -> dict[str, Any]:
        return minibatch(n, b, K, theorem(6), l2=0.5)

    found = risk_rate(
        runner,
        "Theorem 6",
        lambda n: keys(n, 4, n // 4),
        "K kept at 64",
        lambda n, _: keys(n, 4, 64),
    )
    ratio = mean(runner.row(keys(4096, 32, 128)), "excess_risk") / found.lines["measured"][-1][1]
    measured = f"{found.measured}; b = 32 gives {times(ratio, 2)} the excess risk of b = 4"
    return replace(found, held=found.held and ratio <= _SPEEDUP, measured=measured)


def _local_speedup(runner: ClaimRunner, number: int, l2: float) -> Finding:
    def keys(n: int, M: int) -> dict[str, Any]:
        return local(n, M, n // M, theorem(number), l2=l2)

    rate = [runner.row(keys(n, 4)) for n in SIZES], f"Theorem {number}"
    serial, parallel = (runner.row(keys(4096, M)) for M in (1, 8))
    return _speedup(serial, parallel, "cloned clients", runner.row(keys(4096, 8), cloned), rate)


@Claim(
    "Theorem 10 and Lemma 18",
    "On convex losses, local SGD's excess risk is at most of order 1/√n, with a linear speedup in M.",
    f"The paper quotes steps of 2/L and 1/(2L), but its lemma needs 1/(4L). {_BOUNDED_LOSS}",
    _FASTER,
    setup="Least squares in five dimensions, with H = 4 and T = n/M: M = 4 along n, and 1 against 8 at n = 4,096.",
    control_kind=Control.BROKEN,
)
def local_risk(runner: ClaimRunner) -> Finding:
    return _local_speedup(runner, 10, l2=0)


@Claim(
    "Theorem 11 and Lemma 19",
    "With strong convexity, it is of order ln(T)/(nμ), again with a linear speedup.",
    f"Lemma 19 hides the starting distance and a factor of the variance. {_BOUNDED_LOSS}",
    "The slack is that of the bound on the gap. The optimization error has no usable constants.",
    setup="As for Theorem 10, with a ridge of 0.5.",
    control_kind=Control.BROKEN,
)
def strongly_convex_local_risk(runner: ClaimRunner) -> Finding:
    found = _local_speedup(runner, 11, l2=0.5)
    errors = [
        (n, runner.optimization_error(local(n, 4, n // 4, theorem(11), l2=0.5))) for n in SIZES
    ]
    measured = f"{found.measured}; the optimization error's slope is {slope(errors):.2f}"
    return replace(found, held=found.held and slope(errors) <= RATE, measured=measured)
