"""The summary's record of a problem's clients."""

from typing import Any

from fedbatch.base.numbers import strict
from fedbatch.experiment.planned import PlannedCell
from fedbatch.experiment.problems.partitions import file_names
from fedbatch.results.summary import Problem


def problem_record(planned: PlannedCell) -> Problem:
    info = planned.info
    # A command that has the sites' files itself must not store what their masks keep from the server.
    is_told = not (planned.cell.spec.masked and info.problem.site_files)
    found: dict[str, Any] = {"minimizer": info.reference.minimizer if info.dim == 2 else None}
    found |= info.differences if is_told else {}
    if planned.scenario.leaves_out:
        found = _with_first_client(planned)
    elif info.problem.has_rows and not info.problem.population:
        found |= {
            "rows": info.description.rows,
            "test_rows": info.description.held_out.get("test"),
            "labels": info.description.labels if is_told else None,
            "names": info.client_names,
            "classes": info.preparation and info.preparation.classes,
        }
    return Problem.model_validate(strict(found))


def _with_first_client(planned: PlannedCell) -> dict[str, Any]:
    """Return the rows of all the clients, where each instance lacks one. The second has the first's."""
    (first, second, *_), scenario = planned.infos, planned.scenario
    names = [*second.client_names[:1], *first.client_names]
    classes, same = (info.preparation and info.preparation.classes for info in (first, second))
    labels, more = first.description.labels, second.description.labels
    return {
        "minimizer": None,
        "rows": [second.description.rows[0], *first.description.rows],
        "test_rows": [info.description.held_out["test"].sum() for info in planned.infos],
        "labels": None if labels is None or more is None or classes != same else [more[0], *labels],
        "names": file_names(scenario.rows.paths) if scenario.site_files else names,
        "classes": classes,
    }
