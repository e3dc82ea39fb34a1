"""Algorithms that users build from the public parts."""

import re
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest
from pydantic import Field
from scripted import ScriptedGrid, deployed
from support import ROOT, SMALL, assert_same_numbers, command, finals, run, write_scenario

import fedbatch
from fedbatch.engine.trajectory import Trajectory
from fedbatch.experiment.plan import make_plan
from fedbatch.experiment.problems.cohorts import whole_cohort
from fedbatch.scenario.source import read_source
from fedbatch.tuning.stages import final_job

PARTS = """
import numpy as np
import fedbatch

class Steps(fedbatch.LocalSolver):
    def solve(self, x, state, client):
        y = x
        for step in client.steps:
            y = y - step * client.gradient(y)
        return x - y

class Scaled(fedbatch.Upload):
    factor: float = fedbatch.key(1.0, gt=0)
    def init(self, x):
        return {"turns": np.zeros((len(x), 1))}
    def apply(self, message, state, client):
        return self.factor * message, {"turns": state["turns"] + 1}

class Average(fedbatch.Aggregator):
    def combine(self, messages, weights, state, round):
        return (weights * messages).sum(axis=0)

class Subtract(fedbatch.ServerOptimizer):
    def update(self, x, aggregate, state, round):
        return x - aggregate

class Mine(fedbatch.Algorithm):
    solver = Steps()
    uploads = [Scaled()]
    aggregator = Average()
    server = Subtract()

class Short(fedbatch.Algorithm):
    def client_update(self, x, state, client):
        y = x
        for step in client.steps:
            y = y - step * client.gradient(y)
        return (x - y) * 1

class Still(fedbatch.Algorithm):
    def client_update(self, x, state, client):
        return np.mean([client.gradient(x) for _ in client.steps], axis=0)
    def server_update(self, aggregate, state, round):
        return {"x": state["x"] - round.step * aggregate["update"]}
"""


@pytest.fixture(autouse=True)
def _parts():
    Path("parts.py").write_text(PARTS)


@pytest.mark.parametrize("participation", [1, 0.5])
@pytest.mark.parametrize("output", ["last", "average", "weighted"])
@pytest.mark.parametrize(
    ("theirs", "ours"), [("Mine", "fedavg"), ("Short", "fedavg"), ("Still", "batched_fl")]
)
@pytest.mark.system
def test_a_users_method_equals_ours_under_every_output(theirs, ours, output, participation):
    common = {"step": 0.2, "output": output, "schedule": "cosine"}
    keys = SMALL | {"participation": participation}
    keys["strategies"] = [{"kind": kind} | common for kind in (f"parts.py:{theirs}", ours)]
    results = run(keys)
    np.testing.assert_allclose(*finals(results), rtol=1e-10)
    assert (
        len(
            {
                (row["samples"], row["bytes_up"], row["bytes_down"])
                for row in results.summary["results"]
            }
        )
        == 1
    )
    assert_same_numbers(deployed(ScriptedGrid(), keys), results)


def test_single_parts_go_into_a_built_in_strategy_from_a_file():
    chosen = {
        "client_optimizer": "parts.py:Steps",
        "compress": {"kind": "parts.py:Scaled", "factor": 0.5},
        "aggregate": "parts.py:Average",
        "server_optimizer": "parts.py:Subtract",
    }
    methods = [{"kind": "fedprox", "step": 0.1} | keys for keys in (chosen, {"server_step": 0.5})]
    results = run(strategies=methods, out="out")
    np.testing.assert_allclose(*finals(results), rtol=1e-10)
    assert_same_numbers(fedbatch.run("out/scenario.yaml"), results)
    assert_same_numbers(deployed(ScriptedGrid(), SMALL | {"strategies": methods}), results)


