"""Ways to give each client a model of its own, beside any strategy."""

from clients.personal.base import Personal

__all__ = ["Personal"]
