"""Schedulers: who works in a round, and whom the server waits for."""

from strategies.schedulers.base import Attendance, Availability, Scheduler
from strategies.schedulers.wait_for_all import WaitForAll

__all__ = ["Attendance", "Availability", "Scheduler", "WaitForAll"]
