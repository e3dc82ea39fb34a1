"""The stability paper's claims on how far one replaced example moves a model."""

from collections.abc import Callable
from typing import Any

from fedbatch.base.numbers import times
from fedbatch.claims.claim import Claim, Control, Finding
from fedbatch.claims.measures import mean, slope, span
from fedbatch.claims.runner import ClaimRunner, cloned, uncoupled
from fedbatch.claims.sphere import all_held, checks_of, local, minibatch, slacks
from fedbatch.results.summary import MeanCheck, Row


def _twins(
    runner: ClaimRunner, keys: dict[str, Any], sabotage: Any = None, trials: int = 2000
) -> Row:
    return runner.row(keys | {"stability": True, "trials": trials}, sabotage)


@Claim(
    "Lemma 1",
    "A stable algorithm generalizes: either kind of stability bounds the gap between risk and training loss.",
    setup="Least squares in five dimensions, with n = 32, b = 8, K = 100 and a step of 0.5.",
    control_kind=Control.WEAKER,
)
def stability_implies_generalization(runner: ClaimRunner) -> Finding:
    row = _twins(runner, minibatch(32, 8, 100, 0.5))
    checks, gap = checks_of([row], "Lemma 1"), mean(row, "generalization_gap")
    truncated = row.L * mean(row, "stability_l2") / 2
    names = [check.bound for check in checks]
    return Finding(
        all_held(checks),
        f"slack {slacks(checks)}, from ℓ2 and ℓ1 stability",
        truncated < gap,
        f"the term Lε²/2 alone: slack {times(truncated / gap, 2)}",
        "",
        "generalization gap",
        {
            "measured": [(name, gap) for name in names],
            "Lε²/2 alone": [(names[0], truncated)],
            "bound": [(check.bound, check.value) for check in checks],
        },
    )


def _stability_rate(
    runner: ClaimRunner, bound: str, keys_at: Callable[[int], dict[str, Any]]
) -> Finding:
    sizes = (64, 256, 1024)
    rows, broken = (
        [_twins(runner, keys_at(n), s, trials=8 * max(n, 250)) for n in sizes]
        for s in (None, uncoupled)
    )
    lines = [
        [(n, mean(row, "stability_l1")) for n, row in zip(sizes, of, strict=True)]
        for of in (rows, broken)
    ]
    checks, broken_checks = checks_of(rows, bound), checks_of(broken, bound)
    measured, sabotaged = map(slope, lines)
    return Finding(
        all_held(checks) and abs(measured + 1) <= 0.15,
        f"slope {measured:.2f}, where −1 ± 0.15 passes; at n = 256, slack {slacks(checks[2:4])} for ℓ1 and ℓ2",
        all_held(broken_checks) is False and abs(sabotaged + 1) > 0.15,
        f"twins with separate draws: slope {sabotaged:.2f}, slack {slacks(broken_checks[2:4])}",
        "n",
        "ℓ1 stability",
        {
            "measured": lines[0],
            "twins with separate draws": lines[1],
            "bound": [(n, check.value) for n, check in zip(sizes, checks[::2], strict=True)],
        },
    )


@Claim(
    "Theorem 2",
    "On convex losses, replacing one of n examples moves minibatch SGD by order 1/n.",
    setup="Least squares in five dimensions, with b = 8, K = 32, a step of 0.1 and n from 64 to 1,024.",
    control_kind=Control.FAULT,
)
def minibatch_stability(runner: ClaimRunner) -> Finding:
    return _stability_rate(runner, "Theorem 2", lambda n: minibatch(n, 8, 32, 0.1))


@Claim(
    "Theorem 9",
    "The same holds for local SGD.",
    caveat="All clients sample one training set.",
    setup="Least squares in five dimensions, with M = 8, H = 4, T = 32, a step of 0.1 and n from 64 to 1,024.",
    control_kind=Control.FAULT,
)
def local_stability(runner: ClaimRunner) -> Finding:
    return _stability_rate(runner, "Theorem 9", lambda n: local(n, 8, 32, 0.1))


