"""The first command that a newcomer types, with and without the caches."""

from tempfile import TemporaryDirectory

from benchmarks.measure import command_cost, row

with TemporaryDirectory() as folder:
    caches = {"NUMBA_CACHE_DIR": f"{folder}/numba", "XDG_CACHE_HOME": f"{folder}/cache"}
    for out, job, target in (("a", "first time", "30 s"), ("b", "once compiled", "8 s, 1 GB")):
        seconds, gigabytes, _ = command_cost("run", "drift", "--out", out, folder=folder, **caches)
        row(f"`fedbatch run drift`, {job}", f"{seconds:.1f} s, {gigabytes:.2f} GB", "", "", target)
