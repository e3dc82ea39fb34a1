"""From rows as read to the features and targets that a linear model sees."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from clients.arrays import Floats
from clients.data.files import DataError


@dataclass(frozen=True)
class Preparation:
    """Features become (value − center) / scale, and then a constant 1 if `intercept`."""

    center: Floats
    scale: Floats
    intercept: bool
    classes: list[float] | None
    """The labels that become -1 and +1."""

    @classmethod
    def fit(
        cls, features: Any, targets: Floats, *, standardize: bool, intercept: bool, binary: bool
    ) -> "Preparation":
        center, scale = np.zeros(features.shape[1]), np.ones(features.shape[1])
        if standardize:
            if sparse.issparse(features):  # centering would fill in the zeros
                variance = features.power(2).mean(axis=0) - features.mean(axis=0) ** 2
            else:
                center, variance = features.mean(axis=0), features.var(axis=0)
            scale = np.sqrt(np.where(variance > 1e-14 * (features**2).mean(axis=0), variance, 1.0))
        classes = np.unique(targets).tolist() if binary else None
        if classes is not None and len(classes) != 2:
            shown = ", ".join(f"{label:g}" for label in classes[:5]) + ", ..." * (len(classes) > 5)
            raise DataError(
                f"logistic needs two label values; the data has {len(classes)}: {shown}"
            )
        return cls(center, scale, intercept, classes)

    def features(self, raw: Any) -> sparse.csr_array:
        centered = raw if sparse.issparse(raw) else sparse.csr_array(raw - self.center)
        columns = [centered @ sparse.diags_array(1 / self.scale)]
        if self.intercept:
            columns.append(sparse.csr_array(np.ones((raw.shape[0], 1))))
        return sparse.hstack(columns, format="csr").sorted_indices()

    def targets(self, raw: Floats) -> Floats:
        return np.where(raw == self.classes[1], 1.0, -1.0) if self.classes else raw.astype(float)
