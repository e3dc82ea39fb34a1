"""Flower's simulation engine, for real."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
import sees_gpu
import two_clients
from support import ROOT, SMALL, assert_same_numbers, command, need, run, wait_until, write_scenario

import fedbatch
from fedbatch.runtimes.flower import reaper
from fedbatch.runtimes.flower.isolation import SWITCHES
from fedbatch.runtimes.flower.sandbox import Sandbox

pytestmark = pytest.mark.system

STRATEGIES = [
    "batched_fl",
    {"kind": "fedavg", "schedule": "linear"},
    {"kind": "minibatch", "sync_every": 2, "pooled": True, "step": 0.1},
    {"kind": f"{ROOT}/tests/own_top_k.py:TopK", "step": 0.1},
]


def test_it_agrees_with_local_and_contacts_no_outside_host(offline):
    need(shutil.which("strace"), "strace is not on PATH")
    keys = SMALL | {"M": 5, "strategies": STRATEGIES}
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,sendto,sendmsg", "-o", "trace"]
    unswitched = {key: value for key, value in os.environ.items() if key not in SWITCHES}
    arguments = "run", write_scenario(keys), "--runtime", "simulation"
    command(*arguments, prefix=[*offline, *trace], env=unswitched)
    simulated = fedbatch.load("results/small")
    assert simulated.summary["runtime"] == "simulation"
    assert_same_numbers(simulated, run(keys))
    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', Path("trace").read_text()))
    assert "127.0.0.1" in addresses and addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_it_agrees_with_local_on_a_data_file_with_unequal_clients():
    Path("it's rows").write_text("".join(f"{i % 2} 1:{i / 9} {2 + i % 3}:1\n" for i in range(11)))
    keys = SMALL | {"M": 3, "noise": "none", "strategies": STRATEGIES, "batch_size": 2}
    keys |= {"objective": {"kind": "logistic", "l2": 0.1}, "data": {"path": "it's rows"}}
    assert_same_numbers(fedbatch.run(keys, runtime="simulation"), run(keys))


def test_simulated_clients_see_the_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7")
    keys = SMALL | {"strategies": [sees_gpu.STRATEGY]}
    assert_same_numbers(fedbatch.run(keys, runtime="simulation"), run(keys))


@pytest.mark.parametrize(("ending", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_no_process_outlives_an_interrupted_run(ending, status):
    arguments = [
        "fedbatch",
        "run",
        write_scenario(SMALL | {"K": 10_000}),
        "--runtime",
        "simulation",
    ]
    environment = os.environ | {"STARTED_IN": str(Path.cwd())}
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, env=environment) as process:
        assert any("Running trials" in line for line in process.stderr)
        started = psutil.Process(process.pid).children(recursive=True)
        assert "raylet" in {child.name() for child in started}
        process.send_signal(ending)
        assert process.wait(60) == status

    def alive(child):
        return child.is_running() and child.status() != psutil.STATUS_ZOMBIE

    wait_until(lambda: not any(map(alive, started)), 20)
    assert not reaper.marked("STARTED_IN", str(Path.cwd()))


def test_flwr_run_at_the_root_runs_the_default_scenario(offline):
    with Sandbox() as sandbox:
        out = Path("out").absolute()
        process = sandbox.start(
            *offline, "flwr", "run", str(ROOT), "--stream", "-c", f'out="{out}"'
        )
        assert "batched_fl wins" in process.stdout.read()
    assert_same_numbers(fedbatch.load(out), fedbatch.run("compose"))


def test_an_oversized_message_is_refused_before_anything_starts():
    with pytest.raises(fedbatch.InputError, match="trials: a round's Flower message .* 256 MB"):
        fedbatch.run(SMALL | {"trials": 3_000_000}, runtime="simulation", out="out")
    assert not os.listdir()


def test_the_methods_reach_their_values_by_hand(offline):
    command(
        "run",
        write_scenario(two_clients.scenario(two_clients.LINEAR)),
        "--runtime",
        "simulation",
        "--out",
        "out",
        prefix=offline,
    )
    two_clients.assert_by_hand(fedbatch.load("out"))


def test_the_schedulers_reach_their_values_by_hand(offline):
    keys = two_clients.against_the_clock()
    command("run", write_scenario(keys), "--runtime", "simulation", "--out", "out", prefix=offline)
    two_clients.assert_by_the_clock(fedbatch.load("out"))


def test_the_clients_own_models_reach_their_values_by_hand(offline):
    keys = two_clients.scenario(two_clients.LINEAR, two_clients.OWN_MODELS, sweep={"K": [2, 200]})
    keys["baselines"] = [{"kind": kind, "step": 0.1} for kind in ("alone", "pooled")]
    command("run", write_scenario(keys), "--runtime", "simulation", "--out", "out", prefix=offline)
    results = fedbatch.load("out")
    two_clients.assert_own_by_hand(results)
    alone, pooled = results.baselines.models[2:]
    assert [*alone["own"][:, 0], *pooled["x"]] == pytest.approx([2, 1 / 4, 4 / 9], abs=1e-10)


@pytest.mark.parametrize(
    ("faulty", "privacy"),  # privacy is refused beside a fault that reads the honest messages
    [("alie", {}), ("sign_flip", {"privacy": {"noise_multiplier": 1}})],
)
def test_every_trouble_gives_the_local_numbers(offline, faulty, privacy):
    methods = [
        {"kind": "scaffold", "compress": "rand_k"},
        {
            "kind": "fednova",
            "compress": {"kind": "top_k", "feedback": "ef21"},
            "aggregate": "median",
        },
        {"kind": "fedavg", "clip": 0.1} | privacy,
    ]
    keys = SMALL | {"M": 8, "participation": 0.5, "client_sampling": "poisson", "dropout": 0.2}
    keys |= {
        "work": "lognormal",
        "faulty": faulty,
        "strategies": [m | {"step": 0.1} for m in methods],
    }
    command("run", write_scenario(keys), "--runtime", "simulation", "--out", "out", prefix=offline)
    assert_same_numbers(fedbatch.load("out"), run(keys))
