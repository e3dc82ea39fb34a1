"""Each bundled scenario's description is true at its full size."""

from pathlib import Path

import clinics
import pytest
from support import means, need

import fedbatch
from fedbatch.scenario.bundled import bundled_scenarios


def verdict(results):
    return results.summary["verdicts"][0]


pytestmark = pytest.mark.slow


def test_every_bundled_scenario_has_its_test():
    assert {f"test_{name}" for name in bundled_scenarios()} <= globals().keys()


def test_drift():
    results = fedbatch.run("drift")
    error = means(results)
    assert verdict(results)["winner"] == "scaffold" and error["scaffold"] < error["batched_fl"]
    assert results.table["bytes"][4] == 2 * results.table["bytes"][0]
    assert error["fedavg at a large step"] > error["fedavg"] > 10 * error["batched_fl"]
    assert "Rounds are unequal: minibatch uses 1,000, not 50" in " ".join(verdict(results)["text"])
    curve = results.curves.query("cell == 2 and metric == 'suboptimality' and round >= 30")["mean"]
    assert curve.max() == pytest.approx(curve.min(), rel=0.01)


def test_loud_noise_and_unaligned_clients_make_drift_a_tie():
    changes = {"noise.sigma": 1, "objective.aligned": False, "strategies": ["batched_fl", "fedavg"]}
    assert "too close to call" in verdict(fedbatch.run("drift", set=changes))["text"][0]


def test_homogeneous():
    results = fedbatch.run("homogeneous")
    assert verdict(results)["winner"] == "fedavg"
    assert means(results)["batched_fl"] > 100 * means(results)["fedavg"]
    assert means(results)["accelerated"] > 10 * means(results)["fedavg"]


def test_shootout():
    results = fedbatch.run("shootout")
    assert verdict(results)["winner"] is None and "over 10 instances" in verdict(results)["text"][0]
    assert min(means(results, "test_auc").values()) > 0.98
    assert not any(row["untuned"] for row in results.summary["results"])


def test_local_vs_minibatch():
    results = fedbatch.run("local_vs_minibatch")
    error = means(results)
    assert error["minibatch every sample"] < error["local_sgd"] < error["minibatch"]
    assert {comparison["verdict"] for comparison in results.summary["comparisons"]} == {"clear"}


def test_compose():
    results = fedbatch.run("compose")
    assert verdict(results)["winner"] == "batched_fl"
    assert [(row["K"], row["tuning"]) for row in results.summary["results"]] == [(8, None)] * 3


def errors(name, index):
    """The mean errors of a bundled sweep, with a column for each strategy."""
    results = fedbatch.run(name)
    return results, results.table.pivot(index=index, columns="label", values="mean")


def test_heterogeneity():
    _, error = errors("heterogeneity", "heterogeneity")
    assert error["fedavg"].is_monotonic_increasing and error["fedavg"][1] > 100 * error["fedavg"][0]
    assert error["batched_fl"].max() == pytest.approx(error["batched_fl"].min(), rel=1e-9)


def test_speedup():
    slopes = {fit["label"]: fit["slope"] for fit in fedbatch.run("speedup").summary["slopes"]}
    assert -1.05 < slopes["batched_fl"] < -0.8 and slopes["fedavg"] > slopes["batched_fl"] + 0.25


def test_rounds():
    _, error = errors("rounds", "K")
    enough = (error < 1.3 * error.min().min()).idxmax()
    assert enough["batched_fl"] <= 64 and enough["fedavg"] >= 128


def test_who_wins():
    verdicts = fedbatch.run("who_wins").summary["verdicts"]
    winner = {tuple(found["point"].values()): found["winner"] for found in verdicts}
    assert {winner[level, K] for level in (0, 0.1) for K in (2, 5, 10)} == {"fedavg"}
    assert {name for (level, _), name in winner.items() if level == 1} == {"batched_fl"}


def test_paths():
    batched, *local = (
        abs(model["path"][-5:]).max(axis=1) for model in fedbatch.run("paths").models
    )
    assert all(distance.min() > 5 * batched.max() for distance in local)


def test_tails():
    batched, local = (
        row["final"]["suboptimality"] for row in fedbatch.run("tails").summary["results"]
    )
    worst, theirs = batched["tail"][-1], local["tail"][-1]
    assert local["mean"] > 5 * batched["mean"]
    assert worst["delta"] == 1e-9 and worst["exact"] < theirs["exact"] < 2 * worst["exact"]


def test_nonconvex():
    prescribed, tuned, _ = fedbatch.run("nonconvex").summary["results"]
    assert (prescribed["K"], prescribed["step"]) == (91, 0.25)  # ⌈√(8·1024)⌉ and 1/(2L)
    assert [check["verdict"] for check in prescribed["bounds"]["checks"]] == ["confirmed"] * 4
    assert tuned["score"] < prescribed["score"] and not tuned["tuning"]["on_edge"]


