"""How clients differ from each other at the global optimum."""

from typing import Any, TypedDict

import numpy as np

from clients.cohorts.cohort import Cohort
from clients.support.arrays import Floats

_LISTED = 64


class Differences(TypedDict, total=False):
    """How clients differ at the global optimum. What is not known is left out.

    Attributes:
        zeta: The root mean square of the clients' gradients, which pull FedAvg away.
        dissimilarity: The largest spectral norm of a client's Hessian less the global one.
        eigenvalues: The lowest and highest of any client, which bound a stable local step.
        clients: The figures of up to 64 clients, evenly picked.
    """

    zeta: float
    dissimilarity: float
    eigenvalues: tuple[float, float]
    clients: list[dict[str, Any]]


def client_differences(cohort: Cohort, weights: Floats, minimizer: Floats | None) -> Differences:
    if minimizer is None:
        return {}
    everyone = range(len(weights))
    pulls = np.array([np.linalg.norm(cohort.gradient(i, minimizer[None])) for i in everyone])
    columns: dict[str, Any] = {"client": everyone, "weight": weights, "pull": pulls}
    found: Differences = {"zeta": np.sqrt(weights @ pulls**2)}
    if cohort.hessian(0, minimizer) is not None:
        hessians = np.array([cohort.hessian(i, minimizer) for i in everyone])
        mean = np.tensordot(weights, hessians, 1)
        spectra = np.linalg.eigvalsh(hessians)
        columns |= {"lowest": spectra[:, 0], "highest": spectra[:, -1]}
        found["dissimilarity"] = np.abs(np.linalg.eigvalsh(hessians - mean)).max()
        found["eigenvalues"] = spectra.min(), spectra.max()
    listed = np.unique(np.linspace(0, len(weights) - 1, _LISTED).round().astype(int)).tolist()
    found["clients"] = [{name: column[i] for name, column in columns.items()} for i in listed]
    if cohort.dim == 2:
        for client in found["clients"]:
            client["minimizer"] = cohort.client_minimizer(client["client"])
    return found
