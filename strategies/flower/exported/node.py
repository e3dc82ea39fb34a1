"""A node's turn in a user's own app: the algorithm's client parts, on gradients that the app supplies."""

from collections.abc import Sequence

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Context, Message

from clients.protocol.calls import Gradients
from clients.protocol.requests import Recipe, Samples, Train, Wanted
from clients.protocol.schedules import StepSizes
from clients.protocol.turns import Turns
from clients.solvers.client import Client
from clients.support.arrays import Arrays, Floats
from strategies.algorithm import UPDATE, Algorithm
from strategies.flower.exported.instruction import (
    INSTRUCTION_KEY,
    SHARED_KEY,
    CannotFollow,
    Instruction,
)
from strategies.flower.layout import Layout

_STATE_AFTER = "fedbatch state after round "


def instruction_in(message: Message) -> str | None:
    """Return the instruction's text, if one of our strategies sent the message."""
    configs = message.content.config_records.values()
    return next((str(each[INSTRUCTION_KEY]) for each in configs if INSTRUCTION_KEY in each), None)


class NodeTurn:
    """Call `take`, and reply with the model that it returns and with `followed`.

    Attributes:
        arrays: The server's model.
        followed: What the turn acted on, once it is taken.
    """

    def __init__(self, message: Message, context: Context | None) -> None:
        if not (text := instruction_in(message)):
            raise CannotFollow("the message is from none of fedbatch's strategies.")
        records = dict(message.content.array_records)
        self._shared = records.pop(SHARED_KEY, ArrayRecord())
        self.arrays, self.context = next(iter(records.values())), context
        self.layout = Layout.of(self.arrays)
        self.instruction = Instruction.model_validate_json(text)
        self.followed = ConfigRecord({INSTRUCTION_KEY: text})

    @np.errstate(all="ignore")  # a model that diverges is a result, not a fault
    def take(self, trained: Sequence[str], gradients: Gradients) -> Floats:
        """Return the named parameters after the turn: x − u for the message u, or x − step·u for a gradient."""
        algorithm, layout = self.instruction.method.load(), self.layout.only(trained)
        x = layout.flatten(self.arrays)
        request = self._request(algorithm, x, trained)
        client = Client(gradients, request, request.turns, slice(None))
        state = self._recall(algorithm.first_client_state(x))
        message, changes = algorithm.take_turns(state, client)
        if list(message) != [UPDATE]:
            raise CannotFollow(
                f"{algorithm.name} sends {', '.join(message)}, and a reply holds one model."
            )
        scale = request.steps.sizes().item() if algorithm.solver.sends_gradient else 1
        reached = layout.rounded(x - scale * message[UPDATE])
        # From the message as the server will read it, or rounding would drive the two ends apart.
        changes |= algorithm.remember({UPDATE: (x - reached) / scale}, state, client)
        self._keep(state | changes)
        return reached

    def _request(self, algorithm: Algorithm, x: Floats, trained: Sequence[str]) -> Train:
        asked, own = self.instruction, self.layout.entries_of(set(trained))
        shared = {name: array.numpy().astype(float) for name, array in self._shared.items()}
        lane = np.zeros(1, np.int64)
        return Train(
            algorithm,
            Recipe("", {}, {}),
            x,
            buffers=None,
            shared={n: v[:, own] if v.shape[1:] == own.shape else v for n, v in shared.items()},
            state={},
            turns=Turns(lane + asked.client, lane + asked.samples, np.ones(1), lane),
            samples=Samples(asked.stream, lane, asked.round),
            steps=StepSizes(np.array([asked.step]), asked.schedule, asked.round, asked.K),
            wanted=Wanted(summed=False),
        )

    def _recall(self, first: Arrays) -> Arrays:
        """Return the state after the last turn that counted. A later one's reply never arrived."""
        if not first:
            return first
        if self.context is None:
            raise CannotFollow(
                "this method keeps state on each node. Pass fedbatch.reply the node's `context` too."
            )
        kept, wanted = self.context.state, f"{_STATE_AFTER}{self.instruction.last_counted}"
        for name in [name for name in kept if name.startswith(_STATE_AFTER) and name != wanted]:
            del kept[name]
        self.followed["began anew"] = wanted not in kept
        if wanted not in kept:
            return first
        return {name: array.numpy() for name, array in kept.array_records[wanted].items()}

    def _keep(self, state: Arrays) -> None:
        if state and self.context:
            record = ArrayRecord({name: Array(values) for name, values in state.items()})
            self.context.state[f"{_STATE_AFTER}{self.instruction.round}"] = record
