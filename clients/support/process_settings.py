"""Settings of the whole process that a run changes, and gives back when it ends."""

from contextlib import ExitStack

restore = ExitStack()
"""The callbacks that undo each change. `fedbatch.run` closes it."""
