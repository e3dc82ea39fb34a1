"""Running the claims, and storing what was found."""

import json
from pathlib import Path
from typing import Any

from fedbatch.build import build_id
from fedbatch.claims import convergence, generalization, stability
from fedbatch.claims.lab import Claim, Lab
from fedbatch.errors import InputError, RunError, suggestion
from fedbatch.files import write_atomically
from fedbatch.progress import Status, Watcher
from fedbatch.report.page import render_claims
from fedbatch.results.folder import REPORT, SUMMARY
from fedbatch.results.numbers import strict
from fedbatch.scenario.sections import canonical

CLAIMS = {
    claim.name: (paper.title, claim)
    for paper in (convergence.PAPER, stability.PAPER, generalization.PAPER)
    for claim in paper.claims
}


def check_claims(only: list[str], seed: int, watcher: Watcher) -> dict[str, Any]:
    names = list(dict.fromkeys(map(canonical, only))) or list(CLAIMS)
    for name in names:
        if name not in CLAIMS:
            raise InputError(f"--only {name}: no such claim. {suggestion(name, CLAIMS)}")
    claims = []
    for done, name in enumerate(names):
        watcher(Status("Checking claims", done / len(names), name))
        paper, claim = CLAIMS[name]
        words = {key: value for key, value in vars(claim).items() if key != "experiment"}
        claims.append(words | {"paper": paper} | _finding(claim, Lab(seed)))
    passed = all(claim["verdict"] == "held" and claim["control_failed"] for claim in claims)
    return strict({"seed": seed, "version": build_id(), "passed": passed, "claims": claims})


def _finding(claim: Claim, lab: Lab) -> dict[str, Any]:
    try:
        found = claim.experiment(lab)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        # Broken code can leave nothing to measure, and the other claims still deserve their turn.
        nothing = {"x": "", "y": "", "lines": {"nothing": [("", 0)]}}
        found_nothing = {
            "measured": f"the experiment broke down: {error!r}",
            "control": "not reached",
        }
        return {
            "verdict": "inconclusive",
            "control_failed": False,
            "figure": nothing,
        } | found_nothing
    return {
        "verdict": "inconclusive" if found.held is None else "held" if found.held else "refuted",
        "measured": found.measured,
        "control_failed": bool(found.control_failed),
        "control": found.control,
        "figure": {"x": found.x, "y": found.y, "lines": found.lines},
    }


def save_claims(findings: dict[str, Any], folder: Path) -> tuple[str, Path]:
    """Returns the JSON text, and the page's path."""
    if (folder / SUMMARY).exists():
        raise InputError(f"{folder} holds the results of a run. Choose another --out.")
    text = json.dumps(findings, indent=1, allow_nan=False) + "\n"
    try:
        write_atomically(folder / "claims.json", text)
        write_atomically(folder / REPORT, render_claims(findings))
    except OSError as error:
        raise RunError(f"cannot write to {folder}: {error.strerror}") from None
    return text, folder / REPORT
