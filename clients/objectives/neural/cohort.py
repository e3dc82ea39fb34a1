"""Clients that train a torch module."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from clients.cohorts.cohort import Cohort, Reference
from clients.cohorts.private_rows import private_mean_gradient
from clients.data.client_data import ClientData
from clients.data.folds import FOLDS
from clients.objectives.neural import stacking
from clients.objectives.neural.at_once import mean_gradient_at_once
from clients.objectives.neural.evaluation import Chunk, Evaluator, Groups, Reading, Scored
from clients.objectives.neural.faults import Diverged, blaming
from clients.objectives.neural.flat import Flat, as_numbers, as_real
from clients.objectives.neural.layers import named_layers
from clients.objectives.neural.perceptron import PerceptronTrainer
from clients.objectives.neural.trainer import Trainer, Turn
from clients.objectives.neural.zero_gradients import require_gradient
from clients.protocol.calls import DescentCall, GradientCall, Sums
from clients.protocol.replies import Description, Evaluation, OwnModels, Reply
from clients.protocol.requests import Evaluate, Request, Samples, Train
from clients.support.arrays import Floats, Ints

_FEWEST_AT_ONCE = 6
"""The fewest batches that repay the cost of a call through torch.func."""
_TURNS_STACKED = 128

Work = Callable[[Flat, Turn, int], tuple[Tensor, Tensor | None]]
"""A function that takes a turn of so many samples, and returns its result and any sum of iterates."""


class TorchCohort(Cohort):
    def __init__(
        self,
        ids: range,
        trainer: Trainer,
        evaluators: dict[str, Evaluator],
        client_data: ClientData,
        warnings: list[str],
        holds_all: bool,
    ) -> None:
        """There is an evaluator of the `training` rows, and one for each role of held-out ones."""
        self.trainer, self.evaluators = trainer, evaluators
        self.client_data, self.warnings, self.holds_all = client_data, warnings, holds_all
        self.start, self.start_buffers = as_numbers(trainer.net.vector), trainer.net.buffers
        super().__init__(ids, len(self.start), trainer.noise)
        profile, batches = trainer.profile, trainer.batches
        self.sizes, self.batch_size, self.l2 = (
            trainer.examples.sizes,
            batches.size if batches else None,
            trainer.l2,
        )
        self.has_exact_batches = exact = bool(batches) and self.noise.kind == "none"
        self.stacks = exact and profile.stacks
        self.batches_fused = (
            profile.rows_fused // batches.size if batches and exact and profile.fuses else 0
        )
        if self.stacks:
            self.values_a_chunk = _TURNS_STACKED * self.dim

    def describe(self) -> Description:
        net, splitting = self.trainer.net, self.trainer.profile.splitting
        return replace(
            self.client_data.describe(np.ones(len(self.ids)), self.start),
            buffers=self.start_buffers,
            shapes=dict(
                zip(net.names, (list(view.shape) for view in net.views(net.vector)), strict=True)
            ),
            tensors=[as_real(tensor).numel() for tensor in net.tensors],
            layers=named_layers(net),
            mixes_rows=splitting.mixes or not splitting.averages,
            itemsize=net.vector.element_size(),
            turns_at_once=_TURNS_STACKED if self.stacks else 1,
        )

    def reference(self, weights: Floats) -> Reference:
        require_gradient(self.trainer, self.trainer.net.tensor(self.start))
        frozen = Flat(self.trainer.module, self.trainer.profile.every_buffer).frozen_summary()
        return Reference(row_sigma=None, warnings=self.warnings, frozen=frozen)

    def answer(self, request: Request) -> Reply:
        if (
            isinstance(request, Train)
            and request.steps.round == 0
            and self.holds_all
            and len(request.x)
        ):
            x0 = request.x[0]
            if not np.array_equal(x0, self.start):
                require_gradient(self.trainer, self.trainer.net.tensor(x0))
        return super().answer(request)

    def has_kernel(self, request: Train) -> bool:
        """Return false where local steps are quicker with all the turns stacked, a step at a time."""
        turns = len(request.turns) * (len(request.x) if request.turns.lanes is None else 1)
        is_gradient = request.algorithm.solver.sends_gradient
        stacks = self.stacks and turns >= _FEWEST_AT_ONCE
        return not request.samples.privacy and (is_gradient or not stacks)

    def row_gradients(
        self, client: int, x: Floats, places: Ints, drawn: tuple[str, str]
    ) -> Iterator[Floats]:
        trainer, (stream, purpose) = self.trainer, drawn
        net, rows = trainer.net, trainer.examples.starts[client] + places[:, None]
        net.load(vector := net.tensor(x), None, training=True)
        size = 2 * _TURNS_STACKED if trainer.profile.stacks and not trainer.profile.random else 1
        for own in (rows[start : start + size] for start in range(0, len(rows), size)):
            try:
                with blaming(self.ids[client], "training"):
                    if len(own) > 1 and np.isfinite(x).all():
                        vectors = vector.expand(len(own), -1)
                        batches, buffers = trainer.examples.take(own), np.zeros((len(own), 0))
                        found, _ = stacking.stacked_gradients(
                            net, trainer.task, batches, vectors, (), buffers
                        )
                    else:
                        seeded_by = f"{purpose} {own[0, 0] - trainer.examples.starts[client]}"
                        found = net.joined(trainer.gradients(net, own[0], stream, seeded_by))[None]
            except Diverged:
                found = torch.full((1, self.dim), torch.nan)
            yield as_numbers(found)

    def mean_gradient(self, call: GradientCall) -> Sums:
        if call.samples.privacy:
            return private_mean_gradient(self, call)
        turns = call.turns.listed(len(call.x))
        count, lanes = turns.counts.sum(), len(np.unique(turns.lanes))  # type: ignore[arg-type]
        abreast = len(turns) if len(self.start_buffers) else count
        stacks = self.stacks and abreast >= _FEWEST_AT_ONCE
        fewest = _FEWEST_AT_ONCE * (4 if stacks else 1)
        # Their layout repays the call even for batches that fit the cache only one at a time.
        fit = self.batches_fused >= (1 if self.trainer.profile.channels_last else fewest)
        fuses = fit and count / max(lanes, 1) >= fewest
        if stacks or fuses:
            most = self.batches_fused if fuses else 2 * _TURNS_STACKED
            try:
                return mean_gradient_at_once(self.trainer, call, self.spread, fuses, most)
            except Exception:  # turn by turn, the error gets its client, or is excused
                self.trainer.copies.clear()

        def work(net: Flat, turn: Turn, count: int) -> tuple[Tensor, None]:
            total, drawn = net.zero_sum(), self.trainer.rows_of_each(turn, count)
            self.trainer.add_gradients(total, np.ones(count), turn, drawn)
            return total.div_(count), None

        return self._turn_by_turn(call, work)

    def descend(self, call: DescentCall) -> Sums:
        if isinstance(self.trainer, PerceptronTrainer) and self.has_exact_batches and call.is_plain:
            return self.trainer.descend_abreast(call, self.spread)

        def work(net: Flat, turn: Turn, count: int) -> tuple[Tensor, Tensor | None]:
            start = net.zero_sum().add_(net.vector)
            iterates = self.trainer.descend(call, turn)
            return start.sub_(net.vector), iterates

        return self._turn_by_turn(call, work, call.averaging is not None)

    def _turn_by_turn(
        self, call: GradientCall | DescentCall, work: Work, averages: bool = False
    ) -> Sums:
        turns, first = call.turns.listed(len(call.x)), self.trainer.net
        assert turns.lanes is not None and call.buffers is not None
        lanes, buffers, starts = turns.lanes, call.buffers, first.tensor(call.x)
        diverged = [not np.isfinite(x).all() for x in call.x]

        def take(index: int) -> tuple[Tensor, Tensor | None, Floats] | None:
            net = self.trainer.net
            turn = Turn(call.samples, int(lanes[index]), int(turns.clients[index]))
            if diverged[turn.lane]:
                return None
            net.load(starts[turn.lane], buffers[turn.lane], training=True)
            try:
                with blaming(turn.client, "training"):
                    return *work(net, turn, int(turns.counts[index])), net.buffers
            except Diverged:
                return None

        total = torch.zeros(call.x.shape, dtype=torch.float64, device=starts.device)
        iterates = torch.zeros_like(total[: None if averages else 0])
        statistics = np.zeros(buffers.shape)
        results = self.spread(take, range(len(turns)))
        weights = turns.weights.tolist()
        for lane, weight, result in zip(lanes.tolist(), weights, results, strict=True):
            if result is None:
                total[lane] = torch.nan
                continue
            total[lane].add_(result[0], alpha=weight)
            statistics[lane] += weight * result[2]
            if result[1] is not None:
                iterates[lane].add_(result[1], alpha=weight)
        return Sums(total.cpu().numpy(), iterates.cpu().numpy(), buffers=statistics)

    def evaluate(self, request: Evaluate, models: OwnModels | None = None) -> Evaluation:
        """Return each lane's loss and held-out tallies.

        The gradient is left out, as it would cost more than the training does.
        """
        task, data = self.trainer.task, self.client_data
        loss = super().evaluate_own(request, models).loss if models else self._loss(request)
        scored = partial(self._scored, request, models=models)
        outputs = request.outputs or request.histograms or bool(task.multi_label)

        def held_out(role: str, by_fold: bool, lane: int) -> tuple[Floats, Floats]:
            evaluator = self.evaluators[role]
            evaluator = evaluator.by_fold if by_fold and task.is_mean else evaluator
            reading = task.predictions if outputs else task.likeliest
            found = scored(lane, evaluator.unseen_apart, reading)
            rows = len(data.held_out[role].shards.targets)
            if found and rows:
                return found.losses, found.values
            return np.full(rows, np.nan), np.zeros((rows, task.width) if outputs else rows)

        evaluation = data.tested(Evaluation(loss), request, self.held, held_out)
        for role, tally in () if task.is_mean else evaluation.by_fold.items():
            for lane in range(len(loss)):
                each = self._fold_losses(partial(scored, lane), self.evaluators[role])
                if role in request.fold_moves:
                    shifts = request.fold_moves[role][0][self.held]
                    each = np.array(list(map(np.roll, each, shifts)))
                tally.sums["loss"][lane] = each[request.weights[self.held] > 0].sum(axis=0)
                if tally.by_client:
                    tally.by_client["loss"][:, lane] = each
        return evaluation

    def evaluate_own(self, request: Evaluate, models: OwnModels) -> Evaluation:
        return self.evaluate(request, models)

    def _loss(self, request: Evaluate) -> Floats:
        weights, reading = request.weights[self.held], self.trainer.task.placeholders
        loss = weights.sum() * self.trainer.l2 / 2 * np.einsum("ij,ij->i", request.x, request.x)
        shares = weights if self.client_data.training.starts.any() else weights.sum(keepdims=True)
        for lane in range(len(loss)):
            if found := self._scored(request, lane, self.evaluators["training"], reading):
                sums, labels = found.totals(len(shares))
                loss[lane] += shares @ (sums / np.maximum(labels, 1))
            else:
                loss[lane] = np.nan
        return loss

    def own_loss(self, number: int, x: Floats, buffers: Floats | None, samples: Samples) -> Floats:
        examples, client = self.trainer.examples, np.array([number - self.ids.start])
        rows = examples.starts[client] + np.arange(examples.sizes[client].item())
        own = replace(
            self.evaluators["training"], subsets=Groups(client, examples.sizes[client], rows)
        )
        request, reading = Evaluate(x, np.ones(0), buffers=buffers), self.trainer.task.placeholders
        scored = (self._scored(request, lane, own, reading) for lane in range(len(x)))
        losses = np.array([found.losses.mean() if found else np.nan for found in scored])
        return losses + self.trainer.l2 / 2 * np.einsum("ij,ij->i", x, x)

    def _fold_losses(self, scored: Callable[..., Scored | None], evaluator: Evaluator) -> Floats:
        """Return a sum for each client and fold, such that those of all others add up to the loss without it."""
        reading, others = self.trainer.task.placeholders, evaluator.without_fold
        whole, rest = (scored(own, reading) for own in (evaluator, others))
        if not (whole and rest):
            return np.full((len(self.ids), FOLDS), np.nan)
        assert evaluator.folds is not None
        clients, sizes, rows = evaluator.by_fold.groups
        (sums, labels), (left, labels_left) = whole.totals(len(self.ids)), rest.totals(len(clients))
        # A loss may be undefined without a fold, as Cox's is without its only event.
        left = np.where(np.isnan(left), (sums / labels)[clients] * labels_left, left)
        without = np.repeat(sums[:, None], FOLDS, axis=1)
        without[clients, evaluator.folds[rows[np.cumsum(sizes) - 1]]] = left
        return without.sum(axis=1, keepdims=True) / (FOLDS - 1) - without

    def _scored(
        self,
        request: Evaluate,
        lane: int,
        evaluator: Evaluator,
        reading: Reading,
        models: OwnModels | None = None,
    ) -> Scored | None:
        """Return the lane's losses and readings on the evaluator's rows, or None if it diverged."""
        evaluator = evaluator.one_by_one if models else evaluator
        every: Any = models or OwnModels(request.x[None], cast(Floats, request.buffers)[None])

        @lru_cache(maxsize=2)
        def tensor(client: int) -> Tensor:
            return self.trainer.net.tensor(every.x[client, lane])

        def score(chunk: Chunk) -> list[Scored]:
            net, own = self.trainer.net, evaluator.groups.clients[chunk.groups[0]] if models else 0
            # This thread may have served another block since.
            net.load(tensor(own), every.buffers[own, lane], training=False)
            return evaluator.score(net, chunk, reading)

        try:
            return Scored.in_order(
                [part for parts in self.spread(score, evaluator.chunks) for part in parts]
            )
        except Diverged:
            return None