def test_heavy_tails():
    both = fedbatch.run("heavy_tails").summary["results"]
    rows, clipped = both[::2], [row["final"]["suboptimality"] for row in both[1::2]]
    gaussian, *heavy = (row["final"]["suboptimality"] for row in rows)
    for final in heavy:
        assert final["median"] <= gaussian["median"]
        assert final["tail"][-1]["low"] > 5 * gaussian["tail"][-1]["high"]
    assert all(final["tail"][-1]["high"] < 1.5 * gaussian["tail"][-1]["low"] for final in clipped)
    assert [bool(row["bounds"]["checks"]) for row in both] == [True] + [False] * 5


def test_stragglers():
    uneven, even = (means(fedbatch.run("stragglers", set=keys)) for keys in ({}, {"work": "equal"}))
    assert uneven["fedavg"] > 10 * even["fedavg"] and uneven["fednova"] < uneven["fedavg"] / 5
    assert uneven["batched_fl"] < 2 * even["batched_fl"] < uneven["fednova"]


def test_deadlines():
    results = fedbatch.run("deadlines")
    error, rows = means(results), results.summary["results"]
    best = error.pop("batched_fl deadline")
    assert verdict(results)["winner"] == "batched_fl deadline" and min(error.values()) > 1.6 * best
    assert rows[1]["clients"]["counted"] == pytest.approx(rows[1]["clients"]["weight"])
    assert rows[1]["samples"] > 3 * rows[0]["samples"] and rows[1]["wasted"] == 0
    assert rows[1]["error"]["bias"] < 0.2 * best
    for biased in (rows[3], rows[4]):
        assert biased["error"]["bias"] > 20 * best


def test_asynchronous():
    results = fedbatch.run("asynchronous")
    assert [each["winner"] for each in results.summary["verdicts"]] == ["fedbuff", "batched_fl"]
    alike, unlike = (results._data.rows[cell] for cell in (0, 3))
    assert (
        unlike.H < alike.H / 10
        and unlike.clients.of_faster_half[1] < 0.6 < alike.clients.of_faster_half[1]
    )


def test_compression():
    results = fedbatch.run("compression")
    error, up = means(results), results.table["bytes_up"]
    assert error["top-k"] > 100 * error["batched_fl"]
    assert error["top-k with EF21"] / error["batched_fl"] == pytest.approx(2, rel=0.1)
    assert up[3] == 0.3 * up[0]


def test_privacy():
    table = fedbatch.run("privacy").table
    private, plain = (table[table["label"] == label] for label in ("private", "without noise"))
    assert list(private["epsilon"]) == pytest.approx([0.25, 1, 4], rel=1e-3)
    assert private["test_accuracy"].is_monotonic_increasing
    assert private["test_accuracy"].max() < plain["test_accuracy"].min()


def test_faulty():
    clean, *attacked = fedbatch.run("faulty").table["mean"].to_numpy().reshape(3, 3)
    assert (clean[1:] > 10 * clean[0]).all()
    assert all((errors[0] > 3 * errors[1:]).all() for errors in attacked)


def test_stability():
    for row, theorem in zip(fedbatch.run("stability").summary["results"], "29", strict=True):
        checks = row["stability"]["checks"]
        assert [check["bound"] for check in checks[:2]] == [f"Theorem {theorem}"] * 2
        assert {check["verdict"] for check in checks} == {"held"}


def test_generalization():
    _, excess = errors("generalization", "M")
    assert (excess.loc[:16].max() < 1.35 * excess.loc[1]).all()
    assert (excess.loc[256] > 10 * excess.loc[1]).all()


def test_digits():
    results = fedbatch.run("digits")
    assert (
        verdict(results)["winner"] == "fedavg" and means(results, "test_accuracy")["fedavg"] > 0.8
    )


def test_fashion_mnist():
    with pytest.raises(fedbatch.InputError, match="apt-get install dataset-fashion-mnist"):
        fedbatch.run(
            "fashion_mnist", set={"data.path": "no/fashion-mnist/train-images-idx3-ubyte.gz"}
        )
    need(Path("/usr/share/datasets/fashion-mnist").is_dir(), "Fashion-MNIST is not installed")
    results = fedbatch.run("fashion_mnist", set={"curve_points": 0})
    assert means(results, "test_accuracy")["fedavg"] == pytest.approx(0.78, abs=0.02)


def test_worth_it():
    assert clinics.FILE.read_text() == clinics.made_up_rows().to_csv(index=False)
    verdicts = fedbatch.run("worth_it").clients.set_index("client")["verdict"]
    assert list(verdicts.index[verdicts == "loses"]) == ["unlike"]
    assert 4 < (verdicts == "gains").sum() < 8
    personal = fedbatch.run("worth_it", set={"strategies": ["fedavg", "mr_mtl"]}).clients
    assert set(personal["label"]) == {"mr_mtl"} and "loses" not in set(personal["verdict"])
