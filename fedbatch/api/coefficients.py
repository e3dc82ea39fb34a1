"""A saved linear model in its columns' own units, and coefficients.csv."""

import math
import re
from dataclasses import dataclass
from itertools import repeat

import numpy as np
import pandas as pd

from clients.data.formats import DIGITS_DIVIDED_BY, bundled_features
from clients.data.labels import shown
from clients.data.preparation import Preparation
from clients.data.rows import NUMBER
from clients.support.arrays import Floats
from fedbatch.api.models import bundled_set, restored
from fedbatch.experiment.plan import Plan
from fedbatch.results.data import ResultData, SavedClients, StoredModel
from fedbatch.results.table import spreadsheet_text

_MOST_LINES = 2_000_000


@dataclass(frozen=True)
class LinearModel:
    """The server's model, and after it any clients' own.

    Attributes:
        numbers: The names of the numeric columns.
        weights: Each model's coefficients, as [models, features, outputs]. The features are the
            preparation's without the constant, and unscaled. Two classes have one output, the second's logit.
        intercepts: Each model's, as [models, outputs].
    """

    prepared: Preparation
    numbers: list[str]
    weights: Floats
    intercepts: Floats
    clients: SavedClients | None

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, model: StoredModel, bundled: str | None) -> "LinearModel | None":
        """Return the model, if it is linear and has columns. `bundled` names a set of scikit-learn's."""
        objective, saved = restored(model)
        if not (objective.traits.is_linear and (prepared := saved.preparation)):
            return None
        models = np.vstack([saved.x, *([model["own"]] if "own" in model else [])])
        weights = models.reshape(len(models), prepared.width, -1)
        if weights.shape[2] == 2:
            weights = weights[..., 1:] - weights[..., :1]
        count, features = len(prepared.center), prepared.width - prepared.intercept
        weights[:, :count] /= np.array(prepared.scale)[:, None]
        intercepts = (
            weights[:, features:].sum(axis=1) - np.array(prepared.center) @ weights[:, :count]
        )
        if bundled == "digits":
            weights[:, :count] /= DIGITS_DIVIDED_BY
        names = prepared.names or [str(prepared.first_index + n) for n in range(count)]
        if bundled and len(own := bundled_features(bundled)) == count:
            names = own
        return cls(prepared, names, weights[:, :features], intercepts, SavedClients.of(model))

    def frame(self) -> pd.DataFrame:
        """Return a line for each model, class and feature. Of two classes, it has the positive one's."""
        prepared, classes = self.prepared, self.prepared.classes or [""]
        features = [("(intercept)", "", math.nan)]
        features += zip(self.numbers, repeat(""), prepared.fill or repeat(math.nan))
        features += [(self.numbers[place], "(missing)", math.nan) for place in prepared.indicators]
        for name, values in prepared.categories.items():
            features += [(name, value or "(missing)", math.nan) for value in values]
        numbers = np.concatenate([self.intercepts[:, None], self.weights], axis=1)
        if len(classes) == 2:
            classes, numbers = [classes[prepared.positive]], numbers * (2 * prepared.positive - 1)
        clients = pd.DataFrame({"client": ["", *(self.clients.names if self.clients else [])]})
        labels = pd.DataFrame({"class": list(map(shown, classes))})
        columns = pd.DataFrame(features, columns=["feature", "value", "missing_as"])
        for names, keys in ((clients, ["client"]), (columns, ["feature", "value"])):
            names[keys] = names[keys].map(_as_text)
        frame = clients.merge(labels.map(_as_text), how="cross").merge(columns, how="cross")
        frame.insert(4, "coefficient", numbers.swapaxes(1, 2).ravel())
        return (
            frame
            if not self.clients or self.clients.serves_others
            else frame[len(frame) // len(clients) :]
        )


def _as_text(text: str) -> str:
    return text if re.fullmatch(NUMBER, text) else spreadsheet_text(text)


def linear_model(results: ResultData, cell: int) -> LinearModel | None:
    return LinearModel.of(results.models[cell], bundled_set(results, cell))


def has_coefficients(plan: Plan) -> bool:
    """Return whether a run writes coefficients.csv."""
    strategies = [each for each in plan.planned_cells if not each.baseline]
    linear = [
        each
        for each in strategies
        if each.info.preparation and each.scenario.objective.traits.is_linear
    ]
    lines = (
        each.info.dim * (1 + each.info.M * each.cell.spec.algorithm().has_own_models)
        for each in linear
    )
    return 0 < sum(lines) <= _MOST_LINES


def coefficients_text(results: ResultData) -> str:
    frames = []
    for cell, row in enumerate(results.rows):
        if model := linear_model(results, cell):
            frames.append(frame := model.frame())
            frame.insert(0, "label", spreadsheet_text(row.label))
            frame.insert(0, "cell", cell)
    return pd.concat(frames).to_csv(index=False, lineterminator="\n")
