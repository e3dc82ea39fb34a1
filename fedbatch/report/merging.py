"""Several runs as one set of results, with what differs between them."""

from collections import Counter
from pathlib import PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd

from fedbatch.base.files import relocated
from fedbatch.base.numbers import short
from fedbatch.report.listing import Listing
from fedbatch.results.data import ResultData
from fedbatch.results.settings import setting_text
from fedbatch.results.summary import Summary
from fedbatch.results.table import gains_text, text_field

_PROBLEM_KEYS = ("objective", "data", "weights", "x0", "files")


def run_names(names: list[str]) -> list[str]:
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} ({i + 1})" for i, name in enumerate(names)]


def merge(runs: dict[str, ResultData]) -> ResultData:
    """Return the runs as one, each label with its run's name, or else the only run as it is.

    No verdict is drawn across runs, whose trials are not paired.
    """
    first = next(iter(runs.values()))
    if len(runs) == 1:
        return first
    summary = first.summary.replace(
        name=" · ".join(runs),
        headline=[],
        verdict=[_headline(runs)],
        warnings=_mismatches(runs),
        **{
            key: []
            for key in (
                "results",
                "comparisons",
                "slopes",
                "problems",
                "verdicts",
                "gains",
                "notes",
            )
        },
    )
    curves = []
    for number, (name, run) in enumerate(runs.items()):
        own, cells, problems = run.summary, len(summary.results), len(summary.problems)
        for row in own.results:
            label, problem = f"{row.label} · {name}", problems + row.problem
            summary.results.append(
                row.replace(label=label, problem=problem, run=number, run_name=name)
            )
        for pair in own.comparisons:
            summary.comparisons.append(pair.replace(cells=tuple(cells + c for c in pair.cells)))
        summary.slopes += [fit.replace(label=f"{fit.label} · {name}") for fit in own.slopes]
        summary.problems += own.problems
        summary.warnings += [f"{name}: {warning}" for warning in own.warnings]
        summary.verdict.append(
            f"{name}: {' '.join([*(own.headline or own.verdict), *gains_text(own)[:2]])}"
        )
        labels = [summary.results[cells + cell].label for cell in run.curves["cell"]]
        curves.append(run.curves.assign(cell=run.curves["cell"] + cells, label=labels))
    finals = [final for run in runs.values() for final in run.finals]
    models = [model for run in runs.values() for model in run.models]
    by_trial = [own for run in runs.values() for own in run.trial_curves]
    return ResultData(summary, pd.concat(curves, ignore_index=True), finals, models, by_trial)


def settings_listing(runs: dict[str, ResultData]) -> Listing:
    lines = ([key, *map(setting_text, values)] for key, values in _differing(runs).items())
    body = [list(map(text_field, line)) for line in lines]
    return Listing("settings", "Settings that differ", "", ["setting", *runs], body)


def _settings(summary: Summary) -> dict[str, Any]:
    keys: dict[str, Any] = {"runtime": summary.runtime, "version": summary.versions["fedbatch"]}
    # A file is the same wherever it lies. `files` tells whether its content is.
    keys |= relocated(
        summary.scenario, {path: PureWindowsPath(path).name for path in summary.files}
    )
    keys["files"] = sorted(digest[:12] for digest in summary.files.values()) or None
    keys.pop("description", None)
    methods = keys.get("strategies")
    if isinstance(methods, list) and all(isinstance(m, dict) and "label" in m for m in methods):
        keys["strategies"] = {
            m["label"]: {k: v for k, v in m.items() if k != "label"} for m in methods
        }
    flat = pd.json_normalize(keys).iloc[0].to_dict()
    points = [row.point for row in summary.results]
    overridden = tuple(f"{key}." for key in points[0] if all(key in point for point in points))
    return {key: value for key, value in flat.items() if not f"{key}.".startswith(overridden)}


def _differing(runs: dict[str, ResultData]) -> dict[str, list[Any]]:
    """Return each run's value of the settings in which they differ."""
    settings = [_settings(run.summary) for run in runs.values()]
    values = {key: [each.get(key) for each in settings] for own in settings for key in own}
    # A strategy that only one run has needs no line but that of its kind.
    kinds = (key for key in values if key.startswith("strategies.") and key.endswith(".kind"))
    lone = tuple(key.removesuffix("kind") for key in kinds if sum(map(bool, values[key])) == 1)
    return {
        key: own
        for key, own in values.items()
        if any(value != own[0] for value in own)
        and not any(key.startswith(start) and key != f"{start}kind" for start in lone)
    }


def _headline(runs: dict[str, ResultData]) -> str:
    keys = ("strategies" if key.startswith("strategies.") else key for key in _differing(runs))
    differing = list(dict.fromkeys(keys))
    if not set(differing) <= {"runtime", "version"}:
        listed = ", ".join(differing[:6]) + (" and more" if len(differing) > 6 else "")
        return f"These {len(runs)} runs differ in {listed}."
    first, *others = (
        np.concatenate(
            [
                final["loss"]
                for final, row in zip(run.finals, run.rows, strict=True)
                if not row.is_baseline
            ]
        )
        for run in runs.values()
    )
    with np.errstate(all="ignore"):
        gap = max(
            np.where(o == first, 0, np.nan_to_num(abs(o / first - 1), nan=np.inf)).max()
            for o in others
        )
    return f"These {len(runs)} runs share a scenario, and their losses agree to a relative {short(gap, 2)}."


def _mismatches(runs: dict[str, ResultData]) -> list[str]:
    warnings = []
    racing = {name: [row for row in run.rows if not row.is_baseline] for name, run in runs.items()}
    units = {row.budget and row.budget.unit for rows in racing.values() for row in rows}
    common = units.pop() if len(units) == 1 else None
    for unit in [common] if common else ["samples", "rounds"]:
        budgets = {
            name: sorted(
                {row.budget.amount if common and row.budget else getattr(row, unit) for row in rows}
            )
            for name, rows in racing.items()
        }
        if len(set(map(tuple, budgets.values()))) > 1:
            spans = [
                f"{name} {b[0]:,.10g}" + f" to {b[-1]:,.10g}" * (len(b) > 1)
                for name, b in budgets.items()
            ]
            warnings.append(
                f"The budgets differ, so this is no fair race. In {unit}: {'; '.join(spans)}."
            )
    if any(key.partition(".")[0] in _PROBLEM_KEYS for key in _differing(runs)):
        warnings.append("The problems differ, so errors may not be on one scale.")
    return warnings
