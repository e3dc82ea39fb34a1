"""Any algorithm as a Strategy for a Flower app of one's own."""

import inspect
import logging
import math
import random
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp import strategy as stock
from flwr.serverapp.strategy.strategy_utils import sample_nodes

from clients.protocol.requests import Recipe
from clients.protocol.rounds import Round
from clients.protocol.schedules import Schedule
from clients.support.arrays import Floats
from strategies.assembly import Assembly
from strategies.federation.server import Asked, Server
from strategies.flower.exported.federation import OpenFederation
from strategies.flower.exported.instruction import (
    INSTRUCTION_KEY,
    SHARED_KEY,
    ClientHalf,
    Instruction,
)
from strategies.flower.exported.keys import assembled
from strategies.flower.exported.protocol import in_plain_terms
from strategies.flower.exported.replies import (
    accepted,
    began_anew,
    mean_metrics,
    named_buffers,
    sizes_in,
    weighed_as,
)
from strategies.flower.exported.wrappers import (
    VARIATES_ESCAPE,
    calling_wrapper,
    require_covered,
    sends_more_than_model,
)
from strategies.flower.layout import Layout
from strategies.samplers.sampling import Proportional
from strategies.schedulers import Roster

_FLOWERS_OWN = inspect.signature(stock.FedAvg).parameters.keys()
_MINIMUMS = ("min_available_nodes", "min_train_nodes", "min_evaluate_nodes")
_log = logging.getLogger("flwr")


