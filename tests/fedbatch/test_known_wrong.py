"""Numbers that are known to be wrong are not printed."""

from pathlib import Path

import numpy as np
import pytest
from scripted import ScriptedGrid, deployed
from support import SMALL, case, finals, run

import fedbatch


@pytest.mark.parametrize("fault", ["gaussian", "sign_flip", "ipm", "alie"])
def test_a_round_without_a_faulty_client_is_an_honest_one(fault):
    keys = {"faulty": fault, "trials": 1, "K": 1, "x0": 1}
    faulty, honest = (
        [case("gaussian-fault", **keys | more, seed=seed).models[0]["x"] for seed in range(8)]
        for more in ({}, {"faulty": {"kind": fault, "count": 0}})
    )
    assert 0 < sum(map(np.array_equal, faulty, honest)) < 8
