"""Several runs as one set of results, with what differs between them."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from fedbatch.base.numbers import short
from fedbatch.report.listing import Listing, text
from fedbatch.results.data import ResultData
from fedbatch.results.summary import Summary
from fedbatch.results.table import setting_text

_PROBLEM_KEYS = ("objective", "data", "weights", "x0", "files")


def run_names(names: list[str]) -> list[str]:
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} ({i + 1})" for i, name in enumerate(names)]


def merge(runs: dict[str, ResultData]) -> ResultData:
    """Labels gain the run's name. No verdict is drawn across runs, whose trials are not paired."""
    summary: Any = {
        key: [] for key in ("results", "comparisons", "slopes", "problems", "verdict", "verdicts")
    }
    summary |= {"name": " · ".join(runs), "warnings": _mismatches(runs)}
    curves = []
    for number, (name, run) in enumerate(runs.items()):
        own, cells, problems = run.summary, len(summary["results"]), len(summary["problems"])
        suffix = f" · {name}"
        summary["results"] += [
            row
            | {
                "label": row["label"] + suffix,
                "run": number,
                "run_name": name,
            }
            | {"problem": problems + row["problem"]}
            for row in own["results"]
        ]
        summary["comparisons"] += [
            pair | {"cells": [cells + c for c in pair["cells"]]} for pair in own["comparisons"]
        ]
        summary["slopes"] += [fit | {"label": fit["label"] + suffix} for fit in own["slopes"]]
        summary["problems"] += own["problems"]
        summary["warnings"] += [f"{name}: {warning}" for warning in own["warnings"]]
        summary["verdict"].append(f"{name}: {' '.join(own['verdict'])}")
        labels = [summary["results"][cells + cell]["label"] for cell in run.curves["cell"]]
        curves.append(run.curves.assign(cell=run.curves["cell"] + cells, label=labels))
    summary["verdict"].insert(0, _headline(runs))
    finals = [final for run in runs.values() for final in run._finals]
    models = [model for run in runs.values() for model in run.models]
    return ResultData(summary, pd.concat(curves, ignore_index=True), finals, models)


def settings_listing(runs: dict[str, ResultData]) -> Listing:
    settings = [_settings(run.summary) for run in runs.values()]
    body = [
        [text(key), *(text(setting_text(s.get(key))) for s in settings)] for key in _differing(runs)
    ]
    return Listing("settings", "Settings that differ", "", ["setting", *runs], body)


def _settings(summary: Summary) -> dict[str, Any]:
    keys = {
        "runtime": summary["runtime"],
        "version": summary["versions"]["fedbatch"],
        **summary["scenario"],
    }
    keys["files"] = sorted(digest[:12] for digest in summary["files"].values()) or None
    keys.pop("description", None)
    methods = keys.get("strategies")
    if isinstance(methods, list) and all(isinstance(m, dict) and "label" in m for m in methods):
        keys["strategies"] = {
            m["label"]: {k: v for k, v in m.items() if k != "label"} for m in methods
        }
    return pd.json_normalize(keys).iloc[0].to_dict()


def _differing(runs: dict[str, ResultData]) -> list[str]:
    settings = [_settings(run.summary) for run in runs.values()]
    keys = dict.fromkeys(key for each in settings for key in each)
    return [key for key in keys if any(each.get(key) != settings[0].get(key) for each in settings)]


def _headline(runs: dict[str, ResultData]) -> str:
    keys = (
        key.partition(".")[0] if key.startswith("strategies.") else key for key in _differing(runs)
    )
    differing = list(dict.fromkeys(keys))
    if not set(differing) <= {"runtime", "version"}:
        listed = ", ".join(differing[:6]) + (" and more" if len(differing) > 6 else "")
        return f"These {len(runs)} runs differ in {listed}."
    first, *others = (
        np.concatenate([final["loss"] for final in run._finals]) for run in runs.values()
    )
    with np.errstate(all="ignore"):
        gap = max(
            np.where(o == first, 0, np.nan_to_num(abs(o / first - 1), nan=np.inf)).max()
            for o in others
        )
    return f"These {len(runs)} runs share a scenario, and their losses agree to a relative {short(gap, 2)}."


def _mismatches(runs: dict[str, ResultData]) -> list[str]:
    warnings = []
    for unit in ("samples", "rounds"):
        budgets = {
            name: sorted({row[unit] for row in run.summary["results"]})
            for name, run in runs.items()
        }
        if len(set(map(tuple, budgets.values()))) > 1:
            spans = [
                f"{name} {b[0]:,}" + f" to {b[-1]:,}" * (len(b) > 1) for name, b in budgets.items()
            ]
            warnings.append(
                f"The budgets differ, so this is no fair race. In {unit}: {'; '.join(spans)}."
            )
    if any(key.partition(".")[0] in _PROBLEM_KEYS for key in _differing(runs)):
        warnings.append("The problems differ, so errors may not be on one scale.")
    return warnings
