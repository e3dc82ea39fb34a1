"""Containers that are killed, cut off or up to no good. `.ci/slow` runs them."""

import json
import socket
import subprocess
import time
from pathlib import Path

import pytest
from support import SMALL, assert_same_numbers, command, run, wait_until, write_scenario

import fedbatch

pytestmark = pytest.mark.slow

ASK = """
import http.client, ssl
trust = ssl.create_default_context(cafile="/keys/ca.crt")
for path in {paths!r}:
    connection = http.client.HTTPSConnection("superlink:8443", context=trust)
    connection.request("POST", path)
    print(connection.getresponse().status)
"""
STRANGER = """
import pathlib, subprocess, sys
from fedbatch.deploy.credentials import issue_credentials
issue_credentials(pathlib.Path("/tmp/other"), [pathlib.Path("/tmp/stranger")], "superlink")
flags = "--superlink superlink:8443 --port 9200 --root-certificates /keys/ca.crt"
flags += " --auth-supernode-private-key /tmp/stranger/node.key"
sys.exit(subprocess.run(["flower-supernode", *flags.split()], timeout=120).returncode)
"""


def docker(*arguments):
    return subprocess.run(["docker", *arguments], check=True, capture_output=True, text=True).stdout


@pytest.fixture
def project(compose):
    command("deploy", write_scenario(SMALL), "--nodes", 2, "--out", "project")
    return compose("project")


def assert_undisturbed(project):
    project.await_output("Report: results/small")
    wait_until(lambda: not project("ps", "--quiet").stdout.strip())
    assert_same_numbers(fedbatch.load(project.folder / "results/small"), run())


def test_a_node_killed_mid_run_rejoins(project):
    project.up().await_output("round 3 of 6")
    docker("kill", project.container("supernode-1"))
    time.sleep(5)
    docker("start", project.container("supernode-1"))
    assert_undisturbed(project)


def test_a_node_cut_off_for_a_while_catches_up(project):
    project.up().await_output("round 3 of 6")
    node, network = (
        project.container("supernode-0"),
        f"{project.environment['COMPOSE_PROJECT_NAME']}_default",
    )
    docker("network", "disconnect", network, node)
    project.await_output("1 of 2 nodes alive")
    docker("network", "connect", network, node)
    assert_undisturbed(project)


def test_the_same_command_resumes_after_the_superlink_is_killed(project):
    project.up().await_output("round 4 of 6")
    docker("kill", project.container("superlink"))
    project("stop")
    project.finish()
    assert project.exit_code("superlink") == 137
    project.up().finish()
    assert "round 1 of 6" not in project.output.rpartition("Starting the SuperLink")[2]
    assert_undisturbed(project)


def test_a_node_that_stays_away_fails_the_run_by_name(project):
    project.environment["DEADLINE"] = "40"
    project.up().await_output("round 2 of 6")
    docker("kill", project.container("supernode-1"))
    project.await_output("error: node 1 ")
    project.finish()
    assert "within the deadline of 40 s" in project.output
    assert project.exit_code("superlink") == 1
    assert not Path("project/results/small/summary.json").exists()


def test_only_registered_nodes_get_in_and_only_to_the_fleet_routes(compose):
    command("deploy", write_scenario(SMALL | {"K": 500}), "--nodes", 2, "--out", "project")
    project = compose("project").up()
    project.await_output("round 2 of 500")

    climbs = [
        "/v1/fleet/../control/list-runs",
        "/v1/fleet/%2e%2e/control/list-runs",
        "/v1/fleet/..%2fcontrol/x",
    ]
    paths = [
        "/v1/control/list-runs",
        "/v1/control/start-run",
        "/v1/runtime/get-nodes",
        "/health",
        *climbs,
    ]
    assert project.python("supernode-0", ASK.format(paths=paths)).stdout.split() == ["403"] * len(
        paths
    )
    direct = project.python(
        "supernode-0", "import socket; socket.create_connection(('superlink', 8000), 5)"
    )
    assert "ConnectionRefusedError" in direct.stderr

    stranger = project.python("supernode-0", STRANGER)
    assert stranger.returncode == 1 and "TimeoutExpired" not in stranger.stderr
    assert "activat" in stranger.stderr.lower() or "auth" in stranger.stderr.lower(), (
        stranger.stderr
    )
    assert "3 of 2 nodes alive" not in project.output

    listing = "import os; print(sorted(os.listdir('/keys')), os.path.exists('/node-keys'))"
    assert project.python("supernode-1", listing).stdout.strip() == "['ca.crt', 'node.key'] False"
    facing = "import psutil; print([p.uids().real for p in psutil.process_iter() if p.name()[:2] in ('fl', 'ng')])"
    for service in ("superlink", "supernode-0", "supernode-1"):
        users = json.loads(project.python(service, facing).stdout)
        assert users and 0 not in users
        (details,) = json.loads(docker("inspect", project.container(service)))
        assert not details["HostConfig"]["PortBindings"]
        assert details["State"]["Health"]["Status"] == "healthy"


def test_a_server_and_sites_as_separate_projects(compose):
    Path("my $rows").write_text("".join(f"{i % 2} 1:{i % 3} 2:{i % 5}\n" for i in range(30)))
    keys = SMALL | {"K": 3, "objective": "logistic", "data": {"path": "my $rows"}}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command("deploy", write_scenario(keys), "--nodes", 2, "--server", address, "--out", "made")
    expected = run(keys)
    Path("my $rows").unlink()
    sites = [compose(f"made/site-{node}").up() for node in range(2)]
    compose("made/server").up().finish()
    for site in sites:
        site.finish()
    assert_same_numbers(fedbatch.load("made/server/results/small"), expected)
