"""Flower's simulation: a round of `compose`, and the whole of `drift`."""

from tempfile import TemporaryDirectory

import fedbatch
from benchmarks.measure import command_cost, row

with TemporaryDirectory() as folder:
    flags = "--runtime", "simulation", "--out"
    command_cost("run", "compose", "--set", "K=300", *flags, "compose", folder=folder)
    a_round = fedbatch.load(f"{folder}/compose").summary["measured"]["round_seconds"]
    row("A simulated round, 3 strategies × 100 trials", f"{a_round:.3f} s", "", "", "0.03 s")
    seconds, _, _ = command_cost("run", "drift", *flags, "drift", folder=folder)
    simulated, local = fedbatch.load(f"{folder}/drift"), fedbatch.run("drift")
assert (abs(simulated.trials["loss"] / local.trials["loss"] - 1) < 1e-10).all()
row("`drift` in the simulation, with tuning", f"{seconds:.0f} s", "", "", "120 s")
