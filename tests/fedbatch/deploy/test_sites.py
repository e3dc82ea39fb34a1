"""What a site's administrator is told, against servers that these tests start on loopback."""

import argparse
import http.server
import math
import socket
import ssl
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import SMALL, assert_same_numbers, command, free_port, run, write_scenario

import fedbatch
from clients.support.errors import DataError
from fedbatch.apps import node_container
from fedbatch.deploy import layout, project
from fedbatch.deploy.connectivity import Diagnosis, Route
from fedbatch.deploy.credentials import issue_credentials
from fedbatch.deploy.site_files import check_site_files
from fedbatch.runtimes.flower import checks

AUTHORITY = Path("site", layout.AUTHORITY)


@pytest.fixture
def server(monkeypatch):
    """Answers over TLS, with a clock that is `behind` by that many seconds."""
    for name in ("https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    issue_credentials(Path("server"), [Path("site")], "localhost")
    state = SimpleNamespace(behind=0)

    class Handler(http.server.BaseHTTPRequestHandler):
        def date_time_string(self, timestamp=None):
            return super().date_time_string(time.time() - state.behind)

    trust = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trust.load_cert_chain(f"server/{layout.CERTIFICATE}", f"server/{layout.SERVER_KEY}")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as listening:
        listening.socket = trust.wrap_socket(listening.socket, server_side=True)
        threading.Thread(target=listening.serve_forever, args=(0.01,), daemon=True).start()
        state.address = f"127.0.0.1:{listening.server_port}"
        yield state
        listening.shutdown()


@pytest.mark.parametrize(
    ("behind", "advice"), [(0, ""), (3, ""), (8, "s ahead of the"), (-400, "s behind the")]
)
def test_a_clock_that_flower_would_refuse_is_named(server, behind, advice):
    server.behind = behind
    way = Route(server.address, AUTHORITY).diagnose()
    assert way.status and way.cause == "clock" * bool(advice) and advice in way.advice


def test_an_authority_from_another_deploy_is_named(server):
    issue_credentials(Path("older"), [], "localhost")
    way = Route(server.address, Path("older", layout.AUTHORITY)).diagnose()
    assert way.cause == "certificate" and "from an older `fedbatch deploy`" in way.advice


def test_a_proxy_that_docker_passes_in_is_not_in_the_way(server, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{free_port()}")
    way = Route(server.address, AUTHORITY).diagnose()
    assert way.status and not way.cause and not way.proxy
    silent = Route(f"127.0.0.1:{free_port()}", AUTHORITY).diagnose()
    assert silent.cause == "silence" and "HTTPS_PROXY did not reach it either" in silent.advice


def test_a_name_that_does_not_resolve_is_named(server, monkeypatch):
    def unknown(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "unknown")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    assert (
        "The name hub.invalid does not resolve"
        in Route("hub.invalid:1", AUTHORITY).diagnose().advice
    )


def test_each_cause_is_said_once(monkeypatch, capsys):
    ways = [
        Diagnosis(None, cause, f"{cause}!") for cause in ("name", "name", "clock", "name", "clock")
    ]
    route = SimpleNamespace(diagnose=iter([*ways, Diagnosis(layout.OVER)]).__next__)
    monkeypatch.setattr(node_container, "_SECONDS_WHILE_AWAY", 0)
    node_container.join(argparse.Namespace(give_up=math.inf), route)
    assert capsys.readouterr().out.splitlines() == [
        "Cannot join yet. name!",
        "Cannot join yet. clock!",
        "The run is over.",
    ]


def test_a_site_checks_a_file_that_deploy_never_saw():
    keys = {key: SMALL[key] for key in ("H", "K", "strategies")}
    keys |= {"objective": "logistic", "data": {"path": ["north.csv", "south.csv"], "target": "ill"}}
    said = command("deploy", write_scenario(keys), "--server", "localhost", "--out", "made").stdout
    assert "site-1 must put its south.csv at inputs/sites/1/training/south.csv" in said
    problems, inputs = Path("made/site-1/problems.json"), Path("made/site-1/inputs").absolute()
    problems.write_text(problems.read_text().replace('"/sites/', f'"{inputs}/sites/'))  # its mount
    with pytest.raises(DataError, match="this site's file is missing"):
        check_site_files(problems, 1, 2)
    own = inputs / "sites/1/training/south.csv"
    own.write_text("age,sick\n1,0\n2,1\n3,1\n")
    with pytest.raises(DataError, match="ill"):
        check_site_files(problems, 1, 2)
    own.write_text("age,ill\n1,0\n2,1\n3,1\n4,0\n5,1\n")
    assert "Every site must have these features: age." in check_site_files(problems, 1, 2)


def test_a_windows_path_gives_a_site_file_a_place_inside_the_project():
    scenario = SimpleNamespace(site_files=[{"path": r"C:\wards\north.csv"}])
    places = project._site_places(SimpleNamespace(scenarios=[scenario]), 0, 1)
    assert list(places.values()) == ["/sites/0/path/north.csv"]


def test_a_scenario_is_never_saved_under_a_name_of_composes_own():
    command("deploy", "compose", "--set", "K=5", "--out", "made")
    assert [path.name for path in Path("made").glob("*.yaml")] == ["compose-scenario.yaml"]


def test_no_two_projects_share_a_name():
    for out in ("first", "second"):
        command("deploy", "compose", "--nodes", 2, "--server", "localhost", "--out", out)
    lines = [path.read_text().splitlines() for path in Path().glob("*/*/docker-compose.yml")]
    assert len({line for own in lines for line in own if line.startswith("name: ")}) == 6


@pytest.mark.parametrize("sweep", [{}, {"sweep": {"H": [1, 4]}}])
def test_tuned_from_writes_out_what_a_local_run_chose(sweep):
    keys = SMALL | {"strategies": ["batched_fl", "fedavgm"], "tune": {"budget": 12}} | sweep
    tuned = run(keys, out="tuned")
    command("deploy", write_scenario(keys), "--tuned-from", "tuned", "--out", "made")
    assert ", 0 of them for tuning" in command("check", "made/small.yaml").stdout
    assert_same_numbers(fedbatch.run("made/small.yaml"), tuned)


def test_a_missing_ray_is_explained(monkeypatch):
    monkeypatch.setattr(checks, "find_spec", lambda _: None)
    with pytest.raises(fedbatch.InputError, match="needs Ray"):
        fedbatch.run(SMALL, runtime="simulation")
