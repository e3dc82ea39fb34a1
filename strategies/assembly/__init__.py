"""From a strategy's kind and flat keys in a scenario to an algorithm of parts."""

from strategies.assembly.assembly import Assembly, assemble, load

__all__ = ["Assembly", "assemble", "load"]
