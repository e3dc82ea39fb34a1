"""Fine-tuning."""

from typing import Any

from clients.personal.base import Personal, steps_from
from clients.solvers.client import Client
from clients.support.arrays import Arrays, Floats
from clients.support.keys import key


class FineTune(Personal, kind="fine_tune", deterministic=True, fuses=True):
    """At the end, each client takes `steps` steps of SGD from the server's model, on fresh samples.

    Their `step` is constant, and by default the strategy's.
    """

    steps: int = key(10, ge=1, le=1_000_000, tune=(1, 256), on_request=True)
    step: float | None = key(None, ge=0, tune=(2**-12, 2**5), unit="step", off=0)

    gives_own_models = True

    def model(self, x: Floats, state: Arrays, client: Client) -> Floats:
        return steps_from(x, client, step=self.step)

    @property
    def kept_buffers(self) -> Any:
        return slice(0)

    @property
    def final_samples(self) -> int:
        return self.steps
