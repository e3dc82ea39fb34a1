"""The exact law of a linear method's final error on quadratic clients.

No algorithm is written a second time. A round is an affine map of the state and the noise, and one
round of the algorithm itself, with a lane for each of their coordinates, reads that map off.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clients.cohorts.cohort import Cohort
from clients.protocol.turns import Turns
from clients.support.arrays import Floats
from clients.support.noise import HEAVY_TAILED
from fedbatch.engine.jobs import Job
from fedbatch.engine.trajectory import Trajectory
from fedbatch.experiment.cells import RunSpec
from fedbatch.experiment.problems.problem_info import ProblemInfo
from fedbatch.tails.impulses import ImpulseCohort
from fedbatch.tails.quadratic_form import QuadraticForm
from strategies.federation.server import ServerState

MOST_STATE = 1000
MOST_OPERATIONS = 3e10
MOST_CELLS = 1000
_A_ROUND, _A_LOCAL_STEP = 1e7, 1e5
"""Count Python's own work, as operations."""


class NoLaw(Exception):
    """The reason why the law is not known."""


@dataclass(frozen=True)
class Affine:
    """The map z → Pz + q + N(0, W)."""

    P: Floats
    q: Floats
    W: Floats

    def then(self, later: "Affine") -> "Affine":
        P = later.P
        return Affine(P @ self.P, P @ self.q + later.q, P @ self.W @ P.T + later.W)

    def repeated(self, after: "Affine", times: int) -> "Affine":
        """Return `after`, followed by this map so many times."""
        power = self
        while times > 2:
            after = after.then(power) if times % 2 else after
            power, times = power.then(power), times // 2
        for _ in range(times):
            after = after.then(power)
        return after


def is_gaussian(spec: RunSpec) -> bool:
    """Return whether the law is that of the trials. Under other light noise it only bounds theirs."""
    return spec.problem.noise.kind == "gaussian" or spec.problem.deterministic


@np.errstate(all="ignore")  # a diverging method is a result, not a fault
def final_law(
    spec: RunSpec, step: float, info: ProblemInfo, clients: Callable[[], Cohort], share: float = 1.0
) -> QuadraticForm:
    """Return the law of the final suboptimality under Gaussian noise of the problem's variance.

    `clients` is called only if the law applies. `share` is this instance's share of
    the operations allowed. Raises `NoLaw`.
    """
    _require_law(spec, info)
    cohort = clients()
    rounds = _Rounds(spec, step, info, cohort)
    alike = (
        spec.schedule.is_constant
        and spec.output != "weighted"
        and not spec.has_plugins  # a user's part may look at the round
    )
    products = 6 * np.log2(spec.K) if alike else 4 * spec.K
    operations = rounds.operations * (1 if alike else spec.K) + products * rounds.size**3 / 8
    if operations > share * MOST_OPERATIONS:
        raise NoLaw(
            f"it would take {operations / share:.0e} operations, and the limit is {MOST_OPERATIONS:.0e}"
        )
    size = rounds.size
    law = Affine(np.zeros((size, 0)), rounds.start, np.zeros((size, size)))
    if alike:
        law = rounds.read(0).repeated(law, spec.K)
    for index in () if alike else range(spec.K):
        law = law.then(rounds.read(index))
    own, weight = (
        (slice(info.dim), 1.0) if spec.output == "last" else (slice(-1 - info.dim, -1), law.q[-1])
    )
    return QuadraticForm.of(
        np.tensordot(info.weights, rounds.A, 1),
        law.q[own] / weight - info.reference.minimizer,
        law.W[own, own] / weight**2 * cohort.noise.variance(info.dim),
    )


def _require_law(spec: RunSpec, info: ProblemInfo) -> None:
    """Raise `NoLaw` unless the method is linear, the clients quadratic and the noise light."""
    problem, algorithm = spec.problem, spec.algorithm()
    conditions = {
        "the clients are not quadratic": not problem.objective.traits.is_quadratic,
        "rows are drawn at random": problem.population
        or (problem.has_rows and problem.batch_size != "full"),
        "the minimizer is not known": info.reference.minimizer is None,
        f"{problem.noise.kind} noise has heavy tails": problem.noise.kind in HEAVY_TAILED,
        "not every client answers honestly in every round": spec.fault,
        "not every client counts in every round": not spec.all_count,
        "the number of rounds is not known beforehand": spec.timing.is_open_ended,
        "the method is not linear": not (
            algorithm.has("linear") and algorithm.has("deterministic")
        ),
    }
    for condition, fails in conditions.items():
        if fails:
            raise NoLaw(condition)


