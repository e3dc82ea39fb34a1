"""Any algorithm that conventional records can carry, as a Strategy for a Flower app of one's own."""

import inspect
import logging
import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, cast

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Result, Strategy

from clients.protocol.replies import Update
from clients.protocol.requests import Recipe
from clients.protocol.rounds import Round
from clients.protocol.schedules import Schedule
from clients.support import plugins
from clients.support.arrays import Floats
from clients.support.sections import KeyFault
from strategies import ALIASES, built_in
from strategies.algorithm import UPDATE
from strategies.assembly import Assembly, assemble, load
from strategies.federation.server import Asked, Server
from strategies.flower.conventional import SIZE_KEY, STEPPED_KEY, Layout, fault_of
from strategies.samplers.sampling import Proportional
from strategies.schedulers import Availability


class FlowerStrategy(Strategy):
    """An algorithm as a Flower Strategy. Each node is one client, from the round in which it connects.

    Its ClientApp must follow each request, as `fedbatch.reply` does, or `start` raises RuntimeError.

    Args:
        kind: A built-in strategy's name, or an `Algorithm` of your own.
        step: The step size.
        H: The samples that a client draws in a round.
        schedule: The name of the step's schedule.
        min_nodes: The nodes to wait for.
        num_rounds: What a schedule or a warm-up needs where a wrapper, and not this, is started.
        keys: The algorithm's scenario keys.

    Raises:
        ValueError: For a wrong key, or an algorithm that conventional records cannot carry.

    >>> import fedbatch
    >>> fedbatch.FlowerStrategy("fedprox", step=0.1, H=20, server_optimizer="adam")
    FlowerStrategy(step=0.1, H=20, schedule='constant', server_optimizer='adam')
    """

    def __init__(
        self,
        kind: Any,
        *,
        step: float | None = None,
        H: int = 1,
        schedule: str = "constant",
        min_nodes: int = 2,
        num_rounds: int | None = None,
        **keys: Any,
    ) -> None:
        self.step, self.H, self.schedule = step, H, schedule
        self.min_nodes, self.num_rounds, self._keys = min_nodes, num_rounds, keys
        self._kind = kind
        vars(self).update(self._assemble().defaults | keys)

    def __repr__(self) -> str:
        shown = {"step": self.step, "H": self.H, "schedule": self.schedule, **self._keys}
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in shown.items())})"

    def summary(self) -> None:
        logging.getLogger("flwr").info("\t└──> %s", self)

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        return []

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> None:
        return None

    def _assemble(self) -> Assembly:
        def named(value: Any) -> Any:
            return plugins.register(value) if hasattr(value, "traits") else value

        kind = named(self._kind)
        if not plugins.references(kind) and kind not in (*built_in(), *ALIASES):
            raise ValueError(
                f"{kind!r} is neither a fedbatch.Algorithm nor one of: {', '.join(built_in())}"
            )
        defaults = load(kind).key_values  # any of them may have been set since, as an attribute
        changed = {n: v for n, v in vars(self).items() if n in defaults and v != defaults[n]}
        keys = {name: named(value) for name, value in (self._keys | changed).items()}
        try:
            assembly = assemble(kind, keys)
            for name in assembly.searches:
                raise KeyFault(name, "cannot be tuned here. Tune it in a scenario.")
            assembly.algorithm.aggregator.require_keys()
        except KeyFault as error:
            raise ValueError(f"{'.'.join(map(str, error.path))}: {error}") from None
        finally:
            plugins.forget([kind, keys])
        if not assembly.algorithm.fuses or assembly.algorithm.overrides("broadcast"):
            raise ValueError(
                f"Flower's conventional records cannot carry {plugins.shown(kind)} with these keys: they ask "
                "for a mean gradient or for local SGD, and clients keep no state. Run it in a scenario."
            )
        return assembly

    def start(
        self,
        grid: Grid,
        initial_arrays: ArrayRecord,
        num_rounds: int = 3,
        *args: Any,
        **kwargs: Any,
    ) -> Result:
        self.num_rounds = num_rounds
        return super().start(grid, initial_arrays, num_rounds, *args, **kwargs)

    def _set_up(self, arrays: ArrayRecord, grid: Grid) -> None:
        if self.step is None:
            raise ValueError(f"{type(self).__name__} needs a step, such as step=0.1")
        algorithm = self._assemble().algorithm
        schedule = Schedule(self.schedule, warmup=algorithm.warmup)
        if not (schedule.is_constant or self.num_rounds):
            raise ValueError(
                "a schedule or a warm-up needs num_rounds, where a wrapper starts the strategy"
            )
        while len(list(grid.get_node_ids())) < self.min_nodes:
            time.sleep(0.2)
        self._nodes, self._sizes, self._layout = list[int](), np.ones(0), Layout(arrays)
        self._drawn = bool(algorithm.sampler) or (
            not algorithm.declares("deterministic") and algorithm.overrides("allot")
        )
        H, step = algorithm.samples_per_round(self.H, math.inf), np.array([float(self.step)])
        trial = np.zeros(1, np.int64)
        first = Round(0, self.num_rounds or 1, H, self._sizes, 0, step, schedule, "flower", trial)
        self._server = Server(
            algorithm,
            Recipe("", {}, {}),
            first,
            Availability(algorithm.sampler or Proportional()),
        )
        self._state = self._server.begin(self._layout.flatten(arrays))

    def _enrol(self, arrays: ArrayRecord, grid: Grid) -> None:
        """Add the nodes that are new. To train without them would leave their data out."""
        known, joined = len(self._nodes), sorted(set(grid.get_node_ids()) - set(self._nodes))
        if not joined:
            return
        self._nodes += joined
        self._sizes = np.append(self._sizes, np.ones(len(joined)))
        if self._drawn:  # the draws need the weights beforehand
            requests = {
                client: {"request": "describe"} for client in range(known, len(self._nodes))
            }
            self._read(grid.send_and_receive(self._ask(arrays, {}, requests), timeout=3600))
        first = replace(self._server.first, weights=self._weights, participants=len(self._nodes))
        self._server = replace(self._server, first=first)
        self._state = replace(
            self._server.begin(self._state.arrays["x"]), arrays=self._state.arrays
        )

    @property
    def _weights(self) -> Floats:
        if not self._sizes.any():
            raise RuntimeError(f'every node reports 0 as its "{SIZE_KEY}", which is its weight')
        return self._sizes / self._sizes.sum()

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        if server_round == 1 or not hasattr(self, "_server"):
            self._set_up(arrays, grid)
        self._enrol(arrays, grid)
        given, layout, state = self._layout.flatten(arrays), self._layout, self._state
        # Ours has more digits than the arrays may have, so it stays unless a wrapper changed them.
        if not np.array_equal(given, layout.flatten(layout.unflatten(state.arrays["x"]))):
            state.arrays["x"] = given
        self._asked = self._server.ask(state, server_round - 1)
        common, turns = self._request() | {"server-round": server_round}, self._asked.request.turns
        requests = {
            client: common | {"samples": count}
            for client, count in zip(turns.clients.tolist(), turns.counts.tolist(), strict=True)
        }
        return self._ask(arrays, config, requests)

    def _ask(
        self, arrays: ArrayRecord, config: Mapping[str, Any], requests: dict[int, dict[str, Any]]
    ) -> list[Message]:
        """Return a message for each client's request, and keep the requests to check the replies."""
        self._requests = requests
        return [
            Message(
                RecordDict({"arrays": arrays, "config": ConfigRecord({**config, **request})}),
                self._nodes[client],
                "train",
                group_id=str(request.get("server-round", "")),
            )
            for client, request in requests.items()
        ]

    def _request(self) -> dict[str, Any]:
        algorithm, round = self._server.algorithm, self._asked.round
        if algorithm.solver.sends_gradient:
            return {"request": "mean_gradient", "step": round.step.item()}
        steps = round.steps.sizes(round.H).ravel().tolist()
        terms = algorithm.flower_config | algorithm.solver.flower_config
        asked = {"request": "descend", "steps": steps, "momentum": 0.0}
        return asked | {name: float(value) for name, value in terms.items() if value}

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord, MetricRecord | None]:
        asked, layout, turns = self._asked, self._layout, self._asked.request.turns
        contents = self._read(replies)
        if not self._drawn:
            turns = replace(turns, weights=self._weights)
            asked = replace(asked, round=replace(asked.round, weights=self._weights))
        sent, metrics = np.empty((len(contents), layout.is_buffer.size)), dict[str, float]()
        for own, weight, content in zip(sent, turns.weights.tolist(), contents, strict=True):
            (arrays,), (reported,) = content.array_records.values(), content.metric_records.values()
            own[:] = layout.flatten(arrays)[0]
            for name, value in reported.items():
                if name not in (SIZE_KEY, STEPPED_KEY) and not isinstance(value, list):
                    metrics[name] = metrics.get(name, 0.0) + weight * value
        if contents:
            self._move(replace(asked, request=replace(asked.request, turns=turns)), sent)
        return layout.unflatten(self._state.arrays["x"]), MetricRecord({**metrics})

    def _move(self, asked: Asked, sent: Floats) -> None:
        """Move the model, given the one that each client sent."""
        layout, x, state = self._layout, asked.request.x, self._state
        if self._server.algorithm.solver.sends_gradient:
            messages = (layout.flatten(layout.unflatten(x)) - sent) / asked.round.step
        else:
            messages = x - sent
        # Momentum or Adam on a variance could make it negative, so buffers are only averaged.
        messages[:, layout.is_buffer] = 0
        self._server.update(state, asked, Update(messages={UPDATE: messages}))
        state.arrays["x"] = moved = state.arrays["x"].copy()
        moved[0, layout.is_buffer] = np.average(
            sent[:, layout.is_buffer], 0, asked.request.turns.weights
        )

    def _read(self, replies: Iterable[Message]) -> list[RecordDict]:
        """Return the replies to the last requests in their order. Averaging fewer would bias the result."""
        received, contents = {reply.metadata.src_node_id: reply for reply in replies}, []
        for client, request in self._requests.items():
            node = self._nodes[client]
            if (reply := received.get(node)) is None or reply.has_error():
                raise RuntimeError(
                    f"node {node} failed: {reply.error.reason if reply else 'no reply'}"
                )
            fault = fault_of(reply.content, request, self._layout)
            if (answered := reply.metadata.group_id) not in ("", str(request.get("server-round"))):
                fault = f"it answers round {answered}. Reply to the message in hand."
            if fault:
                raise RuntimeError(
                    f"{type(self).__name__} refuses the reply of node {node}: {fault}"
                )
            contents.append(reply.content)
            (metrics,) = reply.content.metric_records.values()
            self._sizes[client] = cast(float, metrics[SIZE_KEY])
        return contents


