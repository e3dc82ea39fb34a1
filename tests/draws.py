"""Tiny scenarios that combine all the keys, each drawn from a seed.

Each table lists values by key. To have a new key or value drawn, add it to the table of its section.
Keys mostly go where they make sense, so that most draws run. A few stray, and should be refused.
"""

import copy
import random
from pathlib import Path

import numpy as np
import pandas as pd

from strategies import ALIASES, built_in
from strategies.assembly import assemble

TOP = {
    "description": ["A draw"],
    "participation": [0.01, 0.5, 0.8],
    "client_sampling": ["proportional", "uniform", "by_size", "poisson"],
    "dropout": [0.3, 0.95],
    "work": ["equal", "lognormal", {"kind": "lognormal", "sigma": 1}],
    "faulty": [
        "sign_flip",
        {"kind": "sign_flip", "count": 2},
        {"kind": "nan", "count": 1},
        {"kind": "gaussian", "scale": 3, "count": 2},
        {"kind": "ipm", "epsilon": 1, "count": 1},
        {"kind": "alie", "z": 1, "count": 0},
        "alie",
    ],
    "noise": [
        "none",
        "rademacher",
        "sphere",
        "uniform",
        "student",
        {"kind": "gaussian", "sigma": 0.1},
        {"kind": "gaussian", "sigma": 0},
        {"kind": "pareto", "sigma": 2, "nu": 5},
        {"kind": "pareto", "sigma": 1e90},
    ],
    "x0": [0, -0.5, 1e200],
    "seed": [1, 2**40],
    "problem_seed": [3],
    "sampling": ["per_sample", "fast"],
    "delta": [0.5, [0.2, 1e-4], [0.9, 1e-9]],
    "curve_points": [0, 1, 3],
    "cost": [{"sample_seconds": 1}, {"round_seconds": 2, "bytes_per_second": 100}],
    "instances": [2],
    "defaults": [2],
}
OF_SITES = {
    "secure_aggregation": [True, False],
    "absent": [
        {"clients": 0, "first": 2, "last": 3},
        [{"clients": [1], "first": 1, "last": 1, "stage": 1}],
    ],
}
OF_CURVES = {"curve_trials": [1, 5], "target": [0.5, 0, -1]}
BUDGETS = [
    {"H": 2, "K": 3},
    {"H": 1, "K": 1},
    {"H": 3, "K": 4, "T": 12},
    {"H": 2, "T": 7},
    {"K": 2, "T": 6},
    {"H": 2, "K": 20},
]
OF_THE_CLOCK = {
    "speed": ["equal", "lognormal", {"kind": "lognormal", "sigma": 2}],
    "availability": [
        "always",
        "markov",
        "daily",
        {"kind": "markov", "share": 0.2, "stay": 3},
        {"kind": "daily", "share": 0.6, "period": 9},
    ],
}
SPLITS_OF_TIME = [
    *({"H": H} for H in (1, 4, "tune", {"range": [1, 3]}, {"grid": [1, 3]})),
    *({"deadline": deadline} for deadline in (1.3, 2, "tune")),
    *({"wait_for": share} for share in (0.5, 0.1, 1)),
    *({"buffer": size} for size in (1, 1, 2, 3)),
    {"buffer": 1, "staleness": 2},
]
OF_SYNTHETIC = {"curvature": [0, 3], "shift": [0, 2], "aligned": [True]}
OF_QUADRATIC = {"mu": [0.5, 1], "L": [1, 4]}
OF_ROWS = {"batch_size": [2, 50, "full"], "weights": ["size", "uniform"], "work": ["by_size"]}
OF_LINEAR = {"l2": [0, 0.1, 0.1], "intercept": [False]}
OF_TORCH = {"l2": [0.1], "device": ["auto", "cpu"]}
OF_DATA = {
    "test": [0.3, 0.3, 0.1],
    "validation": [0.25],
    "standardize": [True, False, "scale"],
    "order": ["replacement", "shuffled"],
    "limit": [40, 1000],
}
OF_GENERATED = {"alpha": [0, 2], "beta": [0, 0.5], "split": ["generated"]}
OF_TABLES = {
    "exclude": ["b", ["colour", 1]],
    "categorical": ["grade"],
    "na_values": [[], ["-9", "unknown"]],
    "missing": ["fill", "mean", "drop"],
    "group": ["patient_id", "patient_id", False, True],
    "verbatim": [True, False, ["colour"]],
    "withhold": [False],
}
OF_TEXT = {"header": [True], "separator": [",", "comma"]}
OF_TWO_CLASSES = {"positive": ["yes", "no", "last"]}
SPLITS = ["mixed", "shared", "dirichlet", {"kind": "dirichlet", "alpha": 0.05}]
SPLITS += ["shards", {"kind": "shards", "per_client": 1}]
SCHEDULES = ["constant", "linear", "cosine", "inverse", {"kind": "inverse", "offset": 5}]
OF_ANY_METHOD = {
    "schedule": SCHEDULES,
    "output": ["last", "average", "weighted", "best"],
    "label": ["mine", "Ünï & <b>"],
}
PARTS = {
    "client_optimizer": ["sgd", "adamw"],
    "server_optimizer": ["sgd", "momentum", "nesterov", "adam", "yogi", "adagrad"],
    "compress": ["top_k", "rand_k", "qsgd", "sign"],
    "aggregate": ["mean", "median", "trimmed_mean", "krum", "geometric_median", "centered_clip"],
    "clip": [0.5, 1e-9],
    "server_clip": [0.5],
    "personal": ["fine_tune", "ditto", {"kind": "layers", "names": "intercept"}],
}
OF_FLOWER = [
    {
        "strategy": "FedMedian",
        "options": {"min_train_nodes": 1, "min_available_nodes": 1, "fraction_evaluate": 0},
    },
    {"strategy": "FedAvgM", "options": {"fraction_train": 0.7, "server_momentum": 0.5}},
]
OF_PARTS = {
    "warmup": [0.5, 1],
    "momentum": [0, 0.5],
    "weight_decay": [0, 0.1],
    "client_beta1": [0, 0.5],
    "client_beta2": [0.5],
    "server_step": [0.5, 2],
    "server_momentum": [0, 0.5],
    "beta1": [0, 0.5],
    "beta2": [0.5],
    "tau": [0.1],
    "mu": [0.01, 0.5],
    "alpha": [1, 0.1],
    "prox": [0, 1],
    "sync_every": [1, 2],
    "pooled": [True],
    "pull": [0, 1],
    "personal.pull": [0, 1],
    "personal.step": [0.1, 1e90],
    "personal.steps": [1, 3],
    "compress.feedback": ["none", "ef", "ef21"],
    "compress.k": [1, 99],
    "compress.share": [0.5, 1],
    "compress.levels": [1, 4],
    "aggregate.f": [0, 1],
    "aggregate.nnm": [True],
    "aggregate.radius": [0.1, 2],
}
PRIVACY = [{"noise_multiplier": 8}, {"noise_multiplier": 5, "delta": 0.01, "level": "client"}]
ROW_PRIVACY = [{"level": "row", "noise_multiplier": 3}, {"level": "row", "epsilon": 1, "clip": 2}]
BASELINES = [[], "alone", ["pooled"], ["pooled", "alone"], [{"kind": "alone", "momentum": 0.5}]]
STEPS = [0.05, 0.05, 0.3, 1e-9, 1e90]
TUNED_STEPS = ["tune", {"range": [0.01, 1]}, {"grid": [0.01, 0.3]}]
OF_RANKING = {"statistic": ["mean", "median", 0.5]}
OF_TUNING = {"trials": [2, 3], "keys": ["all", "step"]}
SWEEPS = [
    {"seed": [0, 1]},
    {"participation": [0.5, 1], "dropout": [0, 0.2]},
    {"noise": ["none", "student"]},
    [{"x0": 0}, {"x0": 1, "trials": 2}],
    {"client_sampling": ["uniform", "poisson"]},
    {"faulty": [None, "sign_flip"]},
    {"K": [1, 2], "T": [None], "H": [2]},
    {"M": [3, 7], "trials": [2]},
]

