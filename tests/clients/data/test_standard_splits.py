"""Label shards, Synthetic(α, β) and `data.limit` have their stated laws."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import command, run, write_scenario

import fedbatch
from clients.data.synthetic import client_law, client_sizes, synthetic_rows
from fedbatch.experiment.problems.partitions import partition
from fedbatch.scenario.source import read_source

ONE_STEP = {"H": 1, "K": 1, "trials": 1, "objective": "softmax", "baselines": []}
ONE_STEP |= {"strategies": {"kind": "fedavg", "step": 0.1}}


def parted(**keys):
    return partition(read_source(ONE_STEP | keys).validate().problem, 0)


def ten_classes(each=60):
    random = np.random.default_rng(0)
    y = random.permutation(np.repeat(np.arange(10), each))
    np.savez("rows.npz", X=random.normal(size=(len(y), 2)), y=y)
    return y


@pytest.mark.parametrize("per_client", [1, 2, 3])
def test_each_client_gets_whole_shards_of_one_label_and_every_row_is_dealt_once(per_client):
    y = ten_classes()
    split = {"kind": "shards", "per_client": per_client}
    dealt = parted(M=20, data={"path": "rows.npz", "split": split}).training.indices
    assert sorted(np.concatenate(dealt)) == list(range(600))
    for own in dealt:
        counts = np.bincount(y[own])
        assert len(own) == 30 and not (counts % (30 // per_client)).any()


def test_shards_are_paired_at_random():
    y, data = ten_classes(), {"path": "rows.npz", "split": "shards"}
    deals = (parted(M=20, data=data, problem_seed=seed).training.indices for seed in range(200))
    alike = [len(set(y[dealt[0]])) == 1 for dealt in deals]
    # Of the 39 other shards, 3 have the label of a client's first.
    assert stats.binomtest(sum(alike), 200, 3 / 39).pvalue > 0.01


def test_more_shards_than_rows_are_refused():
    with pytest.raises(fedbatch.InputError, match=r"per_client: makes 200 shards .* 150 rows"):
        run(ONE_STEP, M=100, data={"name": "iris", "split": "shards"})


def test_synthetics_clients_have_the_stated_normal_laws():
    laws = [client_law(client, 2.0, 0.5, "s") for client in range(1500)]
    models = np.array([np.append(law.weights, law.intercepts) for law in laws])
    for entries, deviation in ((models, 2.0), (np.array([law.mean for law in laws]), 0.5)):
        centres, n = entries.mean(axis=1), entries.shape[1]
        assert stats.kstest(centres / np.sqrt(deviation**2 + 1 / n), "norm").pvalue > 0.01
        own = (entries - centres[:, None]) / np.sqrt(1 - 1 / n)
        assert stats.kstest(own[:, ::7].ravel(), "norm").pvalue > 0.01
    assert models.shape[1] == 610
    assert abs(np.corrcoef(models.mean(axis=1), [law.mean.mean() for law in laws])[0, 1]) < 0.08


def test_synthetics_rows_have_the_stated_covariance_and_their_clients_labels():
    rows, scaled = synthetic_rows(30, 1.0, 1.0, "s"), []
    for client in range(30):
        own, law = rows.take(rows.clients == str(client)), client_law(client, 1.0, 1.0, "s")
        assert np.array_equal(own.targets, (own.numbers @ law.weights + law.intercepts).argmax(1))
        scaled.append((own.numbers - law.mean) / np.sqrt(np.arange(1, 61) ** -1.2))
    scaled = np.vstack(scaled)
    np.testing.assert_allclose(np.cov(scaled.T), np.eye(60), atol=6 / np.sqrt(len(scaled)))
    assert stats.kstest(scaled.ravel(), "norm").pvalue > 0.01


def test_synthetics_sizes_are_log_normal_above_50():
    extra = client_sizes(20_000, "s") - 50
    for size in (3, 20, 55, 400, 5000):
        expected = stats.lognorm(2, scale=np.exp(4)).cdf(size)
        assert stats.binomtest(int((extra < size).sum()), 20_000, expected).pvalue > 0.002


def test_alpha_changes_no_label_and_beta_does():
    def labels(**keys):
        return parted(M=8, data={"name": "synthetic"} | keys).training.rows.targets

    assert np.array_equal(labels(alpha=0), labels(alpha=3))
    assert not np.array_equal(labels(beta=0), labels(beta=3))


def test_synthetic_runs_reruns_and_predicts():
    keys = ONE_STEP | {"M": 5, "K": 20, "data": {"name": "Synthetic", "beta": 0.5, "test": 0.2}}
    results = run(keys, out="out")
    (problem,) = results.summary["problems"]
    assert np.array_equal(
        np.add(problem["rows"], problem["test_rows"]), client_sizes(5, "0/problem")
    )
    assert run_again().table["mean"][0] == results.table["mean"][0]
    rows = synthetic_rows(5, 1.0, 0.5, "0/problem")
    np.savez("new.npz", X=rows.numbers)
    predicted = command("predict", "out", "new.npz").stdout.splitlines()[1:]
    assert [int(line.split(",")[0]) for line in predicted] == list(
        results.to_sklearn().predict(rows.numbers)
    )


def run_again():
    return fedbatch.run("out/scenario.yaml", jobs=1)


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ({"data": {"name": "iris", "alpha": 1}}, "alpha: has no effect"),
        ({"data": {"name": "iris", "split": "generated"}}, "generated is for"),
        ({"data": {"name": "synthetic"}, "heterogeneity": 0.5}, "heterogeneity: has no effect"),
        ({"data": {"name": "synthetic"}, "M": 100_000}, "the limit is 2,000,000"),
        ({"data": {"name": "synthetic", "limit": 2}}, "less than a row for each of the 3 clients"),
    ],
)
def test_what_cannot_be_meant_is_refused(keys, fault):
    with pytest.raises(fedbatch.InputError, match=fault):
        run(ONE_STEP | {"M": 3} | keys)


def numbered(name, rows, **columns):
    pd.DataFrame(columns | {"x": np.arange(rows) + 0.5, "y": np.arange(rows) % 2}).to_csv(
        name, index=False
    )


def test_a_limit_draws_every_row_equally_often_by_the_problem_seed():
    numbered("rows.csv", 40)
    data = {"path": "rows.csv", "limit": 10}
    drawn = [parted(M=2, data=data, problem_seed=seed).training.rows.places for seed in range(300)]
    assert {len(set(own)) for own in drawn} == {10}
    assert stats.chisquare(np.bincount(np.concatenate(drawn))).pvalue > 0.01
    assert np.array_equal(
        parted(M=2, data=data, seed=9, problem_seed=0).training.rows.places, drawn[0]
    )


def test_a_limit_covers_the_test_share_and_keeps_every_named_client():
    numbered("rows.csv", 301, site=["a"] * 200 + ["b"] * 100 + ["c"])
    data = {
        "path": "rows.csv",
        "limit": 31,
        "test": 0.2,
        "split": {"kind": "column", "name": "site"},
    }
    summary = run(ONE_STEP, data=data).summary
    (problem,) = summary["problems"]
    assert list(np.add(problem["rows"], problem["test_rows"])) == [20, 10, 1]
    assert "301 rows" in summary["notes"][0] and "31 are used" in summary["notes"][0]


def test_sites_share_a_limit_equally():
    for name, rows in (("a.csv", 100), ("b.csv", 12), ("c.csv", 70)):
        numbered(name, rows)
    (problem,) = run(ONE_STEP, data={"path": "*.csv", "limit": 61}).summary["problems"]
    assert problem["rows"] == [21, 12, 20]


def test_deployed_sites_get_only_the_rows_within_a_limit():
    numbered("rows.csv", 200)
    name = write_scenario(ONE_STEP | {"M": 2, "data": {"path": "rows.csv", "limit": 30}})
    command("deploy", name, "--server", "hub.example", "--out", "project")
    shipped = pd.concat(map(pd.read_csv, Path("project").rglob("client-*.csv")))
    used = parted(M=2, data={"path": "rows.csv", "limit": 30}).training.rows.numbers
    assert sorted(shipped["x"]) == sorted(used[:, 0])


def test_an_empty_alpha_or_beta_is_the_default():
    given, empty = (
        parted(M=3, data={"name": "synthetic", "alpha": a, "beta": a}) for a in (1, None)
    )
    assert np.array_equal(given.training.rows.numbers, empty.training.rows.numbers)
