"""`--ray`, on a cluster of two nodes."""

import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import sees_gpu
from support import SMALL, assert_same_numbers, command, free_port, run, wait_until, write_scenario

import fedbatch
from fedbatch.runtimes.flower.isolation import VISIBLE_GPUS
from fedbatch.runtimes.flower.sandbox import Sandbox

pytestmark = pytest.mark.system

NODE = ["--block", "--node-ip-address=127.0.0.1", "--num-cpus=1", "--object-store-memory=100000000"]
# `ray start --address` refuses to run while Ray is held to loopback, so this starts the same node.
WORKER = """
import sys, time
from ray._private.node import Node
from ray._private.parameter import RayParams
settings = RayParams(gcs_address=sys.argv[1], node_ip_address="127.0.0.1", num_cpus=1, object_store_memory=10**8)
node = Node(settings, head=False)
print("worker joined", flush=True)
time.sleep(3600)
"""


def start_head(cluster):
    port, log = free_port(), cluster.folder / "ray.log"
    head = ["--head", f"--port={port}", "--include-dashboard=false", "--disable-usage-stats"]
    cluster.start("ray", "start", *NODE, *head, log=log)
    wait_until(lambda: "Ray runtime started" in log.read_text())
    return f"127.0.0.1:{port}"


def busy_worker(node):
    children = psutil.Process(node.pid).children(recursive=True)
    return any("_finish_remotely" in " ".join(child.cmdline()) for child in children)


def test_blocks_run_on_a_cluster_without_the_data_and_survive_a_killed_worker(offline):
    Path("data").mkdir()
    Path("data/rows").write_text("".join(f"{i % 2} 1:{i % 3} 2:{i % 7}\n" for i in range(50)))
    keys = SMALL | {
        "objective": "logistic",
        "data": {"path": "data/rows"},
        "H": 200,
        "K": 100,
        "trials": 1200,
    }
    blind = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs none "$0" && exec "$@"',
        str(Path("data").absolute()),
    ]
    with Sandbox() as cluster:
        log, address = cluster.folder / "ray.log", start_head(cluster)
        worker = cluster.start(*blind, sys.executable, "-c", WORKER, address, log=log)
        wait_until(lambda: "worker joined" in log.read_text())

        arguments = ["fedbatch", "run", write_scenario(keys), "--ray", address, "--no-report"]
        with subprocess.Popen(arguments, env=cluster.environment) as process:
            wait_until(
                lambda: len(list(Path("results/.cache").glob("[!.]*"))) > 8 and busy_worker(worker)
            )
            for victim in psutil.Process(worker.pid).children(recursive=True):
                victim.kill()
            assert process.poll() is None
            assert process.wait(600) == 0
    assert_same_numbers(fedbatch.load("results/small"), run(keys))


def test_workers_see_the_gpu_and_run_a_torch_model_and_clients_that_keep_state(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7")
    keys = {"M": 2, "H": 2, "K": 2, "trials": 2, "objective": "torch", "data": {"name": "iris"}}
    keys |= {"strategies": [sees_gpu.STRATEGY, {"kind": "scaffold", "step": 0.1}]}
    with Sandbox() as cluster:
        for name in VISIBLE_GPUS:  # a user's cluster does not have it
            del cluster.environment[name]
        command("run", write_scenario(keys), "--ray", start_head(cluster), env=cluster.environment)
    assert_same_numbers(fedbatch.load("results/small"), run(keys))


def test_a_wrong_address_fails_at_once():
    assert (
        "no Ray cluster answers"
        in command("run", "drift", "--ray", f"127.0.0.1:{free_port()}", status=1).stderr
    )
    assert "HOST:PORT" in command("run", "drift", "--ray", "local", status=2).stderr


def test_a_users_flower_strategy_runs_on_a_cluster(offline):
    Path("own.py").write_text(
        "from flwr.serverapp.strategy import FedAvgM\nclass Own(FedAvgM):\n    pass\n"
    )
    method = {"kind": "flower", "strategy": "own.py:Own", "step": 0.2}
    keys = SMALL | {"strategies": [method | {"options": {"fraction_train": 0.5}}]}
    with Sandbox() as cluster:
        arguments = "run", write_scenario(keys), "--ray", start_head(cluster), "--out", "out"
        command(*arguments, env=cluster.environment)
    assert_same_numbers(fedbatch.load("out"), run(keys))
