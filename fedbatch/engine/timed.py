"""A job under a budget of time in which its lanes reach different rounds.

All lanes still take their k-th round together, so no draw depends on the lanes beside it. The time is
cut into K slices, and a lane's models are put aside as its own clock passes the end of a recorded one.
"""

from typing import Any

import numpy as np

from clients.protocol.requests import Request
from clients.support.arrays import Floats, Ints
from fedbatch.engine.jobs import Job
from fedbatch.engine.outcomes import Recorder
from fedbatch.engine.snapshots import Moment, Snapshot
from fedbatch.engine.trajectory import Checkpoint, Trajectory
from strategies.federation.costs import Costs
from strategies.schedulers.clock import AN_INSTANT


def trajectory_of(
    job: Job, saved: Checkpoint | None = None, shorter: Checkpoint | None = None
) -> Trajectory:
    return (TimedTrajectory if job.spec.timing.is_open_ended else Trajectory)(job, saved, shorter)


class TimedTrajectory(Trajectory):
    """Its checkpoint's `round` is the first slice that is not yet done with, in some lane."""

    @np.errstate(all="ignore")
    def requests(self, away: tuple[int, ...] = ()) -> dict[str, Request]:
        saved, K = self.saved, self.job.spec.K
        passed, requests = self._passed(self.state.scheduler["now"]).min(), dict[str, Request]()
        if saved.round > K or (saved.waiting and saved.waiting[0].index == saved.round < passed):
            requests["output"] = self.evaluation(self._measured())
        if passed <= K:
            self._asked = self.server.ask(self.state, saved.updates)
            requests["train"] = self._asked.request
        return requests

    @np.errstate(all="ignore")
    def advance(self, replies: dict[str, Any]) -> None:
        saved, index, state = self.saved, self.saved.round, self.state
        recorder = Recorder(self.job, saved.record)
        if evaluation := replies.get("output"):
            self._record(recorder, evaluation, None)
            saved.waiting, index = saved.waiting[1:], index + 1
        if update := replies.get("train"):
            self._put_aside(state.scheduler["now"], self._asked.attendance.state["now"])
            self._take(update, recorder, None)
            saved.updates += 1
        passed = int(self._passed(state.scheduler["now"]).min())
        self.saved.round = max(index, min([passed, *(each.index for each in saved.waiting[:1])]))

    def _passed(self, times: Floats) -> Ints:
        """Return how many of the slices' ends, from time 0 on, lie before each lane's time."""
        K, clock = self.job.spec.K, self.server.roster.clock
        assert clock
        before = np.ceil(times[:, 0] / (clock.end * AN_INSTANT) * K).clip(0, K)
        return np.where(times[:, 0] > clock.end * AN_INSTANT, K + 1, before).astype(int)

    def _put_aside(self, now: Floats, next_update: Floats) -> None:
        """Keep the present models for each recorded moment that comes before a lane's next update."""
        before, after = self._passed(now), self._passed(next_update)
        waiting = {moment.index: moment for moment in self.saved.waiting}
        for index in filter(self._is_measured, range(before.min(), after.max())):
            if (passing := (before <= index) & (index < after)).any():
                models = self.snapshot(self._output(), len(passing))
                moment = Moment(index, models, self.saved.record.costs)
                waiting[index] = (
                    moment.where(passing, waiting[index]) if index in waiting else moment
                )
        self.saved.waiting = [waiting[index] for index in sorted(waiting)]

    def _now(self) -> tuple[Floats, Floats | None, Costs]:
        if not self.saved.waiting:
            return super()._now()
        moment = self.saved.waiting[0]
        return moment.models.x, moment.models.buffers, moment.costs

    def _first_models(self, lanes: int) -> Snapshot:
        return self.saved.waiting[0].models.first(lanes)
