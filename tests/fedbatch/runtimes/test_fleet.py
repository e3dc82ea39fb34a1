"""The server's handling of faults, on a scripted Grid with the real ClientApp behind it."""

import re
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scripted import ScriptedGrid, deployed
from support import SMALL, assert_same_numbers, run

from fedbatch import RunError
from fedbatch.runtimes.flower import fleet, host, post
from fedbatch.runtimes.flower.records import PIECE_BYTES, pack, token_of, unpack


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    run()  # compiles, which would otherwise look like a late reply
    monkeypatch.setattr(fleet, "_PATIENCE_SECONDS", 0.3)
    monkeypatch.setattr(fleet, "_REPORT_SECONDS", 0.05)


def test_all_cells_share_one_message_a_node_a_round(monkeypatch):
    monkeypatch.setattr(fleet, "_PATIENCE_SECONDS", 60)
    grid = ScriptedGrid()
    assert_same_numbers(deployed(grid), run())
    assert len(grid.received) == 3 * (
        SMALL["K"] + 3
    )  # with one each to greet, describe and evaluate


def test_more_nodes_than_clients_leave_some_idle():
    assert_same_numbers(deployed(ScriptedGrid(parts=6)), run())


@pytest.mark.parametrize("fault", ["lost", "half uploaded", "abandoned", "restarts"])
@pytest.mark.parametrize("deadline", [20, 120], ids=["pulled apart", "pulled together"])
def test_a_fault_changes_no_number(fault, deadline, monkeypatch):
    monkeypatch.setattr(post, "_LAG_SECONDS", 0.1)
    assert_same_numbers(deployed(ScriptedGrid({(89, 4): fault}), deadline=deadline), run())


def test_a_slow_upload_is_waited_for_and_not_asked_for_again(monkeypatch):
    class SlowLink(ScriptedGrid):
        """One reply of node 1 takes five times the patience to upload, and it answers nothing meanwhile."""

        tokens, busy_until = Counter(), 0

        def answered(self, message):
            self.tokens[token_of(message.content)] += 1
            return super().answered(message)

        def pull_messages(self, ids):
            replies = super().pull_messages(ids)
            if len(self.received) == 12 and not self.busy_until:
                self.busy_until = time.monotonic() + 1.5
            if any(reply.metadata.src_node_id == 89 for reply in replies):
                time.sleep(max(self.busy_until - time.monotonic(), 0))
            return replies

    grid = SlowLink()
    monkeypatch.setattr(post, "_LAG_SECONDS", 0.3)
    assert_same_numbers(deployed(grid), run())
    assert grid.tokens.pop("greeting") > 3 and set(grid.tokens.values()) == {3}


def test_a_restarted_node_that_is_online_twice_counts_once(monkeypatch):
    monkeypatch.setattr(fleet, "_REPORT_SECONDS", 0)
    grid = ScriptedGrid()
    grid.nodes[7] = grid.nodes[90]
    deployed(grid)
    assert max(re.findall(r"(\d) of 3 nodes", " ".join(s.detail for s in grid.statuses))) == "3"


def test_past_the_deadline_the_node_is_named_and_a_rerun_resumes():
    with pytest.raises(RunError, match="node 1 went offline .* deadline of 3 s .node unavailable"):
        deployed(ScriptedGrid({(89, 7): "dies"}), deadline=3)
    grid = ScriptedGrid()
    assert_same_numbers(deployed(grid), run())
    assert grid.received.count(90) < SMALL["K"]


def test_nodes_that_never_arrive_are_named():
    grid = ScriptedGrid()
    del grid.nodes[88]
    with pytest.raises(RunError, match="^node 2 never arrived"):
        deployed(grid, deadline=2)
    with pytest.raises(RunError, match="no node connected"):
        deployed(ScriptedGrid(parts=0), deadline=0.2)


def test_a_misconfigured_node_is_named():
    with pytest.raises(RunError, match="num-partitions=3, but this run has 4 nodes"):
        deployed(ScriptedGrid(), nodes=4)
    with pytest.raises(RunError, match="Flower id 88 failed: start it with --node-config"):
        deployed(ScriptedGrid(**{"partition-id": None}))


def test_another_version_or_a_raising_client_ends_the_run(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(host, "build_id", lambda: "0.0.1")
        with pytest.raises(RunError, match="node 2 failed: it runs fedbatch 0.0.1"):
            deployed(ScriptedGrid())
    monkeypatch.setattr(host, "_hosts", lambda *_: 1 / 0)
    with pytest.raises(RunError, match="node 2 failed: ZeroDivisionError"):
        deployed(ScriptedGrid())


def test_a_node_finds_its_data_in_its_own_folder_and_checks_it():
    keys, rows = SMALL | {"objective": "huber", "data": {"path": "rows"}}, Path("rows")
    rows.write_text("1 1:1\n2 1:3\n" * 3)
    expected = run(keys)
    Path("site").mkdir()
    Path("site/rows").write_text("1 1:2\n" * 6)
    with pytest.raises(RunError, match="site/rows differs from the file that the run began with"):
        deployed(ScriptedGrid(**{"data-dir": "site"}), keys)
    with pytest.raises(RunError, match="it lacks .*rows"):
        deployed(ScriptedGrid(), keys | {"seed": 1}, before=lambda: rows.rename("site/rows"))
    rows.write_text(Path("site/rows").read_text())
    assert_same_numbers(deployed(ScriptedGrid(**{"data-dir": "site"}), keys), expected)


@pytest.mark.parametrize("split", ["shared", "mixed"])
def test_twins_and_averaged_outputs_agree_with_local(split):
    methods = [
        {"kind": "fedavg", "step": 0.2, "output": "weighted"},
        {"kind": "minibatch", "step": 0.2, "output": "average"},
    ]
    keys = SMALL | {"objective": "huber", "noise": "none", "stability": True, "strategies": methods}
    keys |= {
        "data": {"population": "sphere", "n": 30, "split": split},
        "heterogeneity": float(split == "mixed"),
    }
    expected, found = run(keys), deployed(ScriptedGrid(), keys)
    assert_same_numbers(found, expected)
    bounds = [
        [c["value"] for c in r.summary["results"][0]["stability"]["checks"]]
        for r in (found, expected)
    ]
    assert bounds[0] == pytest.approx(bounds[1], rel=1e-10)


@pytest.mark.parametrize("length", [0, 5, PIECE_BYTES, 11 * PIECE_BYTES + 1])
def test_a_message_goes_in_pieces_that_a_slow_line_can_carry(length):
    data = np.random.default_rng(0).bytes(length)
    content = pack(data, "token")
    assert max(len(record["data"]) for record in content.values()) <= PIECE_BYTES
    shuffled = type(content)(dict(sorted(content.items(), reverse=True)))
    assert (token_of(shuffled), unpack(shuffled)) == ("token", data)


def test_a_node_that_dies_in_its_upload_is_the_only_one_named():
    class Cut(ScriptedGrid):
        """Node 1 dies in an upload, and counts as online until the deadline."""

        def pull_messages(self, ids):
            replies = super().pull_messages(ids)
            if len(self.received) > 9 and any(r.metadata.src_node_id == 89 for r in replies):
                time.sleep(30)
            return replies

    with pytest.raises(RunError, match=r"^node 1 did not reply [^;]*$"):
        deployed(Cut(), deadline=2)
