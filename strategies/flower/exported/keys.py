"""The algorithm that a Flower strategy's arguments describe."""

from collections.abc import Mapping
from typing import Any

from clients.support import plugins
from clients.support.sections import KeyFault
from strategies import ALIASES, built_in
from strategies.assembly import Assembly, assemble, load
from strategies.flower.counterparts import OUR_KEYS
from strategies.flower.exported.limits import why_not_exported


def assembled(kind: Any, given: Mapping[str, Any], attributes: Mapping[str, Any]) -> Assembly:
    """Return the algorithm with the `given` keys, and any that were since set as `attributes`.

    A ValueError says what is wrong.
    """
    kind = _by_reference(kind)
    if not plugins.references(kind) and kind not in (*built_in(), *ALIASES):
        raise ValueError(
            f"{kind!r} is neither a fedbatch.Algorithm nor one of: {', '.join(built_in())}"
        )
    defaults = load(kind).key_values
    changed = {n: v for n, v in attributes.items() if n in defaults and v != defaults[n]}
    keys = {name: _by_reference(value) for name, value in {**given, **changed}.items()}
    try:
        if "output" in keys:
            raise KeyFault(
                "output", "Flower returns the last model. Average others in an evaluate_fn."
            )
        assembly = assemble(kind, keys)
        for name in assembly.searches:
            raise KeyFault(name, "cannot be tuned here. Tune it in a scenario.")
        assembly.algorithm.aggregator.require_keys()
    except KeyFault as error:
        name = ".".join(map(str, error.path))
        ours = OUR_KEYS.get(name, name)
        raise ValueError(
            f"{name}: {error if ours == name else f'that is called {ours} here.'}"
        ) from None
    finally:
        plugins.forget([kind, keys])
    if reason := why_not_exported(assembly.algorithm):
        raise ValueError(f"{plugins.shown(kind)} cannot run in an app of your own: {reason}.")
    return assembly


def _by_reference(value: Any) -> Any:
    return plugins.register(value) if hasattr(value, "traits") else value