@Claim(
    "Theorems 2 and 9: variance",
    "Larger batches and more clients improve ℓ2 stability.",
    setup="Least squares in five dimensions, with n = 64, eight updates and a step of 0.1.",
    control_kind=Control.BROKEN,
)
def parallelism_stabilizes(runner: ClaimRunner) -> Finding:
    lines = {
        name + suffix: [
            (b, mean(_twins(runner, keys(64, b, 8, 0.1), sabotage, 4000), "stability_l2"))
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
        lines,
    )


@Claim(
    "Theorems 2 and 9: training error",
    "A smaller training error improves stability: ε₁ falls as its square root.",
    setup="Least squares from the true model, with n = 64, b = 4, 32 updates, and a label noise from 1 to 1/64.",
    control_kind=Control.OPPOSITE,
)
def training_error_stabilizes(runner: ClaimRunner) -> Finding:
    noises = (1, 1 / 8, 1 / 64)

    def rows(keys: Any, start: float) -> list[Row]:
        return [_twins(runner, keys(64, 4, 32, 0.1, noise=s) | {"x0": start}) for s in noises]

    found = {"minibatch SGD": rows(minibatch, 5**-0.5), "local SGD": rows(local, 5**-0.5)}
    checks = checks_of([row for own in found.values() for row in own], "Theorem")
    found["from far away"] = rows(minibatch, 5)
    lines = {
        name: [(s**2 / 2, mean(row, "stability_l1")) for s, row in zip(noises, own, strict=True)]
        for name, own in found.items()
    }
    *measured, far = map(slope, lines.values())
    return Finding(
        all_held(checks) and all(abs(each - 0.5) <= 0.05 for each in measured),
        f"slopes {measured[0]:.2f} and {measured[1]:.2f}, where 0.5 ± 0.05 passes; "
        f"slack {span([check.slack for check in checks[::2]])}",
        abs(far - 0.5) > 0.05,
        f"from far away, where the training error stays large whatever the noise: slope {far:.2f}",
        "training error of the true model",
        "ℓ1 stability",
        lines,
    )


@Claim(
    "Theorem 5",
    "With strong convexity, stability levels off and does not grow with training.",
    "It needs a step of at most 1/L, and a ridge that all examples share. The paper states neither.",
    setup="Least squares in twenty dimensions with a ridge of 0.5, n = 256, b = 8 and a step of 0.02.",
    control_kind=Control.BROKEN,
)
def strongly_convex_stability(runner: ClaimRunner) -> Finding:
    rounds = (200, 800)
    rows, plain = (
        [_twins(runner, minibatch(256, 8, K, 0.02, dim=20, l2=l2), trials=400) for K in rounds]
        for l2 in (0.5, 0)
    )
    lines = [
        [(K, mean(row, "stability_l1")) for K, row in zip(rounds, of, strict=True)]
        for of in (rows, plain)
    ]
    checks = checks_of(rows, "Theorem 5")
    growth, without = (line[1][1] / line[0][1] for line in lines)
    return Finding(
        all_held(checks) and growth < 1.5,
        f"it grows {times(growth, 2)} from K = 200 to 800, where under 1.5× passes; slack {slacks(checks[2:])}",
        without >= 1.5,
        f"no ridge: it grows {times(without, 2)}",
        "K",
        "ℓ1 stability",
        {
            "measured": lines[0],
            "no ridge": lines[1],
            "bound": [(K, c.value) for K, c in zip(rounds, checks[::2], strict=True)],
        },
    )


@Claim(
    "Theorem 7",
    "Without convexity there is still a bound, which grows exponentially with the steps taken.",
    caveat="So it says something only for short runs.",
    setup="The loss e²/(1 + e²) in five dimensions, with n = 256, b = 8 and a step of 0.05.",
    control_kind=Control.FAULT,
)
def nonconvex_stability(runner: ClaimRunner) -> Finding:
    rounds = (8, 40, 200)
    checks, broken = (
        checks_of(
            [_twins(runner, minibatch(256, 8, K, 0.05, loss="robust"), s) for K in rounds],
            "Theorem 7",
        )
        for s in (None, uncoupled)
    )

    def line(of: list[MeanCheck], field: str) -> list[tuple[int, float]]:
        return [(K, getattr(check, field)) for K, check in zip(rounds, of, strict=True)]

    return Finding(
        all_held(checks),
        f"slack {slacks(checks[:1])} at K = 8, and {slacks(checks[-1:])} at K = 200",
        broken[0].verdict == "refuted",
        f"twins with separate draws: slack {slacks(broken[:1])} at K = 8",
        "K",
        "ℓ1 stability",
        {
            "measured": line(checks, "mean"),
            "twins with separate draws": line(broken, "mean"),
            "bound": line(checks, "value"),
        },
    )
