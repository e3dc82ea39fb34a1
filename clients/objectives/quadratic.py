"""Quadratic clients, fᵢ(x) = ½xᵀAᵢx − bᵢᵀx, and a family of them with tunable heterogeneity."""

from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from clients import kernels
from clients.cohorts.cohort import Cohort, Reference
from clients.cohorts.compiled import CompiledCohort, plain
from clients.data.quadratics import read_quadratics
from clients.objectives._family import FamilyKeys, Spread
from clients.objectives._keys import Federation, Traits
from clients.protocol.calls import DescentCall, GradientCall, Sums
from clients.protocol.replies import Description
from clients.protocol.requests import Samples
from clients.support.arrays import Floats
from clients.support.errors import DataError
from clients.support.key_types import Positive
from clients.support.memory import require_memory
from clients.support.noise import Noise
from clients.support.sections import KeyFault


class QuadraticCohort(CompiledCohort):
    def __init__(self, ids: range, noise: Noise, A: Floats, b: Floats, start: Floats) -> None:
        """A [M, d, d], symmetric, and b [M, d] are those of all clients."""
        super().__init__(ids, b.shape[1], noise)
        self.A, self.b = np.ascontiguousarray(A[self.held]), np.ascontiguousarray(b[self.held])
        self.start = start

    def loss(self, client: int, x: Floats) -> Floats:
        return np.sum((x @ self.A[client] / 2 - self.b[client]) * x, axis=1)

    def gradient(self, client: int, x: Floats) -> Floats:
        return x @ self.A[client] - self.b[client]

    def own_loss(self, number: int, x: Floats, buffers: Floats | None, samples: Samples) -> Floats:
        """Return it above the client's least, as least squares has it. Strategies take powers of it."""
        loss, least = (
            super().own_loss(number, x, buffers, samples),
            self._least_losses[number - self.ids.start],
        )
        return loss if least is None else np.maximum(loss - least, 0)

    @cached_property
    def _least_losses(self) -> list[float | None]:
        best = map(self.client_minimizer, range(len(self.ids)))
        return [None if x is None else -b @ x / 2 for b, x in zip(self.b, best, strict=True)]

    def hessian(self, client: int, x: Floats) -> Floats:
        return self.A[client]

    def client_minimizer(self, client: int) -> Floats | None:
        convex = np.linalg.eigvalsh(self.A[client])[0] > 0
        return np.linalg.solve(self.A[client], self.b[client]) if convex else None

    def describe(self) -> Description:
        curvature = np.abs(np.linalg.eigvalsh(self.A)).max(axis=1)
        return Description(np.ones(len(self.ids)), curvature, self.start)

    def kernel_data(self, samples: Samples) -> Any:
        return kernels.quadratic.Quadratics(self.A, self.b)

    def mean_gradient(self, call: GradientCall) -> Sums:
        turns = call.turns
        is_everyone = turns.lanes is None and len(turns) == len(self.ids)
        if not is_everyone or not self._trains_in_kernels(call.x, turns):
            return super().mean_gradient(call)
        pooled = self.pooled_kernel_data(turns.weights)
        noise, samples = self.kernel_noise(call.samples), self.kernel_samples(call)
        total, work = np.zeros(call.x.shape), kernels.tiles.workspace(self.dim)
        kernels.quadratic.mean_gradient_pooled(pooled, noise, samples, plain(call.x), total, work)
        return Sums(total)

    def descend(self, call: DescentCall) -> Sums:
        if not (self.noise.averages_at_once and call.is_plain and len(call.factors) > 1):
            return super().descend(call)
        total, samples = np.zeros(call.x.shape), self.kernel_samples(call)
        steps, work = self.kernel_steps(call), kernels.tiles.workspace(self.dim)
        kernels.quadratic.descend_at_once(
            self._eigenbases,
            self.kernel_noise(call.samples),
            samples,
            steps,
            plain(call.x),
            total,
            work,
        )
        return Sums(total)

    @cached_property
    def _eigenbases(self) -> Any:
        values, vectors = np.linalg.eigh(self.A)
        into = plain(vectors.transpose(0, 2, 1))
        b = np.einsum("mij,mj->mi", into, self.b)
        return kernels.quadratic.Eigenbases(
            into, plain(vectors), values, plain(b), np.zeros(self.dim)
        )

    def pooled_kernel_data(self, weights: Floats) -> Any:
        A = (weights @ self.A.reshape(len(weights), -1)).reshape(1, self.dim, self.dim)
        return kernels.quadratic.Quadratics(A, (weights @ self.b)[None])

    def reference(self, weights: Floats) -> Reference:
        (A,), (b,) = self.pooled_kernel_data(weights)
        spectrum = np.linalg.eigvalsh(A)
        L = float(np.abs(spectrum).max())
        minimizer, _, rank, _ = np.linalg.lstsq(A, b, rcond=1e-14)
        slopes_on = (
            rank < self.dim and np.abs(A @ minimizer - b).max() > 1e-7 * np.abs(self.b).max()
        )
        if spectrum[0] < -1e-14 * L or slopes_on:
            warning = "The mean of the clients' objectives is unbounded below: it has no optimum."
            return Reference(L=L, warnings=[warning])
        return Reference(float(-b @ minimizer / 2), minimizer, L, max(float(spectrum[0]), 0.0))


