"""Makes scenarios/clinics.csv. Run it to write the file again."""

from pathlib import Path

import numpy as np
import pandas as pd

from clients.support import streams

FILE = Path(__file__).resolve().parent.parent / "scenarios" / "clinics.csv"
SIZES = {f"small {n}": 60 for n in range(1, 7)} | {"large 1": 400, "large 2": 400, "unlike": 100}
FEATURES = 30


def made_up_rows():
    """All clinics follow one linear rule with noise, but for the one that is unlike the rest."""
    clinic, key = (
        np.repeat(list(SIZES), list(SIZES.values())),
        streams.stream_key("clinics", "rows"),
    )
    draws = streams.normals(key, 0, 0, np.arange(len(clinic) + 2), FEATURES + 1)
    X, noise, (rule, other) = np.rint(2 * draws[2:, 1:]), draws[2:, 0], draws[:2, 1:]
    outcome = X @ rule + (clinic == "unlike") * (X @ other) / 3 + 2 * noise
    features = {f"x{n + 1}": X[:, n].astype(int) for n in range(FEATURES)}
    return pd.DataFrame({"clinic": clinic, **features, "outcome": outcome.round(1) + 0.0})


if __name__ == "__main__":
    made_up_rows().to_csv(FILE, index=False)
