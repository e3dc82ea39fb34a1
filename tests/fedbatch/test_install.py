"""What users install is whole."""

import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support import ROOT, need


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_fresh_install_runs_drift_from_an_empty_folder(source):
    if source == "git":
        need((ROOT / ".git").exists(), "not a git checkout")
        target = f"git+{ROOT.as_uri()}"
    else:
        subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", ROOT], check=True)
        (target,) = Path().glob("*.whl")
    venv = Path("venv").absolute()
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([venv / "bin/pip", "install", "-q", "--no-deps", target], check=True)
    # The dependencies are borrowed. Their folder's own .pth files, and so this checkout, are not.
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    where = "import clients, fedbatch, strategies; print(clients, fedbatch, strategies)"
    assert (
        subprocess.check_output([venv / "bin/python", "-c", where], text=True).count(str(venv)) == 3
    )

    Path("empty").mkdir()
    output = subprocess.check_output([venv / "bin/fedbatch", "run", "drift", "--json"], cwd="empty")
    assert json.loads(output)["verdicts"][0]["winner"] == "batched_fl"
    assert Path("empty/results/drift/report.html").stat().st_size > 100_000