OWN_CODE = """
import numpy as np
import fedbatch

class Bowl(fedbatch.Objective):
    dim = 2
    def loss(self, client, x): return ((x - client) ** 2).sum(axis=1) / 2
    def gradient(self, client, x): return x - client

class Noisy(fedbatch.Upload):
    def apply(self, message, state, client): return message * 2 * client.random()

class InTurn(fedbatch.ClientSampler):
    def choose(self, round):
        weights = np.zeros((len(round.weights), len(round.trials)))
        weights[round.index % len(weights)] = 1
        return weights

class Relay(fedbatch.Algorithm):
    sampler = InTurn()
    uploads = (Noisy(),)
"""
OWN_TORCH = """
import torch

def model(): return torch.nn.Sequential(torch.nn.Linear(2, 2))
def loss(outputs, labels): return (outputs[:, 0] - labels.flatten()).abs().mean()
def collate(items): return torch.utils.data.default_collate(items)
def datasets(client, M):
    return [{"a": torch.tensor([n / 9, client / 3]), "b": n % 2} for n in range(4 + 3 * client)]
"""


class Draw(random.Random):
    """The choices of one seed."""

    def sometimes(self, chance):
        return self.random() < chance

    def some(self, table, chance=0.2):
        """Return each key of the table with this chance, at one of its values."""
        chosen = {key: self.choice(table[key]) for key in table if self.sometimes(chance)}
        return copy.deepcopy(chosen)

    def scenario(self):
        keys = {"M": self.choice([1, 2, 3, 5, 6, 7]), "trials": self.choice([1, 2, 3, 35])}
        keys |= self.choice(BUDGETS) | self.some(TOP)
        problems = [self.synthetic, self.table, self.named, self.population, self.network]
        keys |= self.choices(problems, [6, 8, 1, 2, 1])[0]()
        keys = {key: value for key, value in keys.items() if value is not None}
        keys |= self.some(OF_CURVES) if keys.get("curve_points") != 0 else {}
        self.vary_budget(keys)
        keys["strategies"] = [self.method(keys) for _ in range(self.choice([1, 2, 2, 3]))]
        if self.sometimes(0.3):
            self.add_clock(keys)
        keys |= self.some({"baselines": BASELINES}, 0.15)
        if self.sometimes(0.1):
            own = {"kind": self.choice(["alone", "pooled"]), "step": self.choice([*STEPS, "tune"])}
            keys["baselines"] = [
                own | self.some(OF_ANY_METHOD | {"schedule": [*SCHEDULES, "tune"]}, 0.4)
            ]
        tune = keys.get("tune", {}) | self.some(OF_RANKING, 0.15)
        if any(map(has_search, keys["strategies"])):
            tune |= {"budget": 12} | self.some(OF_TUNING, 0.5)
        elif self.sometimes(0.1):
            tune["resolution"] = [0.1] * len(keys["strategies"])
        keys |= {"tune": tune} if tune else {}
        if self.sometimes(0.15):
            keys["sweep"] = copy.deepcopy(self.choice(SWEEPS))
        if self.sometimes(0.08):
            return keys | self.some(
                OF_ROWS | {"stability": [True], "metrics": ["auc"], "epochs": [1]}
            )
        return fitted(
            keys | self.some(OF_SITES, 0 if "cost" in keys or keys.get("M") == 1 else 0.2)
        )

    def vary_budget(self, keys):
        """Sometimes say in another way how much the clients work."""
        forms = [{"K": "theory", "T": 12}]
        forms += [{"work": self.choices([1, 2, 5], k=keys["M"]), "K": 3}] if "M" in keys else []
        forms += [{"epochs": self.choice([0.2, 1]), "K": 2}] if "data" in keys else []
        if self.sometimes(0.15):
            for key in "HKT":
                keys.pop(key, None)
            keys |= self.choice(forms)

    def add_clock(self, keys):
        """Let time decide who takes part, or when the run ends."""
        keys["cost"] = {"round_seconds": 1, "sample_seconds": 0.2}
        keys["cost"] |= self.some({"bytes_per_second": [1e4]})
        keys |= self.some(OF_THE_CLOCK, 0.6)
        if "M" in keys and self.sometimes(0.2):
            keys["speed"] = self.choices([0.3, 1, 4], k=keys["M"])
        if "H" in keys and self.sometimes(0.7):
            keys |= {"K": None, "T": None, "seconds": self.choice([5, 12])}
        for method in keys["strategies"]:
            if method["kind"] != "fedbuff" and self.sometimes(0.6):
                method |= copy.deepcopy(self.choice(SPLITS_OF_TIME))

    def ranked(self, *metrics):
        """Return one of these metrics to rank by, or the default, all as likely."""
        metric = self.choice([None, *metrics])
        return {"tune": {"metric": metric}} if metric else {}

    def synthetic(self):
        if self.sometimes(0.1):
            objective = {"kind": "quadratic", "file": "clients.npz"}
            return {"objective": objective, "M": None, "instances": None}
        if self.sometimes(0.1):
            return {"objective": "own.py:Bowl"}
        kind = self.choice(["quadratic", "quadratic", "bump", "wiggle"])
        own = OF_SYNTHETIC | (OF_QUADRATIC if kind == "quadratic" else {})
        keys = {"objective": {"kind": kind, "dim": self.choice([1, 2, 3])} | self.some(own)}
        keys |= self.some({"heterogeneity": [0.5, 1]}, 0.7) | self.some(
            {"rare_events": [True]}, 0.1
        )
        return keys | self.ranked("loss", "suboptimality", "gradient_norm2", "mean_gradient_norm2")

    def linear(self, kind):
        own = OF_LINEAR | ({"tau": [0.1]} if kind == "huber" else {})
        return {"objective": {"kind": kind} | self.some(own, 0.3)} | self.some(OF_ROWS, 0.3)

    def dealt(self, data, classifies):
        """Return the keys for rows that are dealt out and held out."""
        data = {"split": self.choice(SPLITS)} | self.some(OF_DATA, 0.35) | data
        data = self.some({"test": [0.3]}, 0.5 * classifies) | data
        data |= self.some({"leave_out": ["each"]}, 0.25 * ("test" not in data))
        keys = {"data": data}
        if data["split"] == "mixed":
            keys |= self.some({"heterogeneity": [0.5, 1]}, 0.5)
        if not data.keys() & {"test", "leave_out"}:
            return keys
        if not classifies:
            return keys | self.ranked("loss", "test_loss")
        extra = ["auc", "f1", "balanced_accuracy", "perplexity", "worst_client_accuracy"]
        extra += ["loss", "accuracy", "error"]
        return keys | self.some({"metrics": [self.sample(extra, 2)]}, 0.5) | self.ranked(*extra)

    def table(self, kind=None):
        kind = kind or self.choice(["least_squares", "huber", "robust", "logistic", "softmax"])
        classifies = kind in ("logistic", "softmax")
        if self.sometimes(0.15):
            path, form = self.choice([("rows.npz", "npz"), ("rows.svm", "libsvm")])
            data = {"path": path} | self.some({"format": [form]}, 0.5)
            return self.linear(kind) | self.dealt(data, classifies)
        target = {"logistic": "sick", "softmax": "stage"}.get(kind, "level")
        data = {"target": target} | self.some(OF_TABLES, 0.3)
        data |= self.some(OF_TWO_CLASSES, 0.4) if kind == "logistic" else {}
        if kind == "logistic" and self.sometimes(0.2):
            data = {"target": "level", "threshold": 0}
        if "exclude" not in data:
            data |= self.some(
                {"features": ["all", ["a", "grade"], ["a", "b", "colour", "grade"]]}, 0.4
            )
        form = self.choice(["csv", "csv", "csv", "parquet", "xlsx"])
        data |= {"path": f"rows.{form}"} | self.some({"format": [form]})
        data |= self.some(OF_TEXT) if form == "csv" else {}
        if form == "csv" and self.sometimes(0.3):
            data |= {"path": "site-*.csv", "split": "files"}
        elif self.sometimes(0.4):
            data["split"] = {"kind": "column", "name": "site"}
        data |= self.some({"test": ["new.csv"]}, 0.15) if form == "csv" else {}
        sets_M = {"M": None} if "split" in data else {}
        return self.linear(kind) | self.dealt(data, classifies) | sets_M

    def named(self):
        kinds = {"breast_cancer": "logistic", "diabetes": "huber"}
        name = self.choice(["breast_cancer", "diabetes", "digits", "iris", "wine", "synthetic"])
        data = {"name": name} | self.some(OF_GENERATED, 0.7 * (name == "synthetic"))
        keys = self.linear(kinds.get(name, "softmax"))
        keys["objective"]["l2"] = 0.1  # without it, the optimum takes long to find
        return keys | self.dealt(data, name != "diabetes")

    def population(self):
        kind = self.choice(["least_squares", "huber", "robust", "logistic"])
        sphere = {"kind": "sphere", "n": 12} | self.some({"dim": [1, 3], "noise": [0, 2]}, 0.5)
        pool = {"population": {"kind": "pool", "n": 12}, "path": "rows.npz"}
        data = self.choice([{"population": sphere}, pool]) | self.some({"split": ["shared"]}, 0.6)
        keys = self.linear(kind) | {"data": data}
        keys["objective"] |= self.some({"l2": [0.5]}, 0.6)
        twins = ["stability_l1", "stability_l2"] if self.sometimes(0.5) else []
        keys |= {"stability": True} if twins else {}
        return keys | self.ranked("loss", "excess_risk", "generalization_gap", *twins)

    def network(self):
        objective = {"kind": "torch"} | self.some(OF_TORCH, 0.3)
        few = {"trials": self.choice([1, 2])}
        if self.sometimes(0.3):
            own = {name: f"nets.py:{name}" for name in ("model", "datasets")}
            own |= {"inputs": "a", "label": "b"}
            own |= self.some({"collate": ["nets.py:collate"], "initial": ["start.pt"]}, 0.5)
            return few | {"objective": objective | own}
        if self.sometimes(0.15):
            data = {"path": "train-images-idx3-ubyte"} | self.some({"format": ["idx"]}, 0.5)
            return few | {"objective": objective | {"model": "cnn"}} | self.dealt(data, True)
        loss = self.choice(["cross_entropy", "least_squares", "nets.py:loss"])
        objective |= {"model": "mlp", "hidden": self.choice([[], [3]]), "loss": loss}
        objective |= {"classify": False} if loss == "nets.py:loss" else {}
        keys = self.table("softmax" if loss == "cross_entropy" else "least_squares")
        return keys | few | {"objective": objective}

    def method(self, keys):
        kind = self.choice([*built_in(), *ALIASES, "own.py:Relay"])
        kind = "fedavg" if kind == "sgd" and keys.get("M") != 1 else kind
        is_tuned = self.sometimes(0.2)
        method = {"kind": kind, "step": self.choice(TUNED_STEPS if is_tuned else STEPS)}
        method |= self.some(OF_ANY_METHOD, 0.15)
        if method.get("output") == "best" and "test" not in keys.get("data", {}):
            del method["output"]
        if kind == "own.py:Relay":
            return method
        if "population" in keys.get("data", {}) and self.sometimes(0.3):
            theorem = self.choice([3, 4, 6, 8, 10, 11])
            step = {"kind": "theory", "theorem": theorem} | ({"mu": 0.1} if theorem == 8 else {})
            return {"kind": "fedavg" if theorem >= 10 else "minibatch", "step": step}
        if kind == "batched_fl" and self.sometimes(0.2):
            method["step"] = "theory"
        if is_tuned:
            method |= self.some({"schedule": ["tune", {"grid": SCHEDULES}]})
        if kind == "fedac" and method["step"] == STEPS[-1]:
            method["step"] = 50
        return method | self.options(
            ALIASES.get(kind, kind), is_tuned, "path" in keys.get("data", {})
        )

    def options(self, kind, is_tuned, has_rows):
        """Return some parts for this kind of strategy, and some of the keys that it then takes."""
        algorithm, parts = built_in()[kind](), self.some(PARTS, 0.12)
        if self.sometimes(0.04):
            privacy = self.choice([*PRIVACY, {"epsilon": 0.3}])
            parts |= {"clip": 1, "aggregate": "mean", "privacy": dict(privacy)}
        elif has_rows and kind != "flower" and self.sometimes(0.08):
            parts["privacy"] = dict(self.choice(ROW_PRIVACY))
        refused = {
            *algorithm.refuses,
            *["personal"] * algorithm.has_own_models,
            *["client_optimizer"] * algorithm.solver.sends_gradient,
        }
        parts = {name: part for name, part in parts.items() if name not in refused}
        if kind == "flower":
            parts |= self.choice(OF_FLOWER)
        assembly = assemble(kind, parts)
        own = {name: OF_PARTS[name] for name in assembly.defaults if name in OF_PARTS}
        values = self.some(own, 0.25) | ({"mu": 0.01} if kind == "fedac" else {})
        if is_tuned and values and self.sometimes(0.5):
            name = self.choice(list(values))
            values[name] = self.choice(["tune", {"grid": own[name]}, {"range": [0.1, 0.9]}])
        values |= {"personal.names": "intercept"} if "personal.names" in assembly.defaults else {}
        if "compress.k" in values:
            values.pop("compress.share", None)
        return parts | assembly.written(values)


