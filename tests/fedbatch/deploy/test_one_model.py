"""`deploy --strategy`, and the folders of sites."""

from pathlib import Path

import numpy as np
import pytest
from sites import write_sites
from support import SMALL, command, run, write_scenario

import fedbatch
from fedbatch.deploy.credentials import issue_node_key

TUNED = SMALL | {"strategies": ["batched_fl", "fedavgm"], "tune": {"budget": 12}}


@pytest.mark.parametrize("sweep", [{}, {"sweep": {"H": [1, 9, 2]}}])
def test_one_strategy_is_trained_once_to_the_model_that_was_chosen(sweep):
    tuned = run(TUNED | sweep, out="tuned")
    flags = "--tuned-from", "tuned", "--strategy", "fedavgm", "--out", "made"
    command("deploy", write_scenario(TUNED | sweep), *flags)
    found, best = (
        fedbatch.run("made/small.yaml"),
        tuned.table.query("label == 'fedavgm'")["mean"].idxmin(),
    )
    assert list(found.trials["label"]) == ["fedavgm"]
    np.testing.assert_allclose(found.models[0]["x"], tuned.models[best]["x"], rtol=1e-10)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--strategy", "fedavg"], "no such label"),
        (["--strategy", "fedavgm"], "Add --tuned-from"),
        (["--own-keys"], "no effect without --server"),
        (["--quorum", "0"], "from 1 to"),
    ],
)
def test_flags_that_cannot_work_are_refused(flags, message):
    assert message in command("deploy", write_scenario(TUNED), *flags, status=2).stderr


def test_a_robust_rule_is_refused_before_any_site_has_brought_its_file():
    keys = write_sites() | {"strategies": {"kind": "fedavg", "aggregate": "median"}}
    Path("site1.csv").unlink()
    refusal = command("deploy", write_scenario(keys), "--server", "localhost", status=2).stderr
    assert "secure_aggregation: false" in refusal


@pytest.mark.parametrize("masked", [True, False])
def test_a_sites_folder_says_what_leaves_it_and_holds_no_key_that_others_made(masked):
    keys = write_sites() | {"secure_aggregation": masked}
    command("deploy", write_scenario(keys), "--server", "localhost", "--own-keys", "--out", "made")
    readme, compose = (
        Path("made/site-1", name).read_text() for name in ("README.md", "docker-compose.yml")
    )
    assert "docker compose run --rm check\n    docker compose up\n" in readme
    assert ("has no masks" not in readme) == ("MASKS:-required" in compose) == masked
    assert "public key into `secrets`" in Path("made/server/README.md").read_text()
    assert not [*Path("made").rglob("node*.key"), *Path("made").rglob("*.pub")]


def test_a_sites_key_is_made_once():
    halves = []
    for _ in range(2):
        issue_node_key(Path("node.key"), Path("node.pub"))
        halves.append(Path("node.pub").read_text())
    assert halves[0] == halves[1] and halves[0].startswith("ecdsa-sha2-nistp384")


def test_steps_that_were_tuned_for_another_objective_are_refused():
    run(TUNED | {"objective": "bump"}, out="tuned")
    refusal = command("deploy", write_scenario(TUNED), "--tuned-from", "tuned", status=2).stderr
    assert "tuned for the objective bump" in " ".join(refusal.split())
