"""What the tests of the clock share."""

import numpy as np
from fixed_points import unlike_clients

from strategies.schedulers.availability import Daily, Markov, online_at

COST = {"round_seconds": 1, "sample_seconds": 0.1}
SPEEDS = [1, 0.23, 3.7, 0.5, 19]
SPELLS = [Markov(kind="markov", share=0.4, stay=6), Daily(kind="daily", share=0.3, period=17)]


def five_clients(*methods, **keys):
    """Return a scenario of five unlike quadratics without noise, and their A and b."""
    A, b = unlike_clients()
    np.savez("clients.npz", A=A, b=b)
    scenario = {"objective": {"kind": "quadratic", "file": "clients.npz"}, "H": 4, "seconds": 40}
    scenario |= {"cost": COST, "speed": SPEEDS, "trials": 1, "curve_points": 0}
    methods = [{"step": 0.1, "label": str(i)} | method for i, method in enumerate(methods)]
    return scenario | {"strategies": methods} | keys, A, b


def spell_of(availability, trial, M=5):
    """Return one reported trial's spells, as the plain loops take them."""
    spells = availability.spells("0/run", np.array([trial]), M)

    def spell(client, time):
        online, until = online_at(spells, [float(time)])
        return online[0, client], until[0, client]

    return spell


def loss(A, b, x):
    return x @ A.mean(axis=0) @ x / 2 - b.mean(axis=0) @ x


def row_of(results, cell=0):
    return results.summary["results"][cell]