def has_search(method):
    split = method.get("H", method.get("deadline"))
    return method["step"] in TUNED_STEPS or isinstance(split, str | dict)


def fit_to_the_clock(method, keys):
    """Take out what a strategy's way of spending time cannot go with."""
    kind, is_timed = method["kind"], keys.get("seconds") or "availability" in keys
    cannot_wait = kind == "flower" or "privacy" in method
    if (
        cannot_wait
        or kind in ("scaffold", "feddyn", "fedac", "own.py:Relay")
        or "aggregate" in method
    ):
        for key in ("buffer", "staleness", *["wait_for"] * cannot_wait):
            method.pop(key, None)
    if not (keys.get("seconds") or keys.get("T")) or "privacy" in method:
        for key in ("H", "deadline"):
            if isinstance(method.get(key), str | dict):
                del method[key]
    if method.keys() & {"H", "deadline"}:
        method.pop("sync_every", None)
    if is_timed or method.keys() & {"deadline", "wait_for", "buffer"}:
        method.pop("pooled", None)
    if is_timed and cannot_wait and not method.keys() & {"H", "deadline"}:
        method["deadline"] = 2
    if kind == "fedbuff" or "buffer" in method:
        keys.pop("client_sampling", None)
        if keys.get("T"):
            keys.pop("availability", None)
        if method.get("output") in ("average", "weighted"):
            del method["output"]