class FlowerStrategy(stock.FedAvg):
    """An algorithm as a Flower Strategy. Each node is one client, from the round in which it connects.

    Its ClientApp must follow each request, as `fedbatch.follow` and `fedbatch.reply` do, or `start`
    raises RuntimeError. It does so too if fewer than `min_train_nodes` reply in a round.

    Args:
        kind: A built-in strategy's name, or an `Algorithm` of your own.
        step: The step size.
        H: The samples that a client draws in a round.
        schedule: The step's schedule, as a scenario gives it.
        weights: "size" to weigh nodes by their examples, or "uniform".
        min_nodes: The default of `min_available_nodes`, `min_train_nodes` and `min_evaluate_nodes`.
        num_rounds: What a schedule or a warm-up needs where a wrapper, and not this, is started.
        keys: The algorithm's scenario keys, and any argument of Flower's FedAvg, such as `fraction_train`.

    Raises:
        ValueError: For a wrong key, or an algorithm that cannot run in such an app.

    >>> import fedbatch
    >>> fedbatch.FlowerStrategy("scaffold", step=0.1, H=20, fraction_train=0.5, compress="top_k")
    FlowerStrategy(step=0.1, H=20, schedule='constant', compress='top_k')
    """

    def __init__(
        self,
        kind: Any,
        *,
        step: float | None = None,
        H: int = 1,
        schedule: str | Mapping[str, Any] = "constant",
        weights: str = "size",
        min_nodes: int = 2,
        num_rounds: int | None = None,
        **keys: Any,
    ) -> None:
        flowers = {name: keys.pop(name) for name in keys.keys() & _FLOWERS_OWN}
        usual: dict[str, Any] = dict.fromkeys(_MINIMUMS, min_nodes)
        usual["train_metrics_aggr_fn"] = mean_metrics
        super().__init__(**usual | flowers)
        self.step, self.H, self.schedule, self.weights = step, H, schedule, weights
        self.num_rounds, self._kind, self._keys = num_rounds, kind, keys
        vars(self).update(self._assemble().defaults | keys)

    def __repr__(self) -> str:
        shown = {"step": self.step, "H": self.H, "schedule": self.schedule, **self._keys}
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in shown.items())})"

    def summary(self) -> None:
        _log.info("\t├──> %s", self)
        super().summary()

    def start(
        self,
        grid: Grid,
        initial_arrays: ArrayRecord,
        num_rounds: int = 3,
        *args: Any,
        **kwargs: Any,
    ) -> stock.Result:
        self.num_rounds = num_rounds
        return super().start(grid, initial_arrays, num_rounds, *args, **kwargs)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        if server_round == 1 or not hasattr(self, "_federation"):
            self._set_up(arrays)
        self._go_on_from(sent := self._layout.flatten(arrays))
        self._requests = dict[int, dict[str, Any]]()
        if not self.fraction_train:
            return []
        _, nodes = sample_nodes(grid, max(self.min_available_nodes, self.min_train_nodes, 1), 0)
        count = max(int(len(nodes) * self.fraction_train), self.min_train_nodes, 1)
        asked = self._federation.ask(sorted(nodes), count, server_round - 1, sent)
        self._requests = self._requests_of(asked)
        _log.info("configure_train: Sampled %s nodes (out of %s)", len(self._requests), len(nodes))
        records: dict[str, Any] = {self.arrayrecord_key: arrays}
        if sends_more_than_model(self._algorithm):
            # Even an empty record is sent, since it makes Flower's mods refuse.
            dtype = np.float64 if "float64" in self._layout.types.values() else np.float32
            shared = {name: Array(v.astype(dtype)) for name, v in asked.request.shared.items()}
            records[SHARED_KEY] = ArrayRecord(shared)
        # An app that was written for Flower's FedAvg reads "lr", though its optimizer now takes no step.
        common = {"lr": asked.round.base_step.item(), **config}
        return [
            Message(
                RecordDict(records | {self.configrecord_key: ConfigRecord(common | request)}),
                node,
                "train",
            )
            for node, request in self._requests.items()
        ]

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        federation, layout, key = self._federation, self._layout, self.weighted_by_key
        is_robust = self._algorithm.aggregator.is_robust
        by_node = accepted(replies, self._requests, self, layout, is_robust)
        contents = list(by_node.values())
        sizes = [1.0] * len(contents) if self._counts_alike else sizes_in(contents, key)
        if not any(sizes):
            if len(sizes) < max(len(federation.nodes), 1):
                return None, None
            raise RuntimeError(f'every node reports 0 as its "{key}", which is its weight')
        weights = federation.update(
            sizes=dict(zip(by_node, sizes, strict=True)),
            models=np.concatenate(
                [layout.flatten(*each.array_records.values()) for each in contents]
            ),
            is_buffer=layout.entries_of(layout.evident_buffers | named_buffers(contents)),
            anew=[node for node, content in by_node.items() if began_anew(content)],
        )
        metrics = self.train_metrics_aggr_fn(
            weighed_as(weights / weights.sum() * sum(sizes), contents, key), key
        )
        return layout.unflatten(federation.state.arrays["x"]), metrics

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        if server_round > 1 and not getattr(self, "_app_evaluates", True):
            return []
        return super().configure_evaluate(server_round, arrays, config, grid)

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        if replies := list(replies):  # an app without @app.evaluate is not asked again
            self._app_evaluates = not all(
                each.has_error() and "No evaluate function" in str(each.error.reason)
                for each in replies
            )
        return super().aggregate_evaluate(server_round, replies)

    def _assemble(self) -> Assembly:
        return assembled(self._kind, self._keys, vars(self))

    def _set_up(self, arrays: ArrayRecord) -> None:
        if not (self.step and 0 < self.step < math.inf):
            raise ValueError(f"{type(self).__name__} needs a positive step, such as step=0.1")
        if not (self.H >= 1 and int(self.H) == self.H):
            raise ValueError(f"H counts samples, so it cannot be {self.H}")
        if self.weights not in ("size", "uniform"):
            raise ValueError(f'weights is "size" or "uniform", and not {self.weights!r}')
        self._algorithm = algorithm = self._assemble().algorithm
        shape = {"kind": self.schedule} if isinstance(self.schedule, str) else self.schedule
        schedule = Schedule(**{"warmup": algorithm.warmup, **shape})
        if not (schedule.is_constant or self.num_rounds):
            raise ValueError(
                "a schedule or a warm-up needs num_rounds, where a wrapper starts the strategy"
            )
        if wrapper := calling_wrapper():
            require_covered(algorithm, wrapper)
        # A wrapper's noise would not hide a node that counts for more than the others.
        is_private = bool(wrapper and wrapper.noise_multiplier)
        self._counts_alike = (
            self.weights == "uniform" or is_private or algorithm.aggregator.is_robust
        )
        self._layout = Layout.of(arrays)
        if self._layout.evident_buffers == set(arrays):
            raise ValueError("the model has no array of floats to train")
        first = Round(
            index=0,
            K=self.num_rounds or 1,
            H=algorithm.samples_per_round(int(self.H), math.inf),
            weights=np.ones(0),
            participants=0,
            base_step=np.array([float(self.step)]),
            schedule=schedule,
            stream=f"flower {random.getrandbits(64)}",  # so it follows random.seed, as Flower's draws do
            trials=np.zeros(1, np.int64),
        )
        server = Server(
            algorithm, Recipe("", {}, {}), first, Roster(algorithm.sampler or Proportional())
        )
        self._federation = OpenFederation(server, self._layout.flatten(arrays))

    def _go_on_from(self, sent: Floats) -> None:
        """Keep the server's model, which has more digits than the arrays, unless a wrapper changed them."""
        state = self._federation.state
        if np.array_equal(sent, self._layout.rounded(state.arrays["x"]), equal_nan=True):
            return
        if sends_more_than_model(self._algorithm):
            raise RuntimeError(f"{self._algorithm.name} {VARIATES_ESCAPE}")
        state.arrays["x"] = sent

    def _requests_of(self, asked: Asked) -> dict[int, dict[str, Any]]:
        """Return the config for each node that has a turn."""
        round, turns, federation = asked.round, asked.request.turns, self._federation
        plain = in_plain_terms(self._algorithm, round) | {"server-round": round.index + 1}
        method, requests = ClientHalf.of(self._algorithm), {}
        for client, samples in zip(turns.clients.tolist(), turns.counts.tolist(), strict=True):
            instruction = Instruction(
                method=method,
                samples=samples,
                step=round.base_step.item(),
                schedule=round.schedule,
                round=round.index,
                K=round.K,
                stream=round.stream,
                client=client,
                last_counted=federation.last_counted.get(node := federation.nodes[client]),
                size_key=self.weighted_by_key,
            )
            requests[node] = plain | {
                "samples": samples,
                INSTRUCTION_KEY: instruction.model_dump_json(),
            }
        return requests
