"""Client-level differential privacy."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from clients.protocol.rounds import Round
from clients.support import streams
from clients.support.arrays import Arrays, Floats
from clients.support.key_types import ANY_CASE
from clients.support.keys import internal, key
from clients.support.sections import KeyFault
from clients.support.setting import Setting
from clients.uploads import Upload
from clients.uploads.clip import Clip, clipped
from strategies.aggregators.inbox import Inbox
from strategies.aggregators.screening import Screening
from strategies.privacy import accounting


class Private(Screening, added_by="privacy"):
    """The noisy mean (Σ clip(uᵢ, C) + N(0, z²C²))/(qM), where each client joins with the chance q.

    It clips again, since a faulty client need not have. An empty round gets its noise too. From
    McMahan et al., "Learning Differentially Private Recurrent Language Models".
    """

    level: Annotated[Literal["client"], ANY_CASE] = key("client", minor=True)
    epsilon: float | None = key(None, gt=0, le=1000, fixed=accounting.NOT_TUNED)
    noise_multiplier: float | None = key(None, gt=0, le=1e6, fixed=accounting.NOT_TUNED)
    delta: float | None = key(None, ge=1e-12, lt=1, fixed=accounting.NOT_TUNED)
    clipping: Clip = internal(Clip())

    @property
    def client_half(self) -> tuple[Upload, ...]:
        return (self.clipping,)

    @property
    def privacy_keys(self) -> dict[str, Any] | None:
        return self.model_dump()

    def suited_step(self, scale: float, on_gradients: bool) -> float:
        # The noise follows the bound, however small the gradients are.
        noise = self.clipping.clip * (self.noise_multiplier or 1)
        return min(scale, 1 / noise) if on_gradients else scale

    def combine(self, messages: Floats, weights: Floats, state: Arrays, round: Round) -> Floats:
        return clipped(messages, self.clipping.clip).sum(axis=0)

    def combine_inbox(self, inbox: Inbox, state: Arrays, round: Round) -> tuple[Floats, Arrays]:
        total, changes = super().combine_inbox(inbox, state, round)
        stream = streams.stream_key(round.stream, "privacy")
        noise = streams.normals(stream, round.trials, 0, round.index, total.shape[1])
        assert self.noise_multiplier
        total = total + self.noise_multiplier * self.clipping.clip * noise
        return total / (round.participation * len(round.weights)), changes

    def paced(self, scheduled: Any) -> Any:
        return 1.0  # a shorter step would tell who was absent

    def placed_over(self, current: Any, given: Mapping[str, Any]) -> Any:
        if not current.traits.plain:
            raise KeyFault(
                "privacy",
                "needs the mean as its aggregate: one client can move another rule by far more than `clip`",
            )
        if given.keys().isdisjoint(self.clipping.own_keys):
            raise KeyFault("privacy", "needs `clip`, which bounds what one client can change")
        return self

    def settle(self, setting: Setting) -> dict[str, Any]:
        """Return ε, δ and the noise multiplier, or refuse a setting in which ε would not hold."""
        if (self.epsilon is None) == (self.noise_multiplier is None):
            raise KeyFault("privacy", "needs either epsilon or noise_multiplier")
        if leak := _leak(setting):
            raise KeyFault("privacy", leak)
        setting.require_equal_weights("privacy")
        delta = self.delta or min(1e-5, 1 / (10 * setting.M))
        q, K = setting.participation, setting.K
        noise = self.noise_multiplier or accounting.noise_for(
            self.epsilon or 0, q, K, delta, setting.cache
        )
        epsilon = accounting.epsilon_of(noise, ((q, K),), delta)
        return {"epsilon": epsilon, "delta": delta, "noise_multiplier": noise}


def _leak(setting: Setting) -> str | None:
    """Return the way in which a run would tell more of a client than ε accounts for, if there is one."""
    if not setting.poisson:
        return "needs `client_sampling: poisson`, for which alone its accounting holds"
    if not setting.clock_hides_attendance:
        return "cannot cover a clock that shows who took part in each round. Give the rounds a deadline"
    if setting.clients_keep_state:
        return "cannot cover state that clients keep between rounds, as feedback, AdamW and variates do"
    if setting.described.has_buffers:
        return "cannot cover a model's buffers, such as BatchNorm's statistics. Use GroupNorm or LayerNorm"
    if setting.averages_output and not setting.clients_stay_at_x:
        return "cannot cover an output that averages the clients' own iterates"
    if setting.averages_output and not setting.everyone:
        return "cannot cover an averaged output when clients miss rounds, since it weighs rounds by who took part"
    if setting.stops_at_best:
        return accounting.NO_BEST_ROUND
    if setting.faults_read_messages:
        return (
            "cannot cover faulty clients that forge their messages from the honest ones, since one client "
            "then moves several messages"
        )
    return None
