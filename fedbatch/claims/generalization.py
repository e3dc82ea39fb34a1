"""The claims of "Minibatch and Local SGD: Algorithmic Stability and Linear Speedup in Generalization"."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from fedbatch.claims.lab import Finding, Lab, Paper, cloned, mean, slope, span, uncoupled
from fedbatch.results.comparisons import Row
from fedbatch.results.numbers import number, short, times

PAPER = Paper("Minibatch and Local SGD: Algorithmic Stability and Linear Speedup in Generalization")

SIZES = (256, 1024, 4096)
_RATE, _SPEEDUP = -0.75, 1.3
_FASTER = (
    "Least squares in a fixed dimension decays like 1/n, faster than promised, so this does not "
    "show that the rate is tight."
)
_BOUNDED_LOSS = "It assumes, without saying so, that the training loss stays bounded."


def _sphere(
    n: int,
    strategy: dict[str, Any],
    dim: int = 5,
    loss: str = "least_squares",
    l2: float = 0,
    noise: float = 1,
) -> dict[str, Any]:
    population = {"kind": "sphere", "n": n, "dim": dim, "noise": noise}
    return {
        "objective": {"kind": loss, "l2": l2, "intercept": False},
        "data": {"population": population, "split": "shared"},
        "strategies": [strategy],
        "trials": 400,
    }


def minibatch(n: int, b: int, K: int, step: Any, **problem: Any) -> dict[str, Any]:
    """Each of b clients gives one example a round, so that a control can clone them."""
    return _sphere(n, {"kind": "minibatch", "step": step}, **problem) | {"M": b, "H": 1, "K": K}


def local(n: int, M: int, T: int, step: Any, **problem: Any) -> dict[str, Any]:
    return _sphere(n, {"kind": "local_sgd", "step": step}, **problem) | {"M": M, "H": 4, "T": T}


def theorem(number: int, **keys: float) -> dict[str, Any]:
    return {"kind": "theory", "theorem": number, **keys}


def _one(lab: Lab, keys: dict[str, Any], sabotage: Any = None) -> Row:
    return lab.rows(keys, sabotage)[0]


def _twins(lab: Lab, keys: dict[str, Any], sabotage: Any = None, trials: int = 2000) -> Row:
    return _one(lab, keys | {"stability": True, "trials": trials}, sabotage)


def _checks(rows: list[Row], bound: str) -> list[dict[str, Any]]:
    found = [
        check
        for row in rows
        for check in row["stability"]["checks"]
        if check["bound"].startswith(bound)
    ]
    if len(found) < len(rows):
        raise ValueError(f"{bound} did not apply: {[row['stability']['fails'] for row in rows]}")
    return found


def _all_held(checks: list[dict[str, Any]]) -> bool | None:
    verdicts = {check["verdict"] for check in checks}
    return False if "refuted" in verdicts else verdicts == {"held"} or None


def _slacks(checks: list[dict[str, Any]]) -> str:
    return " and ".join(times(number(check["slack"]), 2) for check in checks)


@PAPER.claim(
    "Lemma 1",
    "A stable algorithm generalizes: either kind of stability bounds the gap between risk and training loss.",
)
def stability_implies_generalization(lab: Lab) -> Finding:
    row = _twins(lab, minibatch(32, 8, 100, 0.5))
    checks, gap = _checks([row], "Lemma 1"), mean(row, "generalization_gap")
    truncated = row["L"] * mean(row, "stability_l2") / 2
    names = [check["bound"] for check in checks]
    return Finding(
        _all_held(checks),
        f"slack {_slacks(checks)}, from ℓ2 and ℓ1 stability",
        truncated < gap,
        f"the term Lε²/2 alone: slack {times(truncated / gap, 2)}",
        "",
        "generalization gap",
        {
            "measured": [(name, gap) for name in names],
            "Lε²/2 alone": [(names[0], truncated)],
            "bound": [(check["bound"], check["value"]) for check in checks],
        },
    )


def _stability_rate(lab: Lab, bound: str, keys_at: Callable[[int], dict[str, Any]]) -> Finding:
    sizes = (64, 256, 1024)
    rows, broken = (
        [_twins(lab, keys_at(n), s, trials=8 * max(n, 250)) for n in sizes]
        for s in (None, uncoupled)
    )
    lines = [
        [(n, mean(row, "stability_l1")) for n, row in zip(sizes, of, strict=True)]
        for of in (rows, broken)
    ]
    checks, (measured, sabotaged) = _checks(rows, bound), map(slope, lines)
    return Finding(
        _all_held(checks) and abs(measured + 1) <= 0.15,
        f"slope {measured:.2f}, where −1 ± 0.15 passes; at n = 256, slack {_slacks(checks[2:4])} for ℓ1 and ℓ2",
        _all_held(_checks(broken, bound)) is False and abs(sabotaged + 1) > 0.15,
        f"twins with separate draws: slope {sabotaged:.2f}, slack {_slacks(_checks(broken, bound)[2:4])}",
        "n",
        "ℓ1 stability",
        {
            "measured": lines[0],
            "twins with separate draws": lines[1],
            "bound": [(n, check["value"]) for n, check in zip(sizes, checks[::2], strict=True)],
        },
    )


@PAPER.claim(
    "Theorem 2", "On convex losses, replacing one of n examples moves minibatch SGD by order 1/n."
)
def minibatch_stability(lab: Lab) -> Finding:
    return _stability_rate(lab, "Theorem 2", lambda n: minibatch(n, 8, 32, 0.1))


@PAPER.claim(
    "Theorem 9", "The same holds for local SGD.", caveat="All clients sample one training set."
)
def local_stability(lab: Lab) -> Finding:
    return _stability_rate(lab, "Theorem 9", lambda n: local(n, 8, 32, 0.1))


@PAPER.claim("Theorems 2 and 9: variance", "Larger batches and more clients improve ℓ2 stability.")
def parallelism_stabilizes(lab: Lab) -> Finding:
    lines = {
        name + suffix: [
            (b, mean(_twins(lab, keys(64, b, 8, 0.1), sabotage, 4000), "stability_l2"))
            for b in (2, 16)
        ]
        for suffix, sabotage in (("", None), (", cloned clients", cloned))
        for name, keys in (("minibatch SGD", minibatch), ("local SGD", local))
    }
    falls = [line[0][1] / line[1][1] for line in lines.values()]
    measured = f"it falls {span(falls[:2])} from 2 to 16, where over 2× passes"
    control = f"cloned clients: {span(falls[2:])}"
    return Finding(
        min(falls[:2]) > 2,
        measured,
        max(falls[2:]) <= 2,
        control,
        "b or M",
        "ℓ2 stability",
        {**lines},
    )


@PAPER.claim(
    "Theorem 5",
    "With strong convexity, stability levels off and does not grow with training.",
    "It needs a step of at most 1/L, and a ridge that all examples share. The paper states neither.",
)
def strongly_convex_stability(lab: Lab) -> Finding:
    rounds = (200, 800)
    rows, plain = (
        [_twins(lab, minibatch(256, 8, K, 0.02, dim=20, l2=l2), trials=400) for K in rounds]
        for l2 in (0.5, 0)
    )
    lines = [
        [(K, mean(row, "stability_l1")) for K, row in zip(rounds, of, strict=True)]
        for of in (rows, plain)
    ]
    checks, (growth, without) = (
        _checks(rows, "Theorem 5"),
        (line[1][1] / line[0][1] for line in lines),
    )
    return Finding(
        _all_held(checks) and growth < 1.5,
        f"it grows {times(growth, 2)} from K = 200 to 800, where under 1.5× passes; slack {_slacks(checks[2:])}",
        without >= 1.5,
        f"no ridge: it grows {times(without, 2)}",
        "K",
        "ℓ1 stability",
        {
            "measured": lines[0],
            "no ridge": lines[1],
            "bound": [(K, c["value"]) for K, c in zip(rounds, checks[::2], strict=True)],
        },
    )


@PAPER.claim(
    "Theorem 7",
    "Without convexity there is still a bound, which grows exponentially with the steps taken.",
    caveat="So it says something only for short runs.",
)
def nonconvex_stability(lab: Lab) -> Finding:
    rounds = (8, 40, 200)
    checks, broken = (
        _checks(
            [_twins(lab, minibatch(256, 8, K, 0.05, loss="robust"), s) for K in rounds], "Theorem 7"
        )
        for s in (None, uncoupled)
    )

    def line(of: list[dict[str, Any]], field: str) -> list[tuple[int, float]]:
        return [(K, check[field]) for K, check in zip(rounds, of, strict=True)]

    return Finding(
        _all_held(checks),
        f"slack {_slacks(checks[:1])} at K = 8, and {_slacks(checks[-1:])} at K = 200",
        broken[0]["verdict"] == "refuted",
        f"twins with separate draws: slack {_slacks(broken[:1])} at K = 8",
        "K",
        "ℓ1 stability",
        {
            "measured": line(checks, "mean"),
            "twins with separate draws": line(broken, "mean"),
            "bound": line(checks, "value"),
        },
    )


def _excess(rows: list[Row]) -> list[tuple[int, float]]:
    return [(n, mean(row, "excess_risk")) for n, row in zip(SIZES, rows, strict=True)]


def _risk_rate(
    lab: Lab, bound: str, keys_at: Callable[[int], dict[str, Any]], frozen: str, control_at: Any
) -> Finding:
    rows = [_one(lab, keys_at(n)) for n in SIZES]
    broken = [_one(lab, control_at(n, rows[0]["step"])) for n in SIZES]
    checks, measured, sabotaged = _checks(rows, bound), slope(_excess(rows)), slope(_excess(broken))
    return Finding(
        _all_held(_checks(rows, "")) and measured <= _RATE,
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
        checks, along_n = _checks(*rate), slope(_excess(rate[0]))
        held = held and along_n <= _RATE and _all_held(checks)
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
def minibatch_risk(lab: Lab) -> Finding:
    def frozen(n: int, step: float) -> dict[str, Any]:
        return minibatch(n, 4, 64, step) | {
            "strategies": [{"kind": "minibatch", "step": step, "output": "average"}]
        }

    return _risk_rate(
        lab,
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
def minibatch_speedup(lab: Lab) -> Finding:
    serial, parallel = (_one(lab, minibatch(4096, b, 4096 // b, theorem(4))) for b in (2, 16))
    timid = {"strategies": [{"kind": "minibatch", "step": serial["step"], "output": "average"}]}
    return _speedup(
        serial, parallel, "the step kept at b = 2's", _one(lab, minibatch(4096, 16, 256, 1) | timid)
    )


@PAPER.claim(
    "Corollary 4: low noise",
    "If the least risk is near 0, n rounds give a risk of order 1/n. A batch then brings no speedup.",
    caveat="Here the least risk is exactly 0, and the measured rate is faster than promised.",
)
def low_noise_risk(lab: Lab) -> Finding:
    def keys(n: int, K: int) -> dict[str, Any]:
        return minibatch(n, 2, K, theorem(4), noise=0) | {"trials": 50}

    return _risk_rate(
        lab, "Theorem 3", lambda n: keys(n, n), "K kept at 256", lambda n, _: keys(n, 256)
    )


@PAPER.claim(
    "Theorem 6",
    "With strong convexity, the excess risk is of order 1/(nμ), also with a larger batch and fewer rounds.",
    caveat="The paper gives no schedule. This one, constant and then decaying, is ours.",
)
def strongly_convex_risk(lab: Lab) -> Finding:
    def keys(n: int, b: int, K: int) -> dict[str, Any]:
        return minibatch(n, b, K, theorem(6), l2=0.5)

    found = _risk_rate(
        lab, "Theorem 6", lambda n: keys(n, 4, n // 4), "K kept at 64", lambda n, _: keys(n, 4, 64)
    )
    ratio = mean(_one(lab, keys(4096, 32, 128)), "excess_risk") / found.lines["measured"][-1][1]
    measured = f"{found.measured}; b = 32 gives {times(ratio, 2)} the excess risk of b = 4"
    return replace(found, held=found.held and ratio <= _SPEEDUP, measured=measured)


@PAPER.claim(
    "Theorem 8 and Lemma 17",
    "If every training set is PL, the last iterate's excess risk is of order L/(nμ).",
    "It needs L ≤ nμ/4, a of order κ, and PL for each training set and not just on average.",
    "This problem is PL, but also convex.",
)
def pl_risk(lab: Lab) -> Finding:
    step = theorem(8, mu=0.1)
    return _risk_rate(
        lab,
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
def pl_generalization(lab: Lab) -> Finding:
    checks = _checks([_one(lab, minibatch(256, 8, 256, theorem(8, mu=0.1)))], "Lemma 16")
    # Ten examples in forty dimensions are fitted exactly, and are PL with μ above 0.001.
    overfit, mu = _one(lab, minibatch(10, 8, 3000, 1, dim=40)), 0.001
    gap, bound = mean(overfit, "generalization_gap"), (16 / 10 + 1 / 2) * mean(overfit, "loss") / mu
    places = "n = 256, d = 5", "n = 10, d = 40"
    return Finding(
        _all_held(checks),
        f"slack {_slacks(checks)}",
        gap > bound,
        f"n = 10 and d = 40, where L > nμ/4: a gap of {short(gap, 2)} under a bound of {short(bound, 2)}",
        "",
        "generalization gap",
        {
            "measured": list(zip(places, (checks[0]["mean"], gap), strict=True)),
            "bound": list(zip(places, (checks[0]["value"], bound), strict=True)),
        },
    )


def _local_speedup(lab: Lab, number: int, l2: float) -> Finding:
    def keys(n: int, M: int) -> dict[str, Any]:
        return local(n, M, n // M, theorem(number), l2=l2)

    rate = [_one(lab, keys(n, 4)) for n in SIZES], f"Theorem {number}"
    serial, parallel = (_one(lab, keys(4096, M)) for M in (1, 8))
    return _speedup(serial, parallel, "cloned clients", _one(lab, keys(4096, 8), cloned), rate)


@PAPER.claim(
    "Theorem 10 and Lemma 18",
    "On convex losses, local SGD's excess risk is at most of order 1/√n, with a linear speedup in M.",
    f"The paper quotes steps of 2/L and 1/(2L), but its lemma needs 1/(4L). {_BOUNDED_LOSS}",
    _FASTER,
)
def local_risk(lab: Lab) -> Finding:
    return _local_speedup(lab, 10, l2=0)


@PAPER.claim(
    "Theorem 11 and Lemma 19",
    "With strong convexity, it is of order ln(T)/(nμ), again with a linear speedup.",
    f"Lemma 19 hides the starting distance and a factor of the variance. {_BOUNDED_LOSS}",
    "The slack is that of the bound on the gap. The optimization error has no usable constants.",
)
def strongly_convex_local_risk(lab: Lab) -> Finding:
    found = _local_speedup(lab, 11, l2=0.5)
    errors = [(n, lab.optimization_error(local(n, 4, n // 4, theorem(11), l2=0.5))) for n in SIZES]
    measured = f"{found.measured}; the optimization error's slope is {slope(errors):.2f}"
    return replace(found, held=found.held and slope(errors) <= _RATE, measured=measured)
