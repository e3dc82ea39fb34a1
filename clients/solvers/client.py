"""What the clients' parts of an algorithm have at hand."""

from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from clients.protocol.calls import DescentCall, GradientCall, Gradients, Sums
from clients.protocol.requests import Train
from clients.protocol.turns import Turns
from clients.support import streams
from clients.support.arrays import Arrays, Floats, Ints, checked, read_only, rows_of
from clients.support.errors import DataError
from clients.support.parts import is_zero


class Client:
    """Many clients at once. Each lane of an array is one client in one trial.

    Attributes:
        round: The round's number, from 0.
        H: The number of samples that each lane may draw.
        x: The server's model.
        shared: What else the server sent, by name.
        own_buffers: The buffers of each client's own model, if it keeps any.
        unsent: How far the solver has moved the layers that stay with the client.
    """

    def __init__(self, cohort: Gradients, request: Train, turns: Turns, lanes: Any) -> None:
        """`lanes` picks the request's lanes, and the `turns` number them anew."""
        self._cohort, self._request, self._turns, self._lanes = cohort, request, turns, lanes
        self._passes: list[Client] = []
        self._scale: Any = 1.0 if request.steps.scale is None else request.steps.scale[lanes]
        self._samples, self._step = (
            request.samples.at(lanes),
            request.steps.base[lanes] * self._scale,
        )
        self._trials = self._samples.trials
        if (redrawn := request.samples.client_trials) is not None:
            self._samples = replace(self._samples, trials=redrawn[lanes, turns.clients])
        self._accounted: dict[str, int] = {}
        if privacy := self._samples.privacy:
            singles = privacy.passes * int(turns.counts.max())
            self._accounted = {"mean": privacy.means, "single": singles, "pass": 0}
        self._correction: Any = None
        self._prox: Any = 0.0
        self._used = self._draws = 0
        self._drawer, self._moved = "plugin", False
        self.round, self.H = request.steps.round, int(turns.counts.max())
        self.x, self.shared = read_only(request.x[lanes]), rows_of(request.shared, lanes)
        self._kept: Arrays = {} if request.buffers is None else {"buffers": request.buffers[lanes]}
        self.own_buffers: Any = None
        self.unsent: Any = 0.0

    @property
    def number(self) -> Any:
        """Each lane's client, as [lanes, 1]."""
        return self._turns.clients[:, None]

    @cached_property
    def steps(self) -> Floats:
        """The H step sizes, tuned and scheduled, each as [lanes, 1]."""
        return self._factors[:, None, None] * self._step[:, None]

    @property
    def total_step(self) -> Floats:
        """The sum of the `steps`."""
        return self._step[:, None] * self._factors.sum()

    @property
    def message_scale(self) -> Any:
        """The schedule's factor that the server has yet to put on the message."""
        if not self._request.algorithm.solver.sends_gradient:
            return 1.0
        return self._request.steps.factors()[0] * np.reshape(self._scale, (-1, 1))

    @property
    def server_factor(self) -> Any:
        """The factor that makes a change of the model of the solver's message."""
        is_gradient = self._request.algorithm.solver.sends_gradient
        return self._request.steps.factors()[0] * self._step[:, None] if is_gradient else 1.0

    def gradient(self, y: Floats) -> Floats:
        """Return the gradient at y, on the next of this round's H samples."""
        if self._used == self.H:
            raise ValueError(
                f"a round has H = {self.H} samples, and each gradient uses one. "
                "`client.again()` goes through the same ones once more."
            )
        self._account("single", 1)
        return self._gradient(y, self._one_sample_each, 1)

    def mean_gradient(self, y: Floats) -> Floats:
        """Return the mean gradient at y, on all the samples that this round has left."""
        if self._used == self.H:
            raise ValueError(f"this round's H = {self.H} samples are used up")
        left = (
            replace(self._turns, counts=self._turns.counts - self._used)
            if self._used
            else self._turns
        )
        self._account("mean", 1)
        return self._gradient(y, left, self.H - self._used)

    def again(self) -> "Client":
        """Return the same clients back at their first sample, with nothing added to their gradients."""
        other = Client(self._cohort, self._request, self._turns, self._lanes)
        other.own_buffers, other._accounted = self.own_buffers, self._accounted
        if self._accounted:  # one batch that served twice would tell more than ε allows
            self._accounted["pass"] += 1
            other._samples = replace(
                other._samples, stream=f"{other._samples.stream} pass {self._accounted['pass']}"
            )
        self._passes.append(other)
        return other

    def start_from(self, own: Floats, step: Any = None) -> None:
        """Take the client's own model for `x` from now on, with its own buffers and any other step."""
        self.x = read_only(checked(own, self.x.shape, "the model to start from"))
        if self.own_buffers is not None:
            self.buffers = self.own_buffers
        if step is not None:
            self._step = np.broadcast_to(step, (len(own), 1))[:, 0] * self._scale
            vars(self).pop("steps", None)

    @property
    def buffers(self) -> Any:
        """The model's buffers as they are now, or None."""
        return self._kept.get("buffers")

    @buffers.setter
    def buffers(self, values: Floats) -> None:
        self._kept["buffers"] = values

    @property
    def last_buffers(self) -> Any:
        """The buffers that the last pass through the samples has left."""
        return self._every_pass()[-1].buffers

    def training_loss(self) -> Floats:
        """Return each lane's loss at the server's model on all of its client's rows, as [lanes, 1]."""
        self._account("loss", 1)
        losses, buffers = np.zeros((len(self.x), 1)), self.buffers
        for client, lanes in self._turns.by_client():
            own = None if buffers is None else buffers[lanes]
            losses[lanes, 0] = cast(Any, self._cohort).own_loss(
                client, self.x[lanes], own, self._samples.at(lanes)
            )
        return losses

    def ridge_fit(self, ridges: Floats, place: Ints) -> Floats:
        """Return the linear model that each lane's client would fit by itself, at the ridge in its place."""
        self._account("fit", 1)
        fits = np.zeros_like(self.x)
        for client, lanes in self._turns.by_client():
            fits[lanes] = cast(Any, self._cohort).ridge_fits(client, ridges)[place[lanes]]
        return fits

    def add_to_gradients(self, correction: Floats | None = None, prox: Any = 0.0) -> None:
        """Add `correction` + prox·(y − x) to every gradient from now on."""
        if correction is not None:
            correction = checked(correction, self.x.shape, "the correction of the gradients")
            self._correction = (
                correction if self._correction is None else self._correction + correction
            )
        self._prox = self._prox + prox

    def random(self, size: int = 1, shared: bool = False) -> Floats:
        """Return [lanes, size] uniform draws. All of a trial's clients get the same if `shared`."""
        self._draws += 1
        samples, clients = self._samples, 0 if shared else self._turns.clients
        key = streams.stream_key(samples.stream, f"{self._drawer} {self._draws} {shared}")
        return streams.uniforms(key, self._trials, clients, samples.first, size)

    def spent(self) -> Ints:
        """Return the samples that each turn has drawn so far and its gradients on them, as [2, turns]."""
        each = np.minimum(self._turns.counts, [[own._used] for own in self._every_pass()])
        return np.stack([each.max(axis=0), each.sum(axis=0)])

    def draw_for(self, part: str) -> None:
        """Give the next part a random stream of its own."""
        self._drawer, self._draws = part, 0

    @property
    def has_kernel(self) -> bool:
        return self._cohort.has_kernel(self._request)

    def descend(self, momentum: Any) -> Floats:
        """Return local SGD's message, from the cohort's kernel."""

        def by_lane(key: Any) -> Floats | None:
            return None if is_zero(key) else np.broadcast_to(key, (len(self.x), 1))[:, 0]

        call = DescentCall(
            *(self.x, self._samples, self._turns, self._step, self._factors),
            buffers=self.buffers,
            momentum=by_lane(momentum),
            prox=by_lane(self._prox),
            correction=self._correction,
            averaging=self._averaging,
        )
        self._account("single", self.H)
        self._used, self._moved = self.H, True
        sums = self._cohort.descend(call)
        self._kept |= {
            name: v for name, v in zip(Sums._fields[1:], sums[1:], strict=True) if len(v)
        }
        return sums.result

    @property
    def records(self) -> Arrays:
        """What is measured along the way, and is no part of any message.

        That is a model's `buffers`, the samples' `losses`, and for an averaged output the weighted
        sum of the `iterates`, with its `weight`. The iterates are the points where gradients were
        taken. A solver that never left x counts it once a round.
        """
        request, records = self._request, dict(self._kept)
        if not request.wanted.losses:
            records.pop("losses", None)
        if self._averaging is not None:
            shares = self._turns.totals(self._turns.weights, len(self.x)) * np.ones(
                (len(self.x), 1)
            )
            if self._moved:
                return records | {"weight": shares * self._averaging[: self._used].sum()}
            weight = shares * request.steps.output_weights(request.wanted.output)
            records |= {"iterates": weight * self.x, "weight": weight}
        return records

    def _account(self, kind: str, count: int) -> None:
        """Under row privacy, refuse to read the rows more often than its ε has counted."""
        if self._accounted:
            self._accounted[kind] = self._accounted.get(kind, 0) - count
            if self._accounted[kind] < 0:
                raise DataError(
                    "privacy for each row counts one mean_gradient a turn of a solver that sends a gradient, "
                    f"or else H gradients, and {self._request.algorithm.name} reads the rows otherwise"
                )

    def _every_pass(self) -> list["Client"]:
        return [self, *(each for other in self._passes for each in other._every_pass())]

    def _gradient(self, y: Floats, turns: Turns, count: int) -> Floats:
        if np.shape(y) != self.x.shape:
            raise DataError(
                f"a gradient was asked for at the shape {np.shape(y)}, not {self.x.shape}"
            )
        samples, kept, used = self._samples, self._kept, self._used
        samples = replace(samples, first=samples.first + used) if used else samples
        sums = self._cohort.mean_gradient(GradientCall(y, samples, turns, self.buffers))
        self._used += count
        if len(sums.buffers):
            kept["buffers"] = sums.buffers
        if len(sums.losses):
            updates = 1 if self._request.algorithm.solver.sends_gradient else self.H
            losses = kept.setdefault("losses", np.zeros((len(y), updates)))
            losses[:, used : self._used] = sums.losses
        if self._averaging is not None:
            self._moved = self._moved or y is not self.x
            kept["iterates"] = (
                kept.get("iterates", 0) + self._averaging[used : self._used].sum() * y
            )
        gradient = sums.result if self._correction is None else sums.result + self._correction
        return gradient if is_zero(self._prox) else gradient + self._prox * (y - self.x)

    @cached_property
    def _one_sample_each(self) -> Turns:
        return replace(self._turns, counts=np.ones_like(self._turns.counts))

    @cached_property
    def _factors(self) -> Floats:
        return self._request.steps.factors(self.H)

    @cached_property
    def _averaging(self) -> Floats | None:
        """The iterates' weights in an averaged output."""
        output = self._request.wanted.output
        return None if output == "last" else self._request.steps.output_weights(output, self.H)
