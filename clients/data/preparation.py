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
            if sparse.issparse(features):  # centring fills in zeros, so only where they are few
                mean = features.mean(axis=0)
                center = np.where(features.count_nonzero(axis=0) > features.shape[0] / 2, mean, 0)
                variance = _centred(features, center).power(2).mean(axis=0) - (mean - center) ** 2
            else:
                center, variance = features.mean(axis=0), features.var(axis=0)
            scale = np.sqrt(np.where(variance > 1e-24 * (features**2).mean(axis=0), variance, 1.0))
        classes = np.unique(targets).tolist() if binary else None
        if classes is not None and len(classes) != 2:
            shown = ", ".join(f"{label:g}" for label in classes[:5]) + ", ..." * (len(classes) > 5)
            raise DataError(
                f"logistic needs two label values; the data has {len(classes)}: {shown}"
            )
        return cls(center, scale, intercept, classes)

    def features(self, raw: Any) -> sparse.csr_array:
        columns = [_centred(raw, self.center) @ sparse.diags_array(1 / self.scale)]
        if self.intercept:
            columns.append(sparse.csr_array(np.ones((raw.shape[0], 1))))
        return sparse.hstack(columns, format="csr").sorted_indices()

    def targets(self, raw: Floats) -> Floats:
        return np.where(raw == self.classes[1], 1.0, -1.0) if self.classes else raw.astype(float)


def _centred(features: Any, center: Floats) -> sparse.csr_array:
    everywhere = sparse.csr_array(np.ones((features.shape[0], 1))) @ sparse.csr_array(center[None])
    return sparse.csr_array(features) - everywhere
