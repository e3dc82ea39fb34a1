"""The ServerApp's answers to a launcher's orders, on a scripted Grid."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from scripted import ScriptedGrid

from fedbatch import RunError
from fedbatch.apps import server_app
from fedbatch.base.build import build_id
from fedbatch.runtimes.flower import events, orders
from fedbatch.scenario.source import read_source


def serve(order, build=None):
    text = json.dumps(order.model_dump(mode="json"))
    config = {"order": text, "build": build or build_id(), "outbox": ""}
    server_app.main(ScriptedGrid(parts=2), SimpleNamespace(run_config=config))


def last_event(capsys):
    return list(events.parse(capsys.readouterr().out.splitlines()))[-1]


def test_sites_are_described_through_the_log_in_pieces(monkeypatch, capsys):
    monkeypatch.setattr(events, "_LINE_LENGTH", 500)
    for name, count in (("a.csv", 20), ("b.csv", 30)):
        Path(name).write_text("x,y\n" + "".join(f"{i % 7},{i % 2}\n" for i in range(count)))
    keys = {"H": 1, "K": 1, "objective": "logistic", "data": {"path": ["a.csv", "b.csv"]}}
    problem = read_source(keys).validate().problem
    serve(orders.DescribeSites(problem=problem, digests={}, terms=orders.Terms(2, 60)))
    surveys, description = last_event(capsys).result
    assert len(surveys.sites) == 2 and description.rows.tolist() == [20, 30]


def test_only_the_same_build_releases_checkpoints(monkeypatch, capsys):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path.cwd()))
    (checkpoints := orders.checkpoints_on_server("run")).mkdir(parents=True)
    with pytest.raises(RunError):
        serve(orders.Release(server_cache="run"), build="0.0.1")
    assert "and this is 0.0.1" in last_event(capsys).cause and checkpoints.exists()
    serve(orders.Release(server_cache="run"))
    assert not checkpoints.exists()
