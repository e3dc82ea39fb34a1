"""The cache never serves numbers of other inputs, and `predict` never runs changed code."""

import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from support import ROOT, command

from clients.support.file_access import FileAccess, access_of
from fedbatch.api.pipeline import Options, run_plan
from fedbatch.api.results import Results
from fedbatch.engine.cache import Cache
from fedbatch.engine.trajectory import Trajectory
from fedbatch.experiment import plan as planning
from fedbatch.experiment.plan import make_plan
from fedbatch.runtimes import local
from fedbatch.scenario.source import read_source
from fedbatch.tuning.stages import final_job

BOWL = """
import fedbatch, numpy as np
{top}
class Bowl(fedbatch.Objective):
    dim = 1
    def loss(self, client, x):
        return x[:, 0] ** 2 + {level}
    def gradient(self, client, x):
        return 2 * x
"""
KEYS = {"M": 1, "H": 1, "K": 1, "strategies": {"kind": "fedavg", "step": 0.1}, "curve_points": 0}
KEYS |= {"objective": "bowl.py:Bowl"}


@pytest.fixture
def rerun(monkeypatch):
    """Runs with a shared cache. It returns the first row, the folder, and whether it computed."""
    blocks = Mock(wraps=local.block_rounds)
    monkeypatch.setattr(local, "block_rounds", blocks)

    def again(keys=KEYS):
        blocks.reset_mock()
        options = Options(jobs=1, parent=Path("results"), report=False)
        results, folder = run_plan(make_plan(read_source(keys)), options)
        return Results(results).trials.iloc[0], folder.name, blocks.called

    return again


@pytest.mark.parametrize(
    ("method", "is_affected"),
    [({"kind": "flower", "strategy": "FedAvg"}, True), ({"kind": "fedavg"}, False)],
)
def test_an_upgrade_of_flower_recomputes_its_strategies(rerun, monkeypatch, method, is_affected):
    keys = KEYS | {"M": 2, "objective": "quadratic", "strategies": method | {"step": 0.1}}
    assert rerun(keys)[2] and not rerun(keys)[2]
    installed = planning.metadata.version
    monkeypatch.setattr(planning, "_versions", planning._versions.__wrapped__)
    upgraded = Mock(version=lambda name: "99" if name == "flwr" else installed(name))
    upgraded.PackageNotFoundError = planning.metadata.PackageNotFoundError
    monkeypatch.setattr(planning, "metadata", upgraded)
    assert rerun(keys)[2] == is_affected


def set_level(value):
    """Puts the value wherever one of the readers below looks for it."""
    Path("level.txt").write_text(str(value))
    Path("folder", str(value)).mkdir(parents=True)
    Path("folder", str(value), "mark").touch()
    np.save("level.npy", float(value))
    with closing(sqlite3.connect("level.db")) as database:
        database.execute(f"pragma user_version = {value}")


@pytest.mark.parametrize(
    ("top", "level", "cached"),
    [
        ("LEVEL = np.loadtxt('level.txt')", "LEVEL", True),
        ("", "float(open('level.txt').read())", False),
        ("from helper import level\nlevel()", "level()", True),
        ("LEVEL = np.load('level.npy', mmap_mode='r')", "LEVEL", True),
        ("import os\nLEVEL = len(os.listdir('folder'))", "LEVEL", True),
        ("import glob\nLEVEL = len(glob.glob('folder/*/mark'))", "LEVEL", False),
        ("import os", "1 + os.path.exists('folder/2')", False),
        (
            "import sqlite3",
            "sqlite3.connect('level.db').execute('pragma user_version').fetchone()[0]",
            False,
        ),
        ("import os\nwith os.popen('cat level.txt') as p: LEVEL = int(p.read())", "LEVEL", False),
    ],
)
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_whatever_the_code_reads_a_change_gives_new_numbers(top, level, cached, rerun):
    Path("bowl.py").write_text(BOWL.format(top=top, level=level))
    Path("helper.py").write_text(
        "import functools, numpy\nlevel = functools.cache(lambda: numpy.loadtxt('level.txt'))"
    )
    for value in (1, 2):
        set_level(value)
        assert rerun()[0]["loss"] == value
        row, _, computed = rerun()
        assert row["loss"] == value and computed != cached


@pytest.mark.parametrize(
    ("top", "level"),
    [("L = np.load('level.npy')", "L"), ("", "np.load('level.npy')"), ("import sqlite3", "1")],
)
def test_results_of_other_inputs_are_never_replaced_unasked(top, level, rerun):
    for value in (1, 2):
        Path("bowl.py").write_text(BOWL.format(top=top, level=level))
        set_level(value)
        assert rerun()[1] == "scenario" + f"-{value}" * (value > 1)


def test_a_file_that_is_first_read_in_mid_run_stops_the_caching(rerun):
    Path("late.py").write_text(
        "import numpy as np\ndef late(y, out): return np.loadtxt('level.txt')\n"
        "late.higher_is_better = True"
    )
    rows = np.random.default_rng(0).normal(size=(20, 2))
    np.savez("rows.npz", X=rows, y=rows[:, 0])
    keys = KEYS | {"objective": "least_squares", "data": {"path": "rows.npz", "test": 0.5}}
    for value in (1, 2):
        set_level(value)
        assert rerun(keys | {"metrics": "late.py:late"})[0]["test_late"] == value


