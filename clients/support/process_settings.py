"""Settings of the whole process that a run changes, and gives back when it ends."""

from contextlib import ExitStack

restore = ExitStack()
"""Takes a callback for each changed setting. `fedbatch.run` closes it."""
