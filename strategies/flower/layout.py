"""A model's named arrays, as Flower carries them, and the one vector that parts work on."""

import math
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord
from numpy.typing import NDArray

from clients.support.arrays import Floats

SIZE_KEY = "num-examples"
"""The metric by which Flower weighs replies, unless a strategy names another."""

_STATISTICS = ("running_mean", "running_var", "num_batches_tracked")
"""How torch's normalization layers end the names of their buffers."""


@dataclass(frozen=True)
class Layout:
    shapes: Mapping[str, tuple[int, ...]]
    types: Mapping[str, str]

    @classmethod
    def of(cls, model: ArrayRecord) -> "Layout":
        shapes = {name: tuple(array.shape) for name, array in model.items()}
        return cls(shapes, {name: array.dtype for name, array in model.items()})

    @property
    def evident_buffers(self) -> set[str]:
        """The arrays that are no parameters, to go by their names and types."""
        whole = {name for name, dtype in self.types.items() if np.dtype(dtype).kind in "biu"}
        return whole | {name for name in self.shapes if name.endswith(_STATISTICS)}

    def only(self, names: Iterable[str]) -> "Layout":
        return Layout({name: self.shapes[name] for name in names}, self.types)

    def entries_of(self, names: Container[str]) -> NDArray[np.bool_]:
        """Return which of the vector's numbers belong to these arrays."""
        sizes = list(map(math.prod, self.shapes.values()))
        return np.repeat([name in names for name in self.shapes], sizes)

    def flatten(self, model: ArrayRecord) -> Floats:
        """Return the arrays as one lane, [1, dim]."""
        parts = [model[name].numpy().ravel() for name in self.shapes]
        return np.concatenate(parts, dtype=np.float64)[None]

    def split(self, x: Floats) -> dict[str, Any]:
        """Return one lane as NumPy arrays of the model's shapes and types."""
        arrays, start = {}, 0
        for name, shape in self.shapes.items():
            values = x[0, start : (start := start + math.prod(shape))]
            values = values if np.dtype(self.types[name]).kind == "f" else np.rint(values)
            arrays[name] = values.reshape(shape).astype(self.types[name])
        return arrays

    def rounded(self, x: Floats) -> Floats:
        """Return one lane as it comes back from arrays of the model's types."""
        return np.concatenate(list(map(np.ravel, self.split(x).values())), dtype=np.float64)[None]

    def unflatten(self, x: Floats) -> ArrayRecord:
        return ArrayRecord({name: Array(values) for name, values in self.split(x).items()})

    def difference(self, arrays: ArrayRecord) -> str | None:
        """Return how these arrays differ from the model's in their names, shapes or kinds."""
        for name in dict.fromkeys([*self.shapes, *arrays]):
            if name not in arrays:
                return f"the model's array {name!r} is missing"
            if name not in self.shapes:
                return f"the array {name!r} is none of the model's"
            if (shape := tuple(arrays[name].shape)) != self.shapes[name]:
                return f"the array {name!r} has the shape {shape}, and not the model's {self.shapes[name]}"
            if not arrays[name].dtype.startswith(("float", "int", "uint", "bool")):
                return f"the array {name!r} holds no real numbers"
        return None
