"""Quadratic clients whose noise is one impulse a lane, so that a round shows its own linear map."""

from collections.abc import Hashable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from clients.cohorts.cohort import Cohort
from clients.protocol.calls import DescentCall, GradientCall, Sums
from clients.protocol.replies import Description
from clients.protocol.requests import Train
from clients.support.arrays import Floats, Ints, square_root
from clients.support.noise import Noise


class Response(NamedTuple):
    """How each client's answer depends on what it is given. The first axis counts clients."""

    gain: Floats
    """The matrix that multiplies the call's inputs, which end in a constant 1."""
    covariance: Floats
    """The covariance that noise of variance 1 in each coordinate of each sample adds."""


class ImpulseCohort(Cohort):
    """The clients fᵢ(x) = ½xᵀAᵢx − bᵢᵀx, without noise but for one impulse in each lane.

    The noise of a round is a linear map of standard normal variables, which are numbered as calls
    first need them. In the trial `quiet` + j, variable j is 1 and the others are 0. Every lane must
    have the same keys, and the same clients at work.
    """

    values_a_chunk = 2**20

    def __init__(self, A: Floats, b: Floats, quiet: int) -> None:
        super().__init__(range(len(b)), b.shape[1], Noise())
        self.A, self.b, self.quiet = A, b, quiet
        self.variables = 0
        self.multiplications = 0.0
        """About what one lane has cost."""
        self._first_variable: dict[Hashable, int] = {}
        self._descents: dict[Hashable, Response] = {}

    def begin_round(self) -> None:
        """Number the variables anew."""
        self.variables, self._first_variable = 0, {}

    def describe(self) -> Description:
        raise NotImplementedError

    def has_kernel(self, request: Train) -> bool:
        return True

    def mean_gradient(self, call: GradientCall) -> Sums:
        clients, first = np.unique(call.turns.clients, return_index=True)
        gain = np.concatenate([self.A[clients], -self.b[clients, :, None]], axis=2)
        covariance = np.eye(self.dim) / call.turns.counts[first, None, None]
        return Sums(self._apply(Response(gain, covariance), call, [call.x]))

    def descend(self, call: DescentCall) -> Sums:
        averaging = b"" if call.averaging is None else call.averaging.tobytes()
        name = call.factors.tobytes(), averaging
        if name not in self._descents:
            self._descents = {name: self._descent(call)}
        clients = np.unique(call.turns.clients)
        response = Response(*(values[clients] for values in self._descents[name]))
        correction = np.zeros(call.x.shape) if call.correction is None else call.correction
        answers = self._apply(response, call, [call.x, correction])
        return Sums(*np.split(answers, answers.shape[1] // self.dim, axis=1))

    @cached_property
    def _eigenbases(self) -> tuple[Floats, Floats]:
        return np.linalg.eigh(self.A)

    def _descent(self, call: DescentCall) -> Response:
        """Return the response of x − y, and of the sum of the iterates if that is asked for.

        Each eigenvector of Aᵢ moves on its own. Going back from the last step, `to_y` and
        `to_velocity` say how much each answer changes with that step's y and velocity.
        """
        curvatures, basis = self._eigenbases
        momentum, prox = (0.0 if key is None else key[0] for key in (call.momentum, call.prox))
        answers = 1 if call.averaging is None else 2
        to_y, to_velocity, to_push = np.zeros((3, answers, *curvatures.shape))
        to_y[0], covariance = -1, np.zeros((answers, *to_y.shape))
        for t in reversed(range(len(call.factors))):
            to_velocity = momentum * to_velocity - call.step[0] * call.factors[t] * to_y
            to_push += to_velocity
            covariance += to_velocity[:, None] * to_velocity
            to_y += (curvatures + prox) * to_velocity
            if call.averaging is not None:
                to_y[1] += call.averaging[t]
        to_y[0] += 1

        def rotated(diagonals: Floats) -> Floats:
            return np.hstack([(basis * own[:, None]) @ basis.mT for own in diagonals])

        push = rotated(to_push)
        gains = [rotated(to_y - prox * to_push), push, -push @ self.b[:, :, None]]
        return Response(np.dstack(gains), np.dstack([rotated(column) for column in covariance]))

    def _apply(
        self, response: Response, call: GradientCall | DescentCall, inputs: list[Floats]
    ) -> Floats:
        """Return each lane's weighted sum of the answers. `response` has the call's clients."""
        given, turns = np.hstack([*inputs, np.ones((len(call.x), 1))]), call.turns
        if turns.lanes is None:  # only the sum is seen, and that needs far fewer variables
            gain = np.tensordot(turns.weights, response.gain, 1)
            covariance = np.tensordot(turns.weights**2, response.covariance, 1)
            name = call.samples.first, turns.clients.tobytes()
            return self._answer(name, gain, covariance, given, call.samples.trials)
        total = np.zeros((len(given), response.gain.shape[1]))
        for (client, rows), gain, covariance in zip(turns.by_client(), *response, strict=True):
            lanes = turns.lanes[rows]
            total[lanes] += turns.weights[rows, None] * self._answer(
                (call.samples.first, client),
                gain,
                covariance,
                given[lanes],
                call.samples.trials[lanes],
            )
        return total

    def _answer(
        self, name: Hashable, gain: Floats, covariance: Floats, given: Floats, trials: Ints
    ) -> Floats:
        if name not in self._first_variable:
            self._first_variable[name] = self.variables
            self.variables += len(gain)
            self.multiplications += gain.size + 200 * len(gain)
        answer = given @ gain.T
        variable = trials - self.quiet - self._first_variable[name]
        if (struck := (variable >= 0) & (variable < len(gain))).any():
            finite = np.isfinite(covariance).all()
            answer[struck] += square_root(covariance).T[variable[struck]] if finite else np.nan
        return answer
