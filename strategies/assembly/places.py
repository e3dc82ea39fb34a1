"""The places of parts in an algorithm, and the scenario keys that fill them with built-in or users' ones."""

from typing import Any, NamedTuple

from clients.personal.base import Personal
from clients.solvers import LocalSolver
from clients.support import plugins
from clients.support.errors import suggestion
from clients.support.keys import is_search
from clients.support.parts import Part
from clients.support.sections import KeyFault, canonical, defined_in, is_plugin
from clients.uploads import Upload
from strategies.aggregators import Aggregator
from strategies.optimizers import ServerOptimizer
from strategies.privacy.rows import RowPrivacy
from strategies.schedulers import Scheduler


class Place(NamedTuple):
    """A field of `Algorithm`. The built-in parts for it are the classes in its base class's package."""

    field: str
    base: type[Part]
    nested: bool = False
    """Whether the keys of a part that is picked for it stand under the key that picks it."""
    takes_plugins: bool = True

    @property
    def built_in(self) -> list[type[Part]]:
        return defined_in(self.base.__module__.rpartition(".")[0], self.base)


class Choice(NamedTuple):
    """A scenario key whose value picks a part."""

    name: str
    place: Place
    kinds: dict[str, type[Part]]

    def pick(self, given: Any) -> tuple[str, Part, dict[str, Any]]:
        """Return the kind that a value names, that part with its defaults, and the keys given with it."""
        if is_search(given):
            raise self._fault(
                "cannot be tuned: it picks a part. List the strategy once with each, or sweep it."
            )
        keys = dict(given) if isinstance(given, dict) else {"kind": given}
        if (kind := keys.pop("kind", None)) is None:
            raise self._fault(f"needs a kind. Choose from: {', '.join(self.kinds)}.")
        if is_plugin(kind) and self.place.takes_plugins:
            found, base = plugins.load(kind), self.place.base
            if not issubclass(found if isinstance(found, type) else type(found), base):
                raise self._fault(
                    f"{plugins.shown(kind)} must be a subclass of fedbatch.{base.__name__}"
                )
            return kind, found() if isinstance(found, type) else found, keys
        if (word := canonical(str(kind))) not in self.kinds:
            known = [*self.kinds, *["file.py:Name"] * self.place.takes_plugins]
            raise self._fault(f"unknown kind {kind!r}. {suggestion(word, known)}")
        return word, self.kinds[word](), keys

    def _fault(self, message: str) -> KeyFault:
        return KeyFault(self.name, message)


_PICKED_BY = {
    "client_optimizer": Place("solver", LocalSolver),
    "compress": Place("uploads", Upload, nested=True),
    "aggregate": Place("aggregator", Aggregator, nested=True),
    "server_optimizer": Place("server", ServerOptimizer),
    "personal": Place("personal", Personal, nested=True, takes_plugins=False),
}

CHOICES = {
    name: Choice(name, place, {cls.traits.kind: cls for cls in place.built_in if cls.traits.kind})
    for name, place in _PICKED_BY.items()
}

ADDITIONS = {
    cls.traits.added_by: (place, cls)
    for place in (*reversed(_PICKED_BY.values()), Place("round_scheduler", Scheduler))
    for cls in place.built_in
    if cls.traits.added_by
}
"""The keys that add a part, in the order in which they do. The server's come first, since they may
bring a client's half along."""


PRIVACY_LEVELS: dict[str, tuple[Place, type[Part]]] = {
    "client": ADDITIONS["privacy"],
    "row": (Place("row_privacy", RowPrivacy), RowPrivacy),
}


def addition(name: str, given: Any) -> tuple[Place, type[Part]]:
    """Return the part that a key adds, and its place. The level in `privacy` picks one of two."""
    keys = {str(key).lower(): v for key, v in given.items()} if isinstance(given, dict) else {}
    if name != "privacy" or keys.get("level") is None:
        return ADDITIONS[name]
    if (level := canonical(str(keys["level"]))) not in PRIVACY_LEVELS:
        raise KeyFault(
            (name, "level"),
            f"unknown level {keys['level']!r}. Use row to protect each row, or client for all of one's rows.",
        )
    return PRIVACY_LEVELS[level]