def test_python_objects_work_and_a_redefined_class_is_never_served_from_a_cache():
    def scaled(factor):
        class Scale(fedbatch.Upload):
            def apply(self, message, state, client):
                return factor * message

        return fedbatch.Algorithm(
            uploads=(Scale(),), server=fedbatch.parts.Momentum(server_momentum=0)
        )

    for factor in (0.5, 0.25):
        methods = [
            {"kind": scaled(factor), "step": 0.1},
            {"kind": "fedavg", "step": 0.1, "server_step": factor},
        ]
        with pytest.warns(
            UserWarning, match="cannot be run again without these Python objects: Algorithm"
        ):
            results = fedbatch.run(SMALL | {"strategies": methods}, out="out", overwrite=True)
        np.testing.assert_allclose(*finals(results), rtol=1e-10)
    with pytest.raises(fedbatch.InputError, match="was a Python object of an earlier run"):
        fedbatch.run("out/scenario.yaml")
    with pytest.raises(fedbatch.InputError, match="only the local runtime can use"):
        fedbatch.run(SMALL | {"strategies": [scaled(1)]}, runtime="simulation")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"factor": -1}, r"strategies\[0\].factor: should be greater than 0"),
        ({"factor": "large"}, "should be a valid number"),
        ({"facter": 1}, "Mine has no key facter"),
        ({"aggregate": "parts.py:Steps"}, "must be a subclass of fedbatch.Aggregator"),
    ],
)
def test_a_parts_keys_are_checked_against_their_annotations(keys, message):
    with pytest.raises(fedbatch.InputError, match=message):
        run(strategies=[{"kind": "parts.py:Mine", "step": 0.1} | keys])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "return x - y\n",
            "return (x - y)[0]\n",
            "Steps.solve returned the shape (5,), not (160, 5)",
        ),
        (".sum(axis=0)", ".sum(axis=1)", "Average.combine returned the shape (4, 5), not (40, 5)"),
        ("return x - aggregate", "return None", "Subtract.update returned NoneType"),
        (
            '{"turns": state["turns"] + 1}',
            '{"turn": 1}',
            "the state 'turn', which its `init` has not begun",
        ),
        (
            "client.gradient(y)\n        return x",
            "client.gradient(y[0])\n        return x",
            "at the shape (5,)",
        ),
    ],
)
def test_a_wrong_shape_gets_a_message_that_says_which(old, new, message):
    Path("parts.py").write_text(PARTS.replace(old, new, 1))
    name = write_scenario(SMALL | {"strategies": [{"kind": "parts.py:Mine", "step": 0.1}]})
    assert message in command("run", name, status=1).stderr
    assert message.partition("shape")[0] in command("check", name, status=2).stderr


@pytest.mark.parametrize(
    ("kind", "old", "new", "culprit"),
    [
        ("Mine", "self.factor * message", "message - np.median(message, axis=0)", "Scaled"),
        ("Mine", "x - aggregate", "x - aggregate / np.linalg.norm(aggregate)", "Subtract"),
        ("Short", "(x - y) * 1", "(x - y) / np.abs(y).max()", "Short"),
    ],
)
def test_check_catches_a_part_that_mixes_lanes(kind, old, new, culprit):
    name = write_scenario(SMALL | {"strategies": [{"kind": f"parts.py:{kind}", "step": 0.1}]})
    command("check", name)
    Path("parts.py").write_text(PARTS.replace(old, new, 1))
    assert f"{culprit} mixes lanes" in command("check", name, status=2).stderr


def test_client_state_grows_with_the_clients_seen():
    keys = SMALL | {
        "M": 5000,
        "participation": 0.002,
        "trials": 1,
        "strategies": [{"kind": "scaffold", "step": 0.1}],
    }
    (planned,) = make_plan(read_source(keys)).planned_cells
    trajectory = Trajectory(final_job(planned.cell, planned.info.description, {"step": 0.1}))
    cohort = whole_cohort(planned.info.problem)
    for _ in range(6):
        trajectory.advance(
            {name: cohort.answer(asked) for name, asked in trajectory.requests().items()}
        )
    states = trajectory.state.clients
    assert 50 < len(states.rows["variate"]) <= 2 * 61
    np.testing.assert_allclose(
        states.totals["variate"][0], states.rows["variate"].sum(axis=0) / 5000
    )


def test_the_changelogs_upgrade_of_a_strategy_class_takes_the_steps_that_it_took():
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "CHANGELOG.md").read_text(), re.DOTALL)
    Path("signs.py").write_text(code)
    keys = {"M": 2, "H": 3, "K": 4, "x0": 1, "strategies": {"kind": "signs.py:Signs", "step": 0.1}}
    results = run(
        keys, objective={"kind": "quadratic", "dim": 16, "mu": 1, "L": 1}, heterogeneity=0
    )
    np.testing.assert_allclose(results.models[0]["x"], 1 - 4 * 0.1)
    assert results.summary["results"][0]["bytes_up"] == 2 * 4 * 16 / 8


def test_parts_with_the_same_names_in_their_state_compose():
    class Twice(fedbatch.Algorithm):
        solver = fedbatch.parts.MeanGradient()
        uploads = (fedbatch.parts.TopK(k=2, feedback="ef"), fedbatch.parts.TopK(k=1, feedback="ef"))

    x0, step = np.array([3.1, -2.3, 1.07, 0.53]), 0.3
    x, owed = x0, np.zeros((2, 4))
    for _ in range(9):
        message = x
        for stage, k in enumerate((2, 1)):
            wanted = message + owed[stage]
            message = np.where(np.abs(wanted) >= np.sort(np.abs(wanted))[-k], wanted, 0)
            owed[stage] = wanted - message
        x = x - step * message
    np.savez("bowl.npz", A=np.eye(4)[None], b=np.zeros((1, 4)))
    keys = {
        "H": 1,
        "K": 9,
        "x0": x0.tolist(),
        "objective": {"kind": "quadratic", "file": "bowl.npz"},
    }
    results = run(keys, strategies={"kind": Twice, "step": step})
    np.testing.assert_allclose(results.models[0]["x"], x, rtol=1e-12)


