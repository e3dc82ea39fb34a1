"""Schedulers: who works in a round, whom the server waits for, and the clock that they go by."""

from strategies.schedulers.base import Attendance, Roster, Scheduler
from strategies.schedulers.wait_for_all import WaitForAll

__all__ = ["Attendance", "Roster", "Scheduler", "WaitForAll"]