def fitted(keys):
    """Return the scenario without the clashes that would refuse most draws."""
    methods, data = keys["strategies"], keys.get("data", {})
    if keys.get("M", 3) < 3:
        keys.pop("faulty", None)
    if data.get("split") == "shared":
        keys.pop("weights", None)
    for method in methods:
        fit_to_the_clock(method, keys)
        if "population" in data or (not data and "layers" in str(method.get("personal"))):
            method.pop("personal", None)
        has_own_models = "personal" in method or method["kind"] == "mr_mtl"
        if has_own_models and method.get("output") in ("average", "weighted"):
            del method["output"]
    if keys.get("tune", {}).get("statistic") == 0.5:
        keys["trials"] = max(keys["trials"], 2)
    if "own.py:Relay" in str(methods):
        keys.pop("client_sampling", None)
    robust = any(method.get("aggregate", "mean") != "mean" for method in methods)
    private = any("privacy" in method for method in methods)
    if (robust or private) and data.get("split", "shared") != "shared":
        keys["weights"] = "uniform"
    if robust and keys.get("participation", 1) < 0.8:
        keys["participation"] = 0.8
    if private:
        keys["client_sampling"] = "poisson"
    if keys.get("batch_size") == "full":
        data.pop("order", None)
    if isinstance(objective := keys["objective"], dict) and objective["kind"] == "quadratic":
        objective |= {"mu": 1, "L": 1} if objective.get("dim") == 1 else {}
    for place, method in enumerate(methods):
        if "label" in method or method["kind"] in (other["kind"] for other in methods[:place]):
            method["label"] = f"{method.get('label', 'again')} {place}"
    return keys


