"""The default `docker compose up`, from its start to its end, once the image is built."""

import os
import shutil
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

import fedbatch
from benchmarks.measure import command_cost, row

JOB, TARGET = "`docker compose up`, after the build", "300 s"

if not shutil.which("docker") or subprocess.run(["docker", "ps"], capture_output=True).returncode:
    row(JOB, "not run: no Docker engine answers", "", "", TARGET)
    sys.exit()

with TemporaryDirectory() as folder:
    command_cost("deploy", "compose", "--out", "fedbatch-benchmark", folder=folder)
    project = f"{folder}/fedbatch-benchmark"

    def compose(*arguments: str) -> None:
        subprocess.run(["docker", "compose", *arguments], cwd=project, check=True)

    if "FEDBATCH_IMAGE" not in os.environ:
        compose("build")
    try:
        start = time.perf_counter()
        compose("up", "--no-build", "--pull", "never", "--exit-code-from", "superlink")
        seconds = time.perf_counter() - start
    finally:
        compose("down", "--volumes")
    deployed = fedbatch.load(f"{project}/results/compose")
    assert (abs(deployed.trials["loss"] / fedbatch.run("compose").trials["loss"] - 1) < 1e-10).all()
row(JOB, f"{seconds:.0f} s", "", "", TARGET)