def test_a_strategys_file_counts_too(rerun):
    Path("jump.py").write_text(
        "import fedbatch, numpy as np\nSIZE = np.loadtxt('level.txt')\n"
        "class Jump(fedbatch.Algorithm):\n"
        "    def client_update(self, x, state, client): return 0 * client.gradient(x) - SIZE"
    )
    Path("bowl.py").write_text(BOWL.format(top="", level=0))
    for value in (1, 2):
        set_level(value)
        keys = KEYS | {"strategies": {"kind": "jump.py:Jump", "step": 1}}
        assert rerun(keys)[0]["loss"] == value**2


def test_a_module_that_the_caller_imported_first_is_not_trusted(rerun, monkeypatch):
    Path("bowl.py").write_text(BOWL.format(top="import early", level="early.LEVEL"))
    Path("early.py").write_text("import numpy\nLEVEL = numpy.loadtxt('level.txt')")
    monkeypatch.syspath_prepend(".")
    set_level(1)
    __import__("early")
    assert rerun()[2] and rerun()[2]
    del sys.modules["early"]


def test_code_that_reads_is_not_cached_where_it_runs_in_other_processes():
    set_level(1)
    for level, kept in (("np.loadtxt('level.txt')", 0), ("1", 1)):
        Path("bowl.py").write_text(BOWL.format(top="", level=level))
        (planned,) = make_plan(read_source(KEYS)).planned_cells
        job = final_job(planned.cell, planned.info.description, {})
        Cache(Path("cache"), "deployment").save(Trajectory(job))
        assert len(list(Path("cache").iterdir())) == kept


@pytest.mark.parametrize(
    ("source", "access"),
    [
        ("import torch\nnet.eval().load_state_dict(getattr(a, 'b'))", FileAccess.NONE),
        ("from numpy import genfromtxt as g", FileAccess.TRACED),
        ("import pandas as pd\npd.read_csv('a')", FileAccess.TRACED),
        ("import pandas as pd\npd.read_parquet('a')", FileAccess.UNKNOWN),
        ("import torch\ntorch.jit.load('a')", FileAccess.UNKNOWN),
        ("from os import environ", FileAccess.UNKNOWN),
        ("def f():\n import h5py", FileAccess.UNKNOWN),
        ("from numpy import *", FileAccess.UNKNOWN),
        ("getattr(np, name)", FileAccess.UNKNOWN),
    ],
)
def test_only_code_that_is_known_to_be_harmless_is_trusted(source, access):
    assert access_of(source.encode(), ()) is access


def test_the_labels_of_an_idx_file_count_whatever_its_name(rerun):
    Path("images.bin").write_bytes(
        bytes([0, 0, 8, 3, 0, 0, 0, 4, 0, 0, 0, 1, 0, 0, 0, 1, 0, 9, 0, 9])
    )
    keys, losses = KEYS | {"objective": "least_squares", "data": {"path": "images.bin"}}, []
    for label in (1, 2):
        Path("labels.bin").write_bytes(bytes([0, 0, 8, 1, 0, 0, 0, 4, 0, label, 0, label]))
        losses.append(rerun(keys | {"batch_size": "full"})[0]["loss"])
    assert losses[1] == pytest.approx(4 * losses[0])


def test_changed_rows_give_their_own_accuracy(rerun):
    shutil.copytree(ROOT / "tests/cases/models/changed-rows", ".", dirs_exist_ok=True)
    assert rerun("scenario.yaml")[0]["test_accuracy"] == 0.975
    assert not rerun("scenario.yaml")[2]
    shutil.copy("other_rows.csv", "rows.csv")
    assert rerun("scenario.yaml")[0]["test_accuracy"] == 0.55


TRAP = "open('ran', 'w').close()\n"


@pytest.mark.parametrize(
    ("imports", "file", "message"),
    [
        ("import layers", "nets.py", "nets.py has changed"),
        ("import layers", "layers.py", "layers.py has changed"),
        ("import layers", "layers/__init__.py", "__init__.py would run, and was no part"),
        ("layers = __import__('layers'.lower())", "layers.py", "layers.py has changed"),
        ("import runpy; runpy.run_path('layers.py')", "layers.py", "layers.py has changed"),
    ],
)
def test_predict_refuses_changed_code_before_any_of_it_runs(imports, file, message):
    shutil.copytree(ROOT / "tests/cases/models/changed-layer", ".", dirs_exist_ok=True)
    Path("nets.py").write_text(
        f"import torch\ndef build():\n    {TRAP}    {imports}\n    return torch.nn.Linear(2, 2)"
    )
    Path("own.py").write_text("def one(labels, chances): return 1")
    settings = {"K": 1, "metrics": "own.py:one", "data.test": 0.5}
    for _ in range(2):  # the second run finds the modules loaded
        options = Options(jobs=1, out=Path("out"), report=False, overwrite=True)
        run_plan(make_plan(read_source("scenario.yaml", settings)), options)
    Path("own.py").write_text(TRAP)  # no prediction needs it
    command("predict", "out", "d.csv")
    Path("ran").unlink()
    Path(file).parent.mkdir(exist_ok=True)
    with Path(file).open("a") as edited:
        edited.write(f"\n{TRAP}")
    sys.modules.pop("layers", None)
    assert message in command("predict", "out", "d.csv", status=2).stderr
    assert not Path("ran").exists()
