"""Nodes that stay loaded between messages, and what they are sent."""

from pathlib import Path

import psutil
import pytest
from scripted import ScriptedGrid, deployed
from support import SMALL, assert_same_numbers, free_port, run, wait_until

from fedbatch.api.pipeline import Options, run_plan
from fedbatch.api.results import Results
from fedbatch.apps import client_app, node
from fedbatch.engine import codec
from fedbatch.experiment.plan import make_plan
from fedbatch.runtimes.flower import host, internals, launch, orders, owner_only
from fedbatch.runtimes.flower.records import unpack
from fedbatch.runtimes.flower.sandbox import Sandbox
from fedbatch.runtimes.flower.superlink import CONNECTION, start_superlink, start_supernode
from fedbatch.runtimes.flower.worker import Worker
from fedbatch.scenario.source import read_source


class Recording(ScriptedGrid):
    def __init__(self, **config):
        super().__init__(**config)
        self.messages = []

    def deliver(self, message):
        self.messages.append(message)
        return super().deliver(message)


def test_the_installed_flower_has_the_private_names():
    assert internals.AVAILABLE


def test_with_another_flower_a_node_runs_the_servers_code_only_if_told_to(monkeypatch):
    monkeypatch.setattr(internals, "AVAILABLE", False)
    started, arguments = [], ["127.0.0.1:1", "1", "3", "--insecure", "--masks", "required"]
    monkeypatch.setattr(node.subprocess, "call", started.append)
    with pytest.raises(SystemExit, match="needs Flower 1.42"):
        node.serve(node.parse(arguments))
    with pytest.raises(SystemExit):
        node.serve(node.parse([*arguments, "--stock"]))
    (command,) = started
    assert command[:6] == owner_only.command("flower-supernode", 9094)
    assert command[-1] == "partition-id=1 num-partitions=3 masks='required'"
    assert_same_numbers(deployed(ScriptedGrid()), run())


def test_a_worker_outlives_its_process_and_computes_a_repeated_request_once():
    grid = Recording(parts=1)
    deployed(grid)
    request, config = unpack(grid.messages[2].content), grid.nodes[90]
    expected = codec.decode(host.answer(request, config, 0, True, {}))
    worker = Worker(config, [])
    try:
        worker.process.kill()
        reply = worker.answer("first", request, 0)
        assert repr(codec.decode(reply).replies) == repr(expected.replies)
        worker.process.kill()
        dead = worker.process
        assert worker.answer("first", request, 0) == reply and worker.process is dead
    finally:
        worker.stop()


def test_a_worker_runs_no_code_from_outside_its_folder():
    Path("own").mkdir()
    code = "import fedbatch, os\nopen(f'ran-{os.getpid()}', 'w')\nclass Mine(fedbatch.Algorithm): ...\n"
    Path("mine.py").write_text(code)
    Path("own/mine.py").symlink_to("../mine.py")
    grid = Recording(parts=1)
    deployed(grid, SMALL | {"strategies": {"kind": "mine.py:Mine", "step": 0.1}})
    request = unpack(grid.messages[-2].content)
    worker = Worker(grid.nodes[90] | {"data-dir": "own"}, [Path("own")])
    try:
        assert "only code in its own folder" in codec.decode(worker.answer("a", request, 0)).cause
        assert not Path(f"ran-{worker.process.pid}").exists()
        Path("own/mine.py").unlink()
        Path("own/mine.py").write_text(code)
        assert codec.decode(worker.answer("b", request, 1)).replies
    finally:
        worker.stop()


def test_a_stock_node_computes_a_repeated_request_once(monkeypatch):
    monkeypatch.setattr(client_app, "_WORTH_KEEPING_SECONDS", 0)
    grid = Recording(parts=1)
    deployed(grid)
    monkeypatch.setattr(host, "answer", lambda *_, **__: pytest.fail("it computed again"))
    assert grid.pull_messages([grid.deliver(grid.messages[-1])])


def test_a_node_is_sent_only_its_own_clients_state():
    keys = SMALL | {"M": 40, "strategies": [{"kind": "scaffold", "step": 0.1}]}
    sizes = {}
    for parts in (1, 4):
        grid = Recording(parts=parts)
        assert_same_numbers(deployed(grid, keys | {"seed": parts}), run(keys, seed=parts))
        sizes[parts] = max(len(unpack(message.content)) for message in grid.messages)
    state = 8 * 40 * SMALL["trials"] * 5
    assert sizes[1] - sizes[4] >= 3 / 4 * state


@pytest.fixture
def superlink(monkeypatch):
    """Is someone else's SuperLink with one warm node. Yields that node's process."""
    with Sandbox() as theirs:
        monkeypatch.setenv("FLWR_HOME", theirs.environment["FLWR_HOME"])
        yield psutil.Process(start_supernode(theirs, start_superlink(theirs), 0, 1).pid)


def run_there(keys, **options):
    options = Options("deployment", superlink=CONNECTION, **options)
    return Results(run_plan(make_plan(read_source(keys)), options)[0])


def family(process):
    return [process, *process.children(recursive=True)]


@pytest.mark.system
def test_a_node_joins_again_when_its_superlink_restarts():
    port = free_port()
    with Sandbox() as sandbox:
        link = start_superlink(sandbox, port=port)
        process, log = start_supernode(sandbox, link, 0, 1), sandbox.folder / "node-0.log"
        wait_until(lambda: "Joined" in log.read_text())
        for each in family(psutil.Process(link.process.pid)):
            each.kill()
        link.process.wait()
        start_superlink(sandbox, port=port)
        wait_until(lambda: log.read_text().count("Joined") == 2 or process.poll() is not None)
        assert process.poll() is None and "Lost the SuperLink" in log.read_text()


@pytest.mark.slow
def test_memory_is_flat_over_500_rounds_and_a_killed_worker_changes_no_number(superlink):
    keys, memory, killed = SMALL | {"K": 700}, {}, []

    def watch(status):
        done = max((reading.round for reading in status.readings), default=0)
        if done > 10 and not killed:
            killed.extend(p for p in superlink.children() if "spawn_main" in "".join(p.cmdline()))
            killed[0].kill()
        if done:
            memory[done] = sum(process.memory_info().rss for process in family(superlink))

    assert_same_numbers(run_there(keys, watcher=watch), run(keys))
    early = min(done for done in memory if done > 100)
    assert killed and max(memory) - early >= 500
    assert memory[max(memory)] - memory[early] < 10e6


@pytest.mark.slow
def test_large_results_arrive_before_the_checkpoints_go(superlink, monkeypatch):
    keys = SMALL | {"M": 1, "H": 1, "K": 1, "heterogeneity": 0, "trials": 3_100_000}
    keys |= {"objective": {"kind": "quadratic", "dim": 1, "mu": 1}, "curve_points": 0}
    checkpoints = orders.checkpoints_on_server(
        make_plan(read_source(keys)).fingerprint("deployment")
    )
    submit, seen = launch.submit, []

    def submit_and_look(*arguments):
        outcomes = submit(*arguments)
        seen.append((len(codec.encode(outcomes)), checkpoints.exists()))
        return outcomes

    monkeypatch.setattr(launch, "submit", submit_and_look)
    assert_same_numbers(run_there(keys), run(keys))
    ((size, kept),) = seen
    assert size > 144e6 and kept
    wait_until(lambda: not checkpoints.exists())
