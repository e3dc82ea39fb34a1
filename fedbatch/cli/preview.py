"""What `fedbatch check` says about a valid scenario."""

from fedbatch.results.numbers import counted, short
from fedbatch.scenario.methods import Tune
from fedbatch.study.plan import Plan
from fedbatch.study.tuning import STEPS_TRIED
from fedbatch.yaml_text import to_yaml


def preview(plan: Plan) -> str:
    """The resolved scenario, then comments, so that the whole is a scenario file."""
    facts, reference = plan.entries[0].facts, plan.entries[0].facts.reference
    lines = [
        f"The scenario is valid: {counted(facts.M, 'client')}, dimension {facts.dim:,}, "
        f"L {short(reference.L, 6)}, mu {short(reference.mu, 6)}, optimum {short(reference.optimum, 12)}."
    ]
    for entry in plan.entries:
        course, step = entry.cell.course, entry.cell.step
        how = (
            f"{STEPS_TRIED} steps tried on {counted(step.trials or 1, 'trial')} each"
            if isinstance(step, Tune)
            else f"step {short(step)}"
        )
        label = " ".join(entry.label.split())
        lines.append(
            f"{label}: {counted(course.K, 'round')} of {counted(course.H, 'sample')}, {how}"
        )
    return to_yaml(plan.resolved) + "\n".join(f"# {line}" for line in lines)
