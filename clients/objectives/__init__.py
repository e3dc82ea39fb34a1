"""The objectives. Each file or package here adds its `ObjectiveKeys` to scenarios."""

from clients.objectives._keys import ObjectiveKeys
from clients.support.sections import defined_in


def built_in() -> list[type[ObjectiveKeys]]:
    found = defined_in(__name__, ObjectiveKeys)
    return [keys for keys in found if keys.model_fields["kind"].annotation is not str]
