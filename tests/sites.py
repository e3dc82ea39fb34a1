"""Sites with files of their own, and a Grid that records all that their server gets."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
from scripted import ScriptedGrid

from fedbatch.engine import codec
from fedbatch.runtimes.flower.records import token_of, unpack


def write_sites(sizes=(60, 90, 75, 120), classes=2):
    """Writes a table for each site, and returns a scenario's keys for them."""
    random = np.random.default_rng(5)
    rule = random.normal(size=(4, classes))
    for site, size in enumerate(sizes):
        X = random.normal(site / 3, 1, (size, 4))
        frame = pd.DataFrame(X * [1, 50, 1e-3, 1] + [0, 1e6, 0, 0], columns=list("abcd"))
        frame.loc[::9, "d"], frame["ward"] = np.nan, random.choice(["icu", "day"], size)
        frame["y"] = np.array(list("nyz"))[
            (X @ rule + random.gumbel(size=(size, classes))).argmax(1)
        ]
        frame.to_csv(f"site{site}.csv", index=False)
    return {
        "H": 2,
        "K": 4,
        "trials": 3,
        "objective": {"kind": "logistic" if classes == 2 else "softmax", "l2": 0.01},
        "data": {"path": [f"site{site}.csv" for site in range(len(sizes))], "test": 0.25},
        "strategies": [{"kind": "batched_fl", "step": 0.3}],
        "baselines": [],
    }


class Eavesdropped(ScriptedGrid):
    """`log` has each message and its reply as (node, token, batch, answers, the reply's bytes)."""

    def __init__(self, faults=None, parts=4, **config):
        super().__init__(faults, parts, **config)
        self.log = []

    def answered(self, message):
        reply = super().answered(message)
        data, batch = unpack(reply.content), codec.decode(unpack(message.content))
        node = self.nodes[message.metadata.dst_node_id]["partition-id"]
        self.log.append((node, token_of(message.content), batch, codec.decode(data), data))
        return reply


def arrays_in(value):
    """Yields every array within a record."""
    if isinstance(value, np.ndarray):
        yield value
    elif dataclasses.is_dataclass(value):
        yield from arrays_in(list(vars(value).values()))
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from arrays_in(item)


def own_models():
    return sorted(Path().glob("site-*/models/*.npz"))
