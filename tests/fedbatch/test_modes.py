"""Nothing that fedbatch writes is open to more users than it should be."""

from pathlib import Path

import pytest
from support import SMALL, command, run, write_scenario

from fedbatch.base.files import replacing, umask
from fedbatch.deploy.credentials import issue_credentials

TINY = SMALL | {"M": 2, "K": 1, "trials": 2}


def mode(path):
    return Path(path).stat().st_mode & 0o777


@pytest.mark.parametrize("mask", [0o077, 0o027])
def test_results_caches_and_projects_stay_within_the_umask(mask):
    with umask(mask):
        for name in ("north.csv", "south.csv", "all.csv"):
            Path(name).write_text("x,y\n" + "".join(f"{i % 7},{i % 2}\n" for i in range(40)))
        command("run", write_scenario(TINY))
        command("report", "results/small", "--table", "csv")
        for out, path in (("own", ["north.csv", "south.csv"]), ("shared", "all.csv")):
            keys = {key: TINY[key] for key in ("M", "H", "K", "strategies")}
            scenario = write_scenario(keys | {"objective": "logistic", "data": {"path": path}})
            command("deploy", scenario, "--server", "localhost", "--out", out)
    assert mode("results/small/models.npz") == 0o666 & ~mask
    assert [path for path in Path().rglob("*") if mode(path) & mask] == []


def test_keys_are_private_under_any_umask():
    with umask(0):
        Path("volume").mkdir()
        issue_credentials(Path("server"), [Path("volume")], "localhost")
        command("deploy", "compose", "--nodes", 2, "--server", "localhost", "--out", "made")
    assert [(mode(key), mode(key.parent)) for key in Path().rglob("*.key")] == [(0o600, 0o700)] * 5


def test_a_private_file_is_so_before_it_is_written():
    with umask(0), replacing(Path("key"), private=True):
        assert list(map(mode, Path().iterdir())) == [0o600]


def test_a_result_that_its_user_has_closed_stays_closed():
    with umask(0o022):
        run(TINY, out="out")
        for name in ("models.npz", "report.html"):
            Path("out", name).chmod(0o600)
        run(TINY, out="out")
    assert (mode("out/models.npz"), mode("out/report.html")) == (0o600, 0o600)
    assert mode("out/trials.npz") == 0o644
