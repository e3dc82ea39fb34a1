"""Runs the named benchmarks, or all of them, and prints the table that docs/benchmarks.md holds."""

import json
import os
import pkgutil
import platform
import re
import subprocess
import sys
from pathlib import Path

from benchmarks import jobs

NAMES = [module.name for module in pkgutil.iter_modules(jobs.__path__)]


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    cpu = found[1] if found else platform.processor()
    return f"{cpu}, {os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}"


def main(names: list[str]) -> None:
    if unknown := set(names) - set(NAMES):
        sys.exit(f"unknown benchmark {unknown.pop()}. Choose from: {', '.join(NAMES)}")
    print(f"{hardware()}\n\n| Job | fedbatch | Beside | Result | Target |\n|---|---|---|---|---|")
    for name in names or NAMES:
        # A process each: they pin cores, and leave threads and memory behind.
        output = subprocess.check_output(
            [sys.executable, "-m", f"benchmarks.jobs.{name}"], text=True
        )
        for line in output.splitlines():
            if line.startswith('["'):
                print(f"| {' | '.join(json.loads(line))} |", flush=True)


main(sys.argv[1:])
