"""Containers that are killed, cut off or up to no good. `.ci/slow` runs them."""

import json
import re
import shutil
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from sites import write_sites
from support import SMALL, assert_same_numbers, command, run, wait_until, write_scenario

import fedbatch

pytestmark = pytest.mark.slow

LONG = SMALL | {"K": 99, "strategies": [*SMALL["strategies"], {"kind": "scaffold", "step": 0.1}]}
MIDWAY = r"round [1-9]\d of 99"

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


@pytest.fixture(params=[False, True], ids=["plain", "masked"])
def project(compose, request):
    keys = LONG | {"secure_aggregation": request.param}
    command("deploy", write_scenario(keys), "--nodes", 2, "--out", "project")
    return compose("project")


def assert_undisturbed(project):
    project.await_output("Report: results/small")
    wait_until(lambda: not project("ps", "--quiet").stdout.strip())
    assert_same_numbers(fedbatch.load(project.folder / "results/small"), run(LONG))


def test_a_node_killed_mid_run_rejoins(project):
    project.up().await_output(MIDWAY)
    docker("kill", project.container("supernode-1"))
    time.sleep(5)
    docker("start", project.container("supernode-1"))
    assert_undisturbed(project)


def test_a_node_cut_off_for_a_while_catches_up(project):
    project.up().await_output(MIDWAY)
    node, network = (
        project.container("supernode-0"),
        f"{project.environment['COMPOSE_PROJECT_NAME']}_default",
    )
    docker("network", "disconnect", network, node)
    project.await_output("1 of 2 nodes alive")
    docker("network", "connect", network, node)
    assert_undisturbed(project)


def test_the_same_command_resumes_after_the_superlink_is_killed(project):
    project.up().await_output(MIDWAY)
    docker("kill", project.container("superlink"))
    project("stop")
    project.finish()
    assert project.exit_code("superlink") == 137
    project.up().finish()
    assert not re.search(r"round \d of 99", project.output.rpartition("Starting the SuperLink")[2])
    assert_undisturbed(project)


def test_a_node_that_stays_away_fails_the_run_by_name(project):
    project.environment["DEADLINE"] = "40"
    project.up().await_output(MIDWAY)
    docker("kill", project.container("supernode-1"))
    project.await_output("error: node 1 ")
    project.finish()
    assert "within the deadline of 40 s" in project.output
    assert project.exit_code("superlink") == 1
    assert not Path("project/results/small/summary.json").exists()


def test_a_run_goes_on_while_a_site_is_down_and_replays(compose):
    keys = write_sites((60, 90, 75)) | {"K": 400}
    keys["strategies"] = [
        {"kind": "scaffold", "step": 0.1},
        {"kind": "fedavg", "step": 0.1, "personal": "ditto"},
    ]
    command("deploy", write_scenario(keys), "--nodes", 3, "--quorum", 2, "--out", "project")
    project = compose("project").up()
    project.await_output(r"round [1-9]\d of 400")
    docker("kill", project.container("supernode-1"))
    project.await_output("2 of 3 nodes alive")
    stalled = max(map(int, re.findall(r"round (\d+) of 400", project.output)))
    wait_until(
        lambda: max(map(int, re.findall(r"round (\d+) of 400", project.output))) > stalled + 12
    )
    assert "without node 1" in project.output
    docker("start", project.container("supernode-1"))
    project.await_output("Report: results/small")
    found = fedbatch.load(project.folder / "results/small")
    _, without, after = found.summary["attendance"]
    assert without["last"] - without["first"] >= 10 and len(after["clients"]) == 3
    assert (
        found.summary["secure_aggregation"]
        and len(list(Path("project/own").glob("*/models/*.npz"))) == 3
    )
    replayed = run(keys, absent=found.summary["scenario"]["absent"])
    assert_same_numbers(found, replayed)


def test_only_registered_nodes_get_in_and_only_to_the_fleet_routes(compose):
    command("deploy", write_scenario(SMALL | {"K": 5000}), "--nodes", 2, "--out", "project")
    project = compose("project").up()
    project.await_output(r"round \d+ of 5,?000")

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
    facing = (
        "import psutil; print([p.uids().real for p in psutil.process_iter() "
        "if p.name()[:2] in ('fl', 'ng') or 'fedbatch.apps.node' in p.cmdline()])"
    )
    for service in ("superlink", "supernode-0", "supernode-1"):
        users = json.loads(project.python(service, facing).stdout)
        assert users and 0 not in users
        (details,) = json.loads(docker("inspect", project.container(service)))
        assert not details["HostConfig"]["PortBindings"]
    (server,) = json.loads(docker("inspect", project.container("superlink")))
    assert server["State"]["Health"]["Status"] == "healthy"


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
    found = fedbatch.load("made/server/results/small")  # without the rows, it knows no optimum
    np.testing.assert_allclose(found.trials["loss"], expected.trials["loss"], rtol=1e-10)
    for ours, theirs in zip(found.models, expected.models, strict=True):
        np.testing.assert_allclose(ours["x"], theirs["x"], rtol=1e-10, atol=1e-12)


def test_sites_bring_files_that_deploy_never_saw(compose):
    names = ["north.csv", "south.csv"]
    keys = {key: SMALL[key] for key in ("H", "K", "strategies", "trials")}
    keys |= {"objective": "logistic", "data": {"path": names, "target": "ill"}}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command("deploy", write_scenario(keys), "--server", address, "--own-keys", "--out", "made")
    server, sites = compose("made/server"), [compose(f"made/site-{n}") for n in range(2)]
    check = "run", "--rm", "--pull", "never", "-T", "check"
    for index, site in enumerate(sites):
        assert "this site's file is missing" in site(*check).stderr
        shutil.copy(site.folder / f"own/site-{index}/node-{index}.pub", "made/server/secrets")
    server.up().await_output("0 of 2 nodes alive")
    for index, (site, name) in enumerate(zip(sites, names, strict=True)):
        rows = "".join(f"{i % 3 + index},{i % 5},{i % 2}\n" for i in range(20 + index))
        for path in (Path(name), site.folder / f"inputs/sites/{index}/training/{name}"):
            path.write_text("age,dose,ill\n" + rows)
        checked = site(*check)
        assert checked.returncode == 0 and "The server answers" in checked.stdout, checked
        site.up()
    for project in (server, *sites):
        project.finish()
    deployed = fedbatch.load("made/server/results/small")
    np.testing.assert_allclose(deployed.trials["loss"], run(keys).trials["loss"], rtol=1e-10)