def test_a_part_reads_the_algorithms_state_and_an_algorithm_that_of_its_parts():
    seen = []

    class Counting(fedbatch.ServerOptimizer):
        def init(self, x):
            return {"count": np.zeros((len(x), 1))}

        def update(self, x, aggregate, state, round):
            return x, {"count": state["count"] + state["stride"]}

    class Watching(fedbatch.Algorithm):
        server = Counting()

        def init(self, x):
            return {"count": np.full((len(x), 1), -1), "stride": np.full((len(x), 1), 2)}

        def broadcast(self, state, round):
            seen.append((state["count"][0, 0], state["server.count"][0, 0]))
            return {}

    run(K=4, strategies={"kind": Watching, "step": 0.1})
    assert seen[-4:] == [(-1, 0), (-1, 2), (-1, 4), (-1, 6)]


def test_a_part_may_have_plain_attributes_and_bounds_in_its_annotations():
    class Shrink(fedbatch.Upload):
        share: Annotated[float, Field(gt=0, le=1)]
        TWICE = 2
        _half = 0.5

        def apply(self, message, state, client):
            return self.TWICE * self._half * self.share * message

    class Quarter(Shrink):
        share = 0.25

    def method(part, **keys):
        return {"kind": "fedavg", "step": 0.1, "compress": {"kind": part, **keys}}

    same = [method(Shrink, share=0.25), method(Quarter), method(Shrink(share=0.25))]
    same += [{"kind": "fedavg", "step": 0.1, "server_step": 0.25}]
    first, *others = finals(run(strategies=[m | {"label": str(i)} for i, m in enumerate(same)]))
    np.testing.assert_allclose(others, [first] * 3, rtol=1e-10)
    for wrong, message in [
        (method(Shrink), "compress.share: is required"),
        (method(Quarter, share=2), "compress.share: should be less than or equal to 1"),
        (method(Quarter, share={"grid": [1, 2]}), r"compress.share.grid\[1\]: should be less"),
        (method(Quarter, twice=3), "compress.twice: unknown key"),
    ]:
        with pytest.raises(fedbatch.InputError, match=message):
            run(strategies=wrong)


def test_an_objective_declares_its_keys_as_a_part_does():
    class Spread(fedbatch.Objective):
        Width: float = fedbatch.key(gt=0)
        dim: int = 1

        def __post_init__(self):
            self.centres = self.Width * np.arange(self.M)
            self.start = 7.0

        def loss(self, client, x):
            return ((x - self.centres[client]) ** 2).sum(axis=1) / 2

        def gradient(self, client, x):
            return x - self.centres[client]

    keys = {"M": 3, "H": 1, "K": 1, "strategies": {"kind": "batched_fl", "step": 0.5}}
    results = run(keys, objective={"kind": Spread, "width": 3, "dim": 2})
    np.testing.assert_allclose(results.models[0]["x"], [5, 5])
    for given, message in [
        ({}, "objective.width: is required"),
        ({"width": 0}, "objective.width: should be greater than 0"),
        ({"width": True}, "objective.width: cannot be true"),
        ({"width": 1, "seed": 2}, "Spread has no key seed. It has: .*width"),
    ]:
        with pytest.raises(fedbatch.InputError, match=message):
            run(keys, objective={"kind": Spread, **given})


def bowl(**attributes):
    methods = {"loss": lambda _, i, x: (x**2).sum(axis=1), "gradient": lambda _, i, x: 2 * x}
    objective = type("Bowl", (fedbatch.Objective,), {"dim": 2} | methods | attributes)
    keys = {"M": 2, "H": 1, "K": 1, "strategies": {"kind": "batched_fl", "step": 0.1}}
    return keys | {"objective": objective}


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"optimum": np.zeros(2)}, "optimum must be one finite number"),
        ({"optimum": (1.0, 1.0)}, "optimum must be one finite number"),
        ({"optimum": [0.0], "dim": 1}, "optimum must be one finite number"),
        ({"optimum": np.inf}, "optimum must be one finite number"),
        ({"dim": 0}, "dim .* at least 1, not 0"),
        ({"start": (1, 2, 3)}, "start must be one number, or a model of length 2"),
    ],
)
def test_an_objectives_wrong_attribute_is_named(attributes, message):
    with pytest.raises(fedbatch.InputError, match=f"objective: Bowl.{message}"):
        fedbatch.run(bowl(**attributes))


