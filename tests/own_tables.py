"""Small tables as a user would bring them, and what a run learns of them."""

import io
import shutil

import numpy as np
import pandas as pd
from support import ROOT, command

from fedbatch.experiment.plan import make_plan
from fedbatch.scenario.source import read_source

BASE = {"H": 1, "K": 300, "trials": 1, "batch_size": "full", "curve_points": 0}
BASE |= {
    "objective": {"kind": "logistic", "l2": 0.01},
    "strategies": {"kind": "batched_fl", "step": 1},
}
N = 120


def case(name, **settings):
    shutil.copytree(ROOT / "tests/cases/tables" / name, ".", dirs_exist_ok=True)
    return read_source("scenario.yaml", settings)


def learned(source):
    return make_plan(source).planned_cells[0].info


def table(seed=0, **columns):
    random = np.random.default_rng(seed)
    x = random.normal(size=N)
    return pd.DataFrame({"x": x, **columns, "y": 1 * (x + random.normal(size=N) > 0)})


def keys_for(*frames, M=None, **data):
    paths = [f"rows{i}.csv" for i in range(len(frames))]
    for path, frame in zip(paths, frames, strict=True):
        frame.to_csv(path, index=False)
    M = M or (None if paths[1:] or "split" in data else 2)
    return BASE | {"M": M, "data": {"path": paths if paths[1:] else paths[0]} | data}


def prepared(*frames, **data):
    return learned(read_source(keys_for(*frames, **data))).preparation


def predicted(folder, file):
    return pd.read_csv(io.StringIO(command("predict", folder, file).stdout))


def sites_table(sizes, dim=3, apart=0.0, seed=0, name="sites.csv", noise=1.0):
    """Write rows whose sites' coefficients lie `apart`, and return the keys of a regression on them."""
    random = np.random.default_rng(seed)
    rules = np.random.default_rng(0).normal(size=(len(sizes) + 1, dim))
    site, X = np.repeat(np.arange(len(sizes)), sizes), random.normal(size=(sum(sizes), dim))
    y = (X * (rules[0] + apart * rules[1:])[site]).sum(axis=1) + noise * random.normal(size=len(X))
    frame = pd.DataFrame(X).add_prefix("x").assign(site=[f"s{n:03}" for n in site], y=y)
    frame.to_csv(name, index=False)
    data = {"path": name, "target": "y", "split": {"kind": "column", "name": "site"}}
    return {"H": 3, "K": 6, "objective": "least_squares", "data": data, "trials": 6}
