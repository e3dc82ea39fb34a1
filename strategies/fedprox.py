"""FedProx."""

from clients.solvers.client import Client
from clients.support.arrays import Arrays, Floats
from clients.support.keys import key
from clients.support.parts import NEGLIGIBLE, is_zero
from strategies.algorithm import Algorithm


class FedProx(Algorithm, plain=True, linear=True, deterministic=True, fuses=True):
    """FedAvg with a pull back to the server's model: yᵢ ← yᵢ − η·(gᵢ(yᵢ) + prox·(yᵢ − x)).

    From Li et al., "Federated Optimization in Heterogeneous Networks".
    """

    prox: float = key(0.1, ge=0, tune=(1e-3, 100), unit="curvature", off=0)

    def client_update(self, x: Floats, state: Arrays, client: Client) -> tuple[Arrays, Arrays]:
        client.add_to_gradients(prox=self.prox)
        return super().client_update(x, state, client)

    @property
    def is_neutral(self) -> bool:
        return is_zero(self.prox)

    def is_nearly_neutral(self, travel: float) -> bool:
        return self.prox * travel < NEGLIGIBLE

    @property
    def flower_config(self) -> dict[str, float]:
        return {"prox": self.prox}

    def minibatch_size(self, H: int, M: int) -> int | None:
        return super().minibatch_size(H, M) if H == 1 else None