class QuadraticFamily(QuadraticCohort):
    """Clients that differ in curvature and optimum, yet always average to f(x) = ½xᵀAx.

    Aᵢ = A^½(I + curvature·Eᵢ)A^½ and ∇fᵢ(0) = shift·uᵢ, where A = diag(spectrum). The Eᵢ and uᵢ
    average to zero, the largest |Eᵢ| is 1 and the mean |uᵢ|² is 1.
    """

    def __init__(self, ids: range, noise: Noise, spectrum: Floats, spread: Spread) -> None:
        M, dim = spread.M, len(spectrum)
        E = spread.deviations("curvature", dim * dim).reshape(M, dim, dim)
        E = E + E.transpose(0, 2, 1)
        if M > 1:
            eigenvalues = np.linalg.eigvalsh(E)
            # The extreme eigenvalue becomes -1. Aligned clients have both signs, up to rounding.
            lowest, highest = eigenvalues.min(), eigenvalues.max()
            E /= -lowest if spread.aligned or -lowest >= highest * (1 - 1e-9) else -highest
        A = np.diag(spectrum) + spread.curvature * np.sqrt(np.outer(spectrum, spectrum)) * E
        super().__init__(ids, noise, A, -spread.shifts(dim), np.full(dim, dim**-0.5))
        self.spectrum = spectrum

    def reference(self, weights: Floats) -> Reference:
        if np.ptp(weights):  # only the mean of all the clients is known
            return super().reference(weights)
        L, mu = float(self.spectrum.max()), float(self.spectrum.min())
        return Reference(0.0, np.zeros(self.dim), L, mu)


class Quadratic(FamilyKeys):
    kind: Literal["quadratic"]
    mu: Positive = 0.1
    L: Positive = 1.0
    file: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.file:
            self.refuse(sorted(self.idle_keys), "beside file")
        elif self.mu > self.L:
            key = "mu" if "mu" in self.model_fields_set else "L"
            raise KeyFault(key, f"mu ({self.mu:g}) cannot exceed L ({self.L:g})")
        elif self.dim == 1 and self.mu != self.L:
            raise KeyFault("dim", "one dimension has one curvature: give mu and L the same value")
        return self

    def build(self, federation: Federation) -> Cohort:
        if self.file:
            A, b = read_quadratics(Path(self.file))
            if federation.M not in (0, len(b)):
                raise DataError(f"is {federation.M}, but {self.file} holds {len(b)} clients", "M")
            federation.M = len(b)
            return QuadraticCohort(federation.ids, federation.noise, A, b, np.zeros(b.shape[1]))
        matrices = f"{federation.M:,} matrices of dimension {self.dim:,}"
        require_memory(4 * 8 * federation.M * self.dim**2, matrices, "objective.dim")
        spectrum = np.linspace(self.mu, self.L, self.dim)
        return QuadraticFamily(federation.ids, federation.noise, spectrum, self.spread(federation))

    @property
    def files(self) -> dict[str, str]:
        return {self.file: "file"} if self.file else {}

    @property
    def idle_keys(self) -> set[str]:
        return set(Quadratic.model_fields) - {"kind", "file"} if self.file else set()

    @property
    def traits(self) -> Traits:
        key = "file" if self.file else ""
        return Traits(brings_clients=key, sets_M=bool(key), is_quadratic=True, is_convex=True)
