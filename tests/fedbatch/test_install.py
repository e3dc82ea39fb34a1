"""What users install is whole."""

import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support import ROOT, need

pytestmark = pytest.mark.system

OFFLINE = ["-q", "--no-deps", "--no-build-isolation"]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_fresh_install_runs_drift_from_an_empty_folder(source):
    if source == "git":
        need((ROOT / ".git").exists(), "not a git checkout")
        target = f"git+{ROOT.as_uri()}"
    else:
        subprocess.run([sys.executable, "-m", "pip", "wheel", *OFFLINE, ROOT], check=True)
        (target,) = Path().glob("*.whl")
    venv = Path("venv").absolute()
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    # The dependencies are borrowed. Their folder's own .pth files, and so this checkout, are not.
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    install = [venv / "bin/python", "-m", "pip", "install", "--ignore-installed", *OFFLINE]
    subprocess.run([*install, target], check=True)
    where = "import clients, fedbatch, strategies; print(clients, fedbatch, strategies)"
    assert (
        subprocess.check_output([venv / "bin/python", "-c", where], text=True).count(str(venv)) == 3
    )

    Path("empty").mkdir()
    output = subprocess.check_output([venv / "bin/fedbatch", "run", "drift", "--json"], cwd="empty")
    assert json.loads(output)["verdicts"][0]["winner"] == "scaffold"
    assert Path("empty/results/drift/report.html").stat().st_size > 100_000

    subprocess.run([venv / "bin/fedbatch", "deploy", "compose", "--out", "project"], check=True)
    for name in (
        "Dockerfile",
        "docker-compose.yml",
        "scenarios/drift.yaml",
        "clients/cohorts/cohort.py",
    ):
        assert Path("project", name).is_file()
