"""Running the claims, and storing what was found."""

import json
from dataclasses import asdict
from pathlib import Path

from clients.support.errors import suggestion
from clients.support.sections import canonical
from fedbatch.base.build import build_id
from fedbatch.base.errors import InputError
from fedbatch.base.progress import Status, Watcher
from fedbatch.claims import convergence, generalization, levels, noise, pl_risk, scope, stability
from fedbatch.claims.claim import Claim, Finding
from fedbatch.claims.runner import ClaimRunner
from fedbatch.report.page import render_claims
from fedbatch.results.findings import CheckedClaim, ClaimFigure, Findings
from fedbatch.results.folder import REPORT
from fedbatch.results.ownership import Manifest, write_exports

_FINDINGS = "claims.json"

_CONVERGENCE = "High-Probability Convergence of SGD via Batched Updates"
_STABILITY = "Minibatch and Local SGD: Algorithmic Stability and Linear Speedup in Generalization"
_PAPERS = {
    _CONVERGENCE: (noise, convergence, scope),
    _STABILITY: (stability, generalization, pl_risk, levels),
}
CLAIMS = {
    name: (paper, claim)
    for paper, modules in _PAPERS.items()
    for module in modules
    for name, claim in vars(module).items()
    if isinstance(claim, Claim)
}


def check_claims(only: list[str], seed: int, watcher: Watcher) -> Findings:
    names = list(dict.fromkeys(map(canonical, only))) or list(CLAIMS)
    for name in names:
        if name not in CLAIMS:
            raise InputError(f"--only {name}: no such claim. {suggestion(name, CLAIMS)}")
    claims = []
    for done, name in enumerate(names):
        watcher(Status("Checking claims", done / len(names), name))
        claims.append(_checked(name, seed))
    passed = all(claim.verdict == "held" and claim.control_failed for claim in claims)
    return Findings(seed=seed, version=build_id(), passed=passed, claims=claims)


def _checked(name: str, seed: int) -> CheckedClaim:
    (paper, claim), runner = CLAIMS[name], ClaimRunner(seed)
    try:
        found = claim.experiment(runner)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        # Broken code can leave nothing to measure, and the other claims still deserve their turn.
        cause = f"the experiment broke down: {error!r}"
        found = Finding(None, cause, False, "not reached", "", "", {"nothing": [("", 0)]})
    return CheckedClaim(
        name=name,
        **asdict(claim),
        paper=paper,
        command=f"fedbatch claims --only {name} --seed {seed}",
        verdict="inconclusive" if found.held is None else "held" if found.held else "refuted",
        measured=found.measured,
        control_failed=bool(found.control_failed),
        control=found.control,
        figure=ClaimFigure(x=found.x, y=found.y, lines=found.lines),
        scenarios=runner.scenarios,
    )


def check_destination(folder: Path) -> None:
    """Refuse a folder that `save_claims` could not write to, before minutes are spent."""
    held = Manifest.read(folder)
    if held.holds_results:
        raise InputError(f"{folder} holds the results of a run. Choose another --out.")
    held.require_room([_FINDINGS, REPORT])


def save_claims(findings: Findings, folder: Path) -> str:
    """Write the findings and their page, and return the findings as JSON."""
    text = json.dumps(findings.to_json(), indent=1, allow_nan=False) + "\n"
    write_exports(folder, {_FINDINGS: text})  # first, so that no failure of the page loses them
    write_exports(folder, {REPORT: render_claims(findings)})
    return text
