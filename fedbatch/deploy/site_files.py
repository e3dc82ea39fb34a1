"""A site's own check of its files against the scenario, before it joins."""

import json
from pathlib import Path

from clients.objectives._keys import hosted
from clients.support.errors import DataError, listed
from fedbatch.experiment.problems.surveys import site_survey
from fedbatch.scenario.problem import Problem


def check_site_files(problems: Path, node: int, nodes: int) -> list[str]:
    """Return what was read from the node's files, in lines. A fault raises a `DataError`."""
    if not problems.exists():
        return []
    lines = []
    for problem in map(Problem.model_validate, json.loads(problems.read_bytes())):
        for client in hosted(len(problem.site_files), node, nodes):
            for path in problem.site_files[client].values():
                if not Path(path).is_file():
                    raise DataError(
                        f"this site's file is missing. Put it at inputs{path} in the site's folder."
                    )
            found = site_survey(problem, client)
            if (most := problem.objective.traits.most_classes) and len(found.labels) > most:
                raise DataError(
                    f"{problem.objective.kind} needs {most} label values, "
                    f"and {found.origin} has {len(found.labels):,}"
                )
            lines += [found.note, *(f"warning: {warning}" for warning in found.warnings)]
            if columns := [*found.names, *found.categories]:
                lines.append(f"Every site must have these features: {listed(columns, 100)}.")
    return list(dict.fromkeys(lines))
