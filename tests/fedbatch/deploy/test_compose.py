"""The generated compose projects, and a run on real containers."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from ruamel.yaml import YAML
from support import ROOT, SMALL, assert_same_numbers, command, free_port, need, run, write_scenario

import fedbatch
from fedbatch.base.files import chown_tree, umask

ON_ROWS = SMALL | {"M": 3, "K": 2, "objective": "logistic", "data": {"path": "my $rows"}}


def services(folder):
    return YAML(typ="safe").load(Path(folder, "docker-compose.yml"))["services"]


def write_rows(path="my $rows"):
    Path(path).write_text("".join(f"{i % 2} 1:{i % 3} 2:{i % 5}\n" for i in range(30)))


def test_the_root_file_is_the_generators_output():
    command("deploy", "compose", "--out", "made")
    assert Path("made/docker-compose.yml").read_text() == (ROOT / "docker-compose.yml").read_text()


def test_a_project_publishes_nothing_and_mounts_each_key_into_one_node():
    write_rows()
    command("deploy", write_scenario(ON_ROWS), "--nodes", 3, "--out", "made")
    found = services("made")
    assert not any("ports" in service for service in found.values())
    assert [found[f"supernode-{node}"]["volumes"] for node in range(3)] == [
        [f"key-{node}:/keys:ro", "inputs:/inputs:ro", f"own-{node}:/own"] for node in range(3)
    ]
    assert not list(Path("made").rglob("*.key"))
    Path("my $rows").unlink()
    command("check", "made/small.yaml")


@pytest.mark.parametrize(
    ("server", "published"),
    [("hub.example.org", "8443:8443"), ("localhost:9000", "127.0.0.1:9000:8443")],
)
def test_with_a_server_each_site_gets_its_own_key_alone(server, published):
    command("deploy", "compose", "--nodes", 2, "--server", server, "--out", "made")
    assert services("made/server")["superlink"]["ports"] == [published]
    keys = {str(path): path.read_bytes() for path in Path("made").rglob("*.key")}
    assert keys.keys() == {
        "made/server/secrets/server.key",
        *(f"made/site-{n}/secrets/node.key" for n in "01"),
    }
    assert len(set(keys.values())) == 3
    assert all(Path(path).parent.stat().st_mode & 0o077 == 0 for path in keys)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--nodes", 9], "from 1 to the number of clients, 8"),
        (["--server", "a b; rm"], "give a host name"),
        (["--out", ".."], "is not empty"),
        (["--set", "trials=1e6"], "the limit is 256 MB"),
    ],
)
def test_deploy_refuses_and_writes_nothing(flags, message):
    assert message in command("deploy", "compose", *flags, status=2).stderr
    assert not os.listdir()


def test_docker_compose_up_agrees_with_local(compose):
    command("deploy", "compose", "--out", "project")
    if os.geteuid() == 0:
        os.chown("project", 1234, 1234)
    project = compose("project").up("--exit-code-from", "superlink")
    project.await_output("4 of 4 nodes alive")
    project.finish()
    assert [project.exit_code(service) for service in services("project")] == [0] * 5
    assert not re.search("410 Gone|Traceback|ERROR|Cannot join", project.output), project.output
    deployed = fedbatch.load("project/results/compose")
    assert_same_numbers(deployed, fedbatch.run("compose"))
    assert (deployed.summary["runtime"], deployed.summary["measured"]["nodes"]) == ("deployment", 4)
    assert "a round, for all strategies" in Path("project/results/compose/report.html").read_text()
    owners = {path.stat().st_uid for path in Path("project/results").rglob("*")}
    assert owners == {Path("project").stat().st_uid}


@pytest.mark.parametrize("owner", [0, 1234])
def test_containers_read_files_that_only_their_owner_can_and_write_such_results(compose, owner):
    need(os.geteuid() == 0, "only root can give a project to another user")
    names = ["north.csv", "south.csv"]
    keys = {key: SMALL[key] for key in ("H", "K", "strategies", "trials")}
    keys |= {"objective": "logistic", "data": {"path": names}}
    with umask(0o077):
        for name in names:
            Path(name).write_text("x,y\n" + "".join(f"{i % 7},{i % 2}\n" for i in range(40)))
        address = f"127.0.0.1:{free_port()}"
        command("deploy", write_scenario(keys), "--server", address, "--out", "made")
    chown_tree(Path("made"), owner)
    sites = [compose(f"made/site-{node}").up() for node in range(2)]
    sites[0].await_output("Cannot join yet")
    held = "import os; print([oct(os.stat(p).st_mode) for p in ('/keys', '/keys/node.key')])"
    assert sites[0].python("supernode-0", held).stdout.strip() == "['0o40700', '0o100600']"
    users = (
        "import psutil; print([p.uids().real for p in psutil.process_iter() "
        "if p.pid > 1 and 'fedbatch.apps.node_container' in p.cmdline()])"
    )
    assert sites[0].python("supernode-0", users).stdout.strip() == "[10001]"
    for project in (compose("made/server").up(), *sites):
        project.finish()
    results = Path("made/server/results")
    np.testing.assert_allclose(
        fedbatch.load(results / "small").trials["loss"], run(keys).trials["loss"], rtol=1e-10
    )
    assert not any(path.stat().st_mode & 0o077 for path in (results, *results.rglob("*")))


def test_a_variable_picks_the_users_scenario_and_the_status_is_the_runs(compose):
    command("deploy", "compose", "--nodes", 2, "--out", "project")
    Path("private").mkdir(mode=0o700)
    scenario = str(Path(write_scenario(ON_ROWS, "private/mine.yaml")).absolute())
    project = compose("project", SCENARIO=scenario, SCENARIO_DIR=str(Path(scenario).parent))
    project.up("--exit-code-from", "superlink").finish(status=2)
    assert "data.path: no such file" in project.output

    write_rows("private/my $rows")
    project.environment["SCENARIO"] = "mine.yaml"
    project.up().finish()
    rerun = fedbatch.run("project/results/mine/scenario.yaml")
    assert_same_numbers(fedbatch.load("project/results/mine"), rerun)


def test_hospitals_keep_their_data_and_get_the_local_losses(compose, reference_data):
    files = [
        reference_data(f"processed.{name}.data")
        for name in ("cleveland", "hungarian", "switzerland", "va")
    ]
    data = {
        "path": files,
        "features": list(range(1, 11)),
        "threshold": 0,
        "standardize": True,
        "test": 0.2,
    }
    strategies = [
        {"kind": "scaffold", "step": 0.05},
        {"kind": f"{ROOT}/tests/own_top_k.py:TopK", "step": 0.05, "k": 3},
    ]
    keys = {
        "H": 5,
        "K": 2,
        "trials": 10,
        "objective": "logistic",
        "data": data,
        "strategies": strategies,
    }
    command("deploy", write_scenario(keys), "--out", "project")
    mounted = {
        name: [m["source"] for m in s["volumes"] if isinstance(m, dict)]
        for name, s in services("project").items()
    }
    assert mounted == {
        "superlink": [],
        **{f"supernode-{node}": [file] for node, file in enumerate(files)},
    }
    assert not list(Path("project").rglob("*.data"))

    project = compose("project").up()
    project.finish()
    assert project.exit_code("superlink") == 0, project.output
    assert "77 of 123 in processed.switzerland.data" in project.output
    deployed, local = fedbatch.load("project/results/small"), run(keys)
    for metric in ("loss", "test_loss", "test_accuracy"):
        np.testing.assert_allclose(deployed.trials[metric], local.trials[metric], rtol=1e-10)
    assert deployed.summary["results"][0]["optimum"] is None
