"""The servers that fedbatch starts answer their own user, and no other."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import harmless_client
import psutil
import pytest
from support import SMALL, need, wait_until, write_scenario

from fedbatch.base.import_guard import LAUNCH_VARIABLE
from fedbatch.runtimes.flower import owner_only
from fedbatch.runtimes.flower.sandbox import Sandbox
from fedbatch.runtimes.flower.superlink import start_superlink, start_supernode

NOBODY = 65534


@pytest.fixture
def as_root():
    need(os.geteuid() == 0, "only root can act as a second user")


@pytest.fixture(params=["from Linux's list", "from each process"])
def listener(request, monkeypatch):
    if request.param == "from each process":
        monkeypatch.setattr(owner_only, "_SOCKETS", Path("absent"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


def test_a_connection_is_ours_only_while_we_hold_it(listener):
    server = listener.getsockname()
    with socket.create_connection(server) as connection:
        client = connection.getsockname()
        assert owner_only.is_ours(client, server)
    assert not owner_only.is_ours(client, server)


def test_another_users_connection_is_not_ours(as_root, listener):
    server = listener.getsockname()
    connect = ["bash", "-c", f"exec 3<>/dev/tcp/127.0.0.1/{server[1]} && read"]
    with subprocess.Popen(connect, stdin=subprocess.PIPE, user=NOBODY, cwd="/"):
        connection, client = listener.accept()
        with connection:
            assert not owner_only.is_ours(client, server)


def test_no_server_starts_on_a_taken_port_or_where_users_cannot_be_told_apart(monkeypatch):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(SystemExit, match="cannot listen on port"),
    ):
        owner_only.main("flower-superlink", str(taken.getsockname()[1]))
    Path("no sockets").touch()
    monkeypatch.setattr(owner_only, "_SOCKETS", Path("no sockets"))
    with pytest.raises(SystemExit, match="does not say which user holds a connection"):
        owner_only.main("flower-superlink", "0")


def ports_of(process):
    """The ports on which a process of the test's and its descendants listen."""
    root = psutil.Process(process.pid)
    listening = {
        each.laddr
        for member in (root, *root.children(recursive=True))
        for each in member.net_connections()
        if each.status == psutil.CONN_LISTEN
    }
    assert all(address.ip.endswith("127.0.0.1") for address in listening)
    return sorted({address.port for address in listening})


def answers(user, ports, token=""):
    client = [sys.executable, harmless_client.__file__, *map(str, (user, *ports))]
    return json.loads(subprocess.check_output(client, env=os.environ | {"RAY_AUTH_TOKEN": token}))


@pytest.mark.system
@pytest.mark.parametrize(
    ("runtime", "expected"),
    [
        ("simulation", harmless_client.PAGES + harmless_client.CALLS),
        ("deployment", harmless_client.PAGES[:2]),
    ],
    ids=["simulation", "deployment"],
)
def test_every_port_of_a_run_answers_its_owner_alone(as_root, runtime, expected):
    arguments = ["fedbatch", "run", write_scenario(SMALL | {"K": 10_000}), "--runtime", runtime]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("Running trials" in line for line in process.stderr)
            ports, started = ports_of(process), psutil.Process(process.pid).children(recursive=True)
            variables = next(c.environ() for c in started if "flower-superlink" in c.cmdline())
            token = variables["RAY_AUTH_TOKEN"]

            assert answers(NOBODY, ports) == answers(NOBODY, ports, "a guess") == [[]] * len(ports)
            owners = answers(os.geteuid(), ports, token)
            assert all(owners) and {asked for port in owners for asked in port} == set(expected)

            assert not any(token in " ".join(child.cmdline()) for child in started)
            assert Path(variables[LAUNCH_VARIABLE]).stat().st_mode & 0o777 == 0o700
            assert process.poll() is None
        finally:
            process.terminate()


@pytest.mark.system
def test_a_stock_supernode_answers_its_owner_alone(as_root):
    with Sandbox() as sandbox:
        node = start_supernode(sandbox, start_superlink(sandbox), 0, 1, "--stock")
        wait_until(lambda: owner_only.LISTENING in (sandbox.folder / "node-0.log").read_text())
        assert answers(NOBODY, ports_of(node)) == [[]]
        assert answers(os.geteuid(), ports_of(node)) == [["GET /health"]]


@pytest.mark.system
def test_no_one_can_take_the_port_of_a_superlink_that_has_crashed():
    with Sandbox() as sandbox:
        link = start_superlink(sandbox)
        (port,) = ports_of(link.process)
        link.process.kill()
        link.process.wait()
        with pytest.raises(OSError, match="in use"):
            socket.create_server(("127.0.0.1", port))