class _Rounds:
    """A run's rounds as maps of one vector.

    It has the model, the rest of the server's state, the clients' state and, for an averaged output,
    the sum of the iterates and its weight.
    """

    def __init__(self, spec: RunSpec, step: float, info: ProblemInfo, cohort: Cohort) -> None:
        self.job = Job(spec, info.description, "law", {"step": (step,)}, range(1))
        self.averaged = spec.output != "last"
        first = Trajectory(self.job)
        state, self.everyone = (
            first.state,
            Turns(np.arange(info.M), np.zeros(info.M, int), info.weights),
        )
        self.shapes = {name: v.shape[1:] for name, v in (state.arrays).items()}
        self.client_shapes = {name: v.shape[1:] for name, v in state.clients.rows.items()}
        self.start = self._packed(state, np.zeros((1, (info.dim + 1) * self.averaged)))[0]
        self.size = len(self.start)
        if self.size > MOST_STATE:
            raise NoLaw(
                f"the method's state has {self.size:,} numbers, and the limit is {MOST_STATE:,}"
            )
        local_steps = 0 if spec.algorithm().solver.sends_gradient else spec.H
        fixed = _A_ROUND + 10 * info.M * info.dim**3
        fixed += local_steps * (_A_LOCAL_STEP + 20 * info.M * info.dim)
        origin = np.zeros(info.dim)
        hessians = (cohort.hessian(client, origin) for client in range(info.M))
        if fixed > MOST_OPERATIONS or (A := next(hessians)) is None:
            raise NoLaw(
                f"one round would take more than the limit of {MOST_OPERATIONS:.0e} operations"
            )
        self.A = np.array([A, *hessians])
        b = -np.vstack([cohort.gradient(client, origin[None]) for client in range(info.M)])
        # Lanes as far from 0 as the optimum is, or rounding in q would spoil P.
        self.reach = max(1.0, float(np.abs(np.asarray(info.reference.minimizer)).max()))
        self.clients = ImpulseCohort(self.A, b, quiet=self.size + 2)
        self._play(first, self.start[None], 0)  # counts the variables
        self.lanes = self.size + 2 + self.clients.variables
        self.operations = fixed + self.lanes * (self.clients.multiplications + self.size**2 / 8)

    def read(self, index: int) -> Affine:
        """Return one round's map, from lanes at 0, at a test point, at each unit vector and at each impulse."""
        size, probe = self.size, np.cos(np.arange(self.size))
        before = np.zeros((self.lanes, size))
        before[1], before[2 : size + 2] = self.reach * probe, self.reach * np.eye(size)
        self.clients.begin_round()
        after = self._play(Trajectory(replace(self.job, trials=range(self.lanes))), before, index)
        q, changes = after[0], after[1:] - after[0]
        P, noise = changes[1 : size + 1].T / self.reach, changes[size + 1 :]
        bent = np.abs(P @ before[1] - changes[0]).max() > 1e-8 * np.abs(after[: size + 2]).max()
        if bent or self.clients.variables > len(noise):
            raise NoLaw("the method is not linear, though its parts say so")
        return Affine(P, q, noise.T @ noise)

    def _play(self, trajectory: Trajectory, before: Floats, index: int) -> Floats:
        """Return the vectors after one round of the algorithm."""
        state, server, lanes, M = (
            trajectory.state,
            trajectory.server,
            len(before),
            len(self.everyone),
        )
        widths = [int(np.prod(shape)) for shape in self.shapes.values()]
        widths += [M * int(np.prod(shape)) for shape in self.client_shapes.values()]
        pieces = iter(np.split(before, np.cumsum(widths), axis=1))
        state.arrays = {
            name: next(pieces).reshape(lanes, *shape) for name, shape in self.shapes.items()
        }
        own = {
            name: next(pieces).reshape(lanes, M, -1).swapaxes(0, 1).reshape(M * lanes, *shape)
            for name, shape in self.client_shapes.items()
        }
        state.clients.store(self.everyone, {}, own, self.everyone.weights)
        asked = server.ask(state, index)
        reply: Any = self.clients.answer(asked.request)
        server.update(state, asked, reply)
        sums = next(pieces)
        if self.averaged:
            sums = sums + np.hstack([reply.records["iterates"], reply.records["weight"]])
        return self._packed(state, sums)

    def _packed(self, state: ServerState, sums: Floats) -> Floats:
        lanes, M = len(sums), len(self.everyone)
        server = [state.arrays[name].reshape(lanes, -1) for name in self.shapes]
        clients = [
            rows.reshape(M, lanes, -1).swapaxes(0, 1).reshape(lanes, -1)
            for rows in state.clients.of(self.everyone).values()
        ]
        return np.hstack([*server, *clients, sums])