def write_inputs(keys):
    """Write the files that a drawn scenario may name: three unequal sites, with gaps, text and ids."""
    numbers, n = np.random.default_rng(0), 72
    a, b = numbers.normal(size=(2, n)).round(2)
    level = (a - b + numbers.normal(size=n)).round(2)
    rows = pd.DataFrame(
        {
            "a": a,
            "b": np.where(np.arange(n) % 11 == 3, np.nan, 40 * b),
            "colour": numbers.choice(["red", "Red", "blue", None], n, p=[0.4, 0.2, 0.35, 0.05]),
            "grade": numbers.integers(1, 4, n),
            "site": np.resize(["north"] * 3 + ["south"] * 2 + ["west"], n),
            "patient_id": [f"P{100 + row // 12 * 6 + row % 6}" for row in range(n)],
            "sick": np.where(level > 0.5, "yes", "no"),
            "stage": np.array(["I", "II", "III"])[np.digitize(level, [-0.7, 0.7])],
            "level": level,
        }
    )
    rows[60:].to_csv("new.csv", index=False)
    rows = rows[:60]
    rows.to_csv("rows.csv", index=False)
    for site, own in rows.groupby("site"):
        own.to_csv(f"site-{site}.csv", index=False)
    labels = (level > 0).astype(int)
    np.savez("rows.npz", X=np.c_[a, b], y=labels)
    lines = (f"{y} 1:{x} {2 + i % 3}:1\n" for i, (x, y) in enumerate(zip(a, labels, strict=True)))
    Path("rows.svm").write_text("".join(lines))
    np.savez("clients.npz", A=np.eye(2) * np.arange(1, 4)[:, None, None], b=a[:6].reshape(3, 2))
    pixels = numbers.integers(0, 256, (n, 8, 8), np.uint8)
    for name, array in (("images-idx3", pixels), ("labels-idx1", labels.astype(np.uint8))):
        head = np.array([0x800 + array.ndim, *array.shape], ">u4")
        Path(f"train-{name}-ubyte").write_bytes(head.tobytes() + array.tobytes())
    Path("own.py").write_text(OWN_CODE)
    Path("nets.py").write_text(OWN_TORCH)
    if "rows.parquet" in str(keys):
        rows.to_parquet("rows.parquet")
    if "rows.xlsx" in str(keys):
        rows.to_excel("rows.xlsx", index=False)
    if "start.pt" in str(keys):
        import torch

        torch.save({"0.weight": torch.eye(2), "0.bias": torch.zeros(2)}, "start.pt")