class _Named(FlowerStrategy):
    kind: ClassVar[str]

    def __init__(self, **keys: Any) -> None:
        super().__init__(self.kind, **keys)

    def __init_subclass__(cls, kind: str = "") -> None:
        if kind:  # so that help() lists its keys
            cls.kind = kind
            _, _, *common, more = inspect.signature(FlowerStrategy.__init__).parameters.values()
            own = [
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
                for name, default in load(kind).key_values.items()
            ]
            cast(Any, cls).__signature__ = inspect.Signature([*common, *own, more])


class BatchedFL(_Named, kind="batched_fl"):
    """Batched FL, with the arguments of `FlowerStrategy`.

    >>> strategy = BatchedFL(step=0.1, H=20)
    """


class Minibatch(_Named, kind="minibatch"):
    """Minibatch SGD, with the arguments of `FlowerStrategy`.

    >>> strategy = Minibatch(step=0.1, H=20)
    """


class Accelerated(_Named, kind="accelerated"):
    """Batched FL with Nesterov's momentum, with the arguments of `FlowerStrategy`.

    >>> strategy = Accelerated(step=0.1, H=20, server_momentum=0.8)
    """


class FedAvg(_Named, kind="fedavg"):
    """FedAvg, with the arguments of `FlowerStrategy`.

    >>> strategy = FedAvg(step=0.1, H=20)
    """


class FedProx(_Named, kind="fedprox"):
    """FedProx, with the arguments of `FlowerStrategy`.

    >>> strategy = FedProx(step=0.1, H=20, prox=0.1)
    """


class FedAvgM(_Named, kind="fedavgm"):
    """FedAvg with momentum on the server, with the arguments of `FlowerStrategy`.

    >>> strategy = FedAvgM(step=0.1, H=20, server_momentum=0.8)
    """


class FedAdam(_Named, kind="fedadam"):
    """FedAvg with Adam on the server, with the arguments of `FlowerStrategy`.

    >>> strategy = FedAdam(step=0.1, H=20, server_step=0.01)
    """


class FedYogi(_Named, kind="fedyogi"):
    """FedAvg with Yogi on the server, with the arguments of `FlowerStrategy`.

    >>> strategy = FedYogi(step=0.1, H=20, server_step=0.01)
    """
