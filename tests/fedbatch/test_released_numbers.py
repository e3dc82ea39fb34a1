"""The bundled scenarios, with their steps written out, give the numbers of the first release."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, finals, need, run

STORED = json.loads((ROOT / "tests/stored/bundled.json").read_text())


@pytest.mark.parametrize("name", STORED)
def test_a_bundled_scenario_keeps_its_numbers(name):
    for stored in STORED[name]:
        keys = stored["scenario"]
        if path := keys.get("data", {}).get("path"):
            need(Path(path).exists(), "Fashion-MNIST is not installed")
        if "name" in keys.get("data", {}):
            keys["data"].setdefault("standardize", False)
        results = run(keys)
        precision = 2e-3 if "torch" in str(keys.get("objective")) else 1e-10
        expected = np.array(stored["loss"])
        np.testing.assert_allclose(finals(results, "loss"), expected, rtol=precision, atol=1e-24)
        for cost in ("samples", "bytes"):
            assert [row[cost] for row in results.summary["results"]] == stored[cost]
