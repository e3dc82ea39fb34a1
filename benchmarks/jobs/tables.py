"""Reading a long and a wide CSV file, beside `pandas.read_csv`. Each read has a process of its own."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.measure import row

READER = """
import pathlib, resource, sys, time, ftfy, numpy, pandas
from clients.data import formats, rows, tables
path, start = pathlib.Path(sys.argv[1]), time.perf_counter()
table = {}
seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(seconds, peak * 1024 / 1e9, {})
"""
OURS = READER.format(
    "formats.read_rows(path, rows.ReadOptions())", "table.numbers.sum() + table.targets.sum()"
)
THEIRS = READER.format("pandas.read_csv(path)", "table.sum().sum()")


def cost(code: str, path: Path) -> list[float]:
    """Return the least of three times, with that read's peak gigabytes and the table's sum."""
    outputs = (subprocess.check_output([sys.executable, "-c", code, path]) for _ in range(3))
    return min(list(map(float, output.split())) for output in outputs)


for rows, columns in ((1_000_000, 50), (10_000, 5000)):
    with TemporaryDirectory() as folder, Path(folder, "rows.csv").open("w") as file:
        print(",".join(f"c{i}" for i in range(columns)), file=file)
        block = np.random.default_rng(0).normal(size=(rows // 100, columns))
        file.write("".join(",".join(f"{x:.6f}" for x in line) + "\n" for line in block) * 100)
        file.flush()
        ours, theirs = (cost(code, Path(file.name)) for code in (OURS, THEIRS))
    assert np.isclose(ours[2], theirs[2], rtol=1e-9)
    row(
        f"Reading {rows:,} rows × {columns:,} numbers",
        f"{ours[0]:.1f} s, {ours[1]:.2f} GB",
        f"pandas: {theirs[0]:.1f} s, {theirs[1]:.2f} GB",
        f"{ours[0] / theirs[0]:.1f}× the time, {ours[1] / theirs[1]:.1f}× the memory",
        "3×, 2×",
    )