@pytest.mark.parametrize("optimum", [-1, np.float32(-1), np.array(-1.0)])
def test_an_objectives_optimum_may_be_any_scalar(optimum):
    assert fedbatch.run(bowl(optimum=optimum)).trials["suboptimality"].iloc[0] == 1


def test_an_objectives_own_init_runs():
    class Shifted(fedbatch.Objective):
        dim, centre = 1, 1.0

        def __init__(self, **keys):
            super().__init__(**keys)
            self.centre = 2.0 * self.M

        def loss(self, client, x):
            return (x[:, 0] - self.centre) ** 2 / 2

        def gradient(self, client, x):
            return x - self.centre

    keys = {"M": 3, "H": 1, "K": 1, "strategies": {"kind": "batched_fl", "step": 1}}
    assert fedbatch.run(keys | {"objective": Shifted}).models[0]["x"] == pytest.approx([6])


def test_a_key_may_be_called_name_but_not_after_a_method_of_its_part():
    class Named(fedbatch.Upload):
        name: str = "first"

    assert Named().with_values({"name": "second"}).name == "second"
    with pytest.raises(ValueError, match="Clashing has a key settle, a name that is taken"):

        class Clashing(fedbatch.Upload):
            settle: float = 1.0


@pytest.mark.parametrize("style", ["assigned", "returned", "returned whole"])
def test_a_part_may_assign_its_state_or_return_it(style):
    def keep(result, state, m):
        if style == "assigned":
            state["m"] = m
            return result
        return result, {"m": m} if style == "returned" else {**state, "m": m}

    class Counting:
        def init(self, x):
            return {"m": np.zeros_like(x)}

    class Solver(Counting, fedbatch.LocalSolver):
        def solve(self, x, state, client):
            return keep(state["m"] + 1, state, state["m"] + 1)

    class Server(Counting, fedbatch.ServerOptimizer):
        def update(self, x, aggregate, state, round):
            return keep(x - state["m"] - aggregate, state, state["m"] + aggregate)

    method = {"kind": "fedavg", "step": 1, "client_optimizer": Solver, "server_optimizer": Server}
    results = fedbatch.run({"M": 2, "H": 1, "K": 3, "x0": 0, "strategies": method})
    assert results.models[0]["x"] == pytest.approx(-(1 + (1 + 2) + (1 + 2 + 3)))


def test_a_class_shows_its_parts_and_defaults():
    class First(fedbatch.Algorithm):
        uploads = (fedbatch.parts.Sign(),)
        rate: float = 0.5

    class Second(First):
        uploads = (*First.uploads, fedbatch.parts.Clip(clip=First.rate))

    class Third(Second):
        rate: float = 0.25

    assert Third().uploads == (fedbatch.parts.Sign(), fedbatch.parts.Clip(clip=0.5))
    assert (First.rate, Second.rate, Third.rate) == (0.5, 0.5, 0.25)


def test_only_a_list_becomes_an_array():
    class Scaled(fedbatch.Upload):
        scale: str | np.ndarray = "auto"

    key = Scaled.declared_keys["scale"]
    assert type(key.check("none")) is str and key.check([1, 2]).shape == (2,)


@pytest.mark.parametrize("read", [lambda s: s["m"], lambda s: s.get("m", 0), lambda s: "m" in s])
@pytest.mark.parametrize("hook", ["server_update", "broadcast"])
def test_a_parts_state_under_its_bare_name_is_refused_with_its_place(hook, read):
    def reading(self, *arguments):
        read(arguments[-2])
        return getattr(fedbatch.Algorithm, hook)(self, *arguments)

    class Reader(fedbatch.Algorithm):
        server = fedbatch.parts.Momentum()

    setattr(Reader, hook, reading)
    with pytest.raises(fedbatch.RunError, match="An Algorithm reads it as 'server.m'"):
        run(strategies=[{"kind": Reader, "step": 0.1}])


def test_a_part_under_a_name_that_is_no_place_is_refused():
    class Misnamed(fedbatch.Algorithm):
        server_optimizer = fedbatch.parts.Momentum()

    class Aliased(fedbatch.Algorithm):
        sign = fedbatch.parts.Sign()
        uploads = (sign,)

    with pytest.raises(fedbatch.InputError, match="Misnamed.server_optimizer would never run"):
        run(strategies=[{"kind": Misnamed, "step": 0.1}])
    assert len(run(strategies=[{"kind": Aliased, "step": 0.1}]).table) == 1
