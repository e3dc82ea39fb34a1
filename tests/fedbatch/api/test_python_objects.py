"""`fedbatch.run` on what a notebook holds."""

import ast

import nbformat
import numpy as np
import pandas as pd
import pytest
import torch
from nbclient import NotebookClient
from support import ROOT, assert_same_numbers, finals, run

import fedbatch

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(40, 2)), RANDOM.choice(["no", "yes"], 40)
KEYS = {"H": 2, "K": 3, "trials": 2, "objective": {"kind": "logistic", "l2": 0.1}}
KEYS |= {"strategies": {"kind": "fedavg", "step": 0.1}}
FRAME = pd.DataFrame(X, columns=["a", "b"], index=range(40, 0, -1))


@pytest.mark.parametrize(
    "rows",
    [(X, Y), (X, list(Y)), (FRAME, pd.Series(Y)), FRAME.assign(y=Y), pd.DataFrame(X).assign(y=Y)],
)
def test_rows_in_memory_give_the_numbers_of_their_file(rows):
    np.savez("rows.npz", X=X, y=Y)
    FRAME.assign(y=Y).to_parquet("rows.parquet")
    is_table = isinstance(rows, pd.DataFrame) or rows[0] is FRAME
    path = "rows.parquet" if is_table else "rows.npz"
    assert_same_numbers(run(KEYS, M=2, data=rows), run(KEYS, M=2, data={"path": path}))


def test_a_list_has_each_clients_rows_and_test_rows_may_be_in_memory_too():
    results = run(KEYS, data={"path": [(X[:9], Y[:9]), (X[9:], Y[9:])], "test": (-X, Y)})
    assert results.summary["problems"][0]["rows"] == [9, 31] and "test_accuracy" in results.trials


def test_changed_objects_are_never_served_from_the_cache():
    def scaled(factor):
        class Scaled(fedbatch.Upload):
            def apply(self, message, state, client):
                return factor * message

        keys = KEYS | {
            "M": 2,
            "data": (X, Y),
            "strategies": {"kind": "fedavg", "step": 0.1, "compress": Scaled},
        }
        with pytest.warns(
            UserWarning, match="cannot be run again without these Python objects: .*Scaled"
        ):
            return finals(fedbatch.run(keys, out="out", overwrite=True), "loss")[0][0]

    assert scaled(0) == pytest.approx(np.log(2)) != scaled(1)
    assert len(fedbatch.load("out").trials) == 2


def test_what_cannot_be_shipped_says_so():
    with pytest.raises(
        fedbatch.InputError, match="rows is a Python object, which only the local runtime"
    ):
        fedbatch.run(KEYS | {"M": 2, "data": (X, Y)}, runtime="simulation")


@pytest.mark.system
def test_the_example_notebook_runs():
    notebook = nbformat.read(ROOT / "examples" / "notebook.ipynb", 4)
    NotebookClient(notebook).execute()
    printed = notebook.cells[-1].outputs[0].text
    accuracies = ast.literal_eval(printed)
    assert len(accuracies) == 3 and min(accuracies.values()) > 0.8


@pytest.mark.slow
def test_lora_fine_tunes_a_pretrained_transformer():
    results = fedbatch.run(ROOT / "examples" / "lora" / "scenario.yaml", out="out")
    assert list(results.table["label"]) == ["batched_fl", "fedavg", "diloco"]
    assert all(row["score"] < row["start"] for row in results.summary["results"])
    assert results.trials["test_accuracy"].max() > 0.8
    saved = torch.load("out/state_dicts/0.pt")
    assert sum(map(torch.numel, saved.values())) == 6 * 2 * 2 * 4 * 384 + 4 * 385


def test_an_objective_may_be_an_instance_with_its_keys_set():
    class Spread(fedbatch.Objective):
        widths: np.ndarray
        scale: float = 1.0
        dim = 1

        def __post_init__(self):
            self.centres = self.scale * self.widths[: self.M]

        def loss(self, client, x):
            return self.gradient(client, x)[:, 0] ** 2 / 2

        def gradient(self, client, x):
            return x - self.centres[client]

    method = {"kind": "batched_fl", "step": 1}
    keys = {"M": 2, "H": 1, "K": 1, "strategies": method}
    as_keys = {"kind": Spread, "widths": [1, 5], "scale": 2}
    for objective in (Spread(widths=np.array([1.0, 5.0]), scale=2.0), as_keys):
        assert fedbatch.run(keys | {"objective": objective}).models[0]["x"] == [6]
    edited = Spread(widths=np.zeros(2))
    edited.widths, edited.start = np.array([2.0, 10.0]), 2.0
    halfway = keys | {"objective": edited, "strategies": method | {"step": 0.5}}
    assert fedbatch.run(halfway).models[0]["x"] == [4]
