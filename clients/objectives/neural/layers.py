"""The names by which a scenario can pick parts of a module."""

from typing import Any

from torch import nn

from clients.objectives.neural.flat import Flat

_NORMS = nn.modules.batchnorm._NormBase, nn.LayerNorm, nn.GroupNorm, nn.RMSNorm


def named_layers(net: Flat) -> dict[str, list[int]]:
    """Return the places among `net.tensors` of each module and parameter that training changes.

    `norm` stands for all the normalization layers, and `intercept` for the last layer's bias.
    """
    places = {id(tensor): place for place, tensor in enumerate(net.tensors)}
    found: dict[str, list[Any]] = {"norm": []}
    for name, layer in net.module.named_modules(remove_duplicate=False):
        tensors = [*layer.parameters(), *layer.buffers()]
        for word in {name, "norm" if isinstance(layer, _NORMS) else ""} - {""}:
            found.setdefault(word, []).extend(tensors)
    for name, parameter in net.module.named_parameters(remove_duplicate=False):
        found[name] = [parameter]
    *_, last = (
        layer for layer in net.module.modules() if any(True for _ in layer.parameters(False))
    )
    found.setdefault("intercept", [getattr(last, "bias", None)])
    layers = {name: [places[id(t)] for t in own if id(t) in places] for name, own in found.items()}
    return {name: own for name, own in layers.items() if own}
