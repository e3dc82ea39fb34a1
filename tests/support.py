"""Helpers that several test files share."""

import io
import json
import os
import socket
import subprocess
import time
import warnings
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import fedbatch
from fedbatch.base.yaml_text import to_yaml
from fedbatch.cli import main
from fedbatch.engine import codec
from fedbatch.engine.timed import trajectory_of

ROOT = Path(__file__).resolve().parent.parent

SMALL = {
    "M": 4,
    "H": 3,
    "K": 6,
    "heterogeneity": 0.8,
    "objective": {"kind": "quadratic", "dim": 5},
    "noise": {"kind": "gaussian", "sigma": 0.5},
    "strategies": [{"kind": "batched_fl", "step": 0.5}, {"kind": "fedavg", "step": 0.2}],
    "trials": 40,
}
HOSTILE = ["</script><b>bold</b>", "=1+1", 'it\'s "quoted" & {{ 7*7 }} \\ 100%_']


def need(condition, reason):
    """Skips without a tool. CI installs every tool, so there it fails."""
    if not condition:
        (pytest.fail if os.environ.get("FEDBATCH_TEST_EVERYTHING") else pytest.skip)(reason)


def run(base=SMALL, /, out=None, **keys):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return fedbatch.run(base | keys, out=out, jobs=1)  # the other cores run other tests


def case(name, /, out=None, **settings):
    """The results of one of the scenarios in cases/verdicts."""
    path = ROOT / "tests/cases/verdicts" / name
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return fedbatch.run(
            path / "scenario.yaml" if path.is_dir() else path, settings, out, jobs=1
        )


def model_case(name, /, out=None, **settings):
    """The results of one of the scenarios in cases/models."""
    return case(f"../models/{name}", out, **settings)


def finals(results, metric="suboptimality"):
    """An array of every trial's value for each cell."""
    return [group[metric].to_numpy() for _, group in results.trials.groupby("cell")]


def means(results, metric="suboptimality"):
    return {row["label"]: float(row["final"][metric]["mean"]) for row in results.summary["results"]}


def write_scenario(keys, name="small.yaml"):
    Path(name).write_text(to_yaml(keys), encoding="utf-8")
    return name


def command(*arguments, prefix=(), status=0, **options):
    """Runs `fedbatch`: in this process, which is quicker, unless it needs one of its own."""
    arguments = list(map(str, arguments))
    if prefix or options or "--runtime" in arguments or "--ray" in arguments:
        done = subprocess.run(
            [*prefix, "fedbatch", *arguments],
            capture_output=True,
            text=True,
            timeout=900,
            **options,
        )
    else:
        done = _in_this_process(arguments)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def _in_this_process(arguments):
    out, err = (io.TextIOWrapper(io.BytesIO(), write_through=True) for _ in range(2))
    with (
        redirect_stdout(out),
        redirect_stderr(err),
        mock.patch("sys.argv", ["fedbatch", *arguments]),
        mock.patch("signal.signal"),
        pytest.raises(SystemExit) as end,
    ):
        main.main()
    stdout, stderr = (stream.buffer.getvalue().decode() for stream in (out, err))
    code = end.value.code
    if isinstance(code, str):
        code, stderr = 1, f"{stderr}{code}\n"
    return subprocess.CompletedProcess(arguments, code or 0, stdout, stderr)


def summary_in(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def assert_same_numbers(first, second):
    """Every trial, curve, model and step of two `Results`, to the tolerance that we promise."""
    assert [r["step"] for r in first.summary["results"]] == [
        r["step"] for r in second.summary["results"]
    ]
    for frame in ("trials", "curves"):
        left, right = (getattr(r, frame).select_dtypes("number") for r in (first, second))
        assert list(left) == list(right)
        np.testing.assert_allclose(left, right, rtol=1e-10, atol=1e-12)
    for left, right in zip(first.models, second.models, strict=True):
        np.testing.assert_allclose(left["x"], right["x"], rtol=1e-10, atol=1e-12)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def exact_law(A, b, x0, *, local, step, H, K, variance):
    """The mean and covariance of x − x* after K rounds, by the linear recursion of quadratics."""
    M, dim = b.shape
    identity, minimizer = np.eye(dim), np.linalg.solve(A.mean(axis=0), b.mean(axis=0))
    if local:
        powers = [np.linalg.matrix_power(identity - step * A, n) for n in range(H + 1)]
        P = powers[H].mean(axis=0)
        q = -step * np.einsum("mij,mj->i", sum(powers[:H]), A @ minimizer - b) / M
        W = step**2 * variance / M * sum(power @ power for power in powers[:H]).mean(axis=0)
    else:
        P, q, W = identity - step * A.mean(axis=0), 0, step**2 * variance / (M * H) * identity
    mean, covariance = x0 - minimizer, 0 * identity
    for _ in range(K):
        mean, covariance = P @ mean + q, P @ covariance @ P.T + W
    return mean, covariance


def random_quadratics(M=4, dim=3):
    """Writes clients.npz, and returns its A and b."""
    random = np.random.default_rng(5)
    roots = random.normal(size=(M, dim, dim)) / 3
    A, b = roots @ roots.transpose(0, 2, 1) + 0.2 * np.eye(dim), random.normal(size=(M, dim))
    np.savez("clients.npz", A=A, b=b)
    return A, b


def outcome_of(job, cohort, resumes=False):
    """The outcome of a job in one block. With `resumes`, it is stored and read back after each round."""
    trajectory = trajectory_of(job)
    while not trajectory.done:
        trajectory.advance(
            {name: cohort.answer(each) for name, each in trajectory.requests().items()}
        )
        if resumes:
            trajectory = trajectory_of(job, codec.decode(codec.encode(trajectory.saved)))
    return trajectory.outcome
