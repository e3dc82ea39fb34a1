"""Drawing charts as files, with vl-convert's JavaScript engine.

The engine aborts its process when it cannot reserve tens of gigabytes of address space, so this
file runs as a script, in a process of its own.
"""

import pickle
import re
import subprocess
import sys
from typing import Any

FORMATS = ("pdf", "svg", "png")


def drawn(charts: dict[str, dict[str, Any]]) -> dict[str, str | bytes]:
    """Return each file's content, given its Vega-Lite specification. Its suffix is its format."""
    from fedbatch.base.errors import RunError  # the script needs neither import
    from fedbatch.report.vega_lite import VERSION

    version = VERSION.rpartition(".")[0]
    done = subprocess.run(
        [sys.executable, "-P", __file__, version], input=pickle.dumps(charts), capture_output=True
    )
    if done.returncode:
        raise RunError(f"cannot draw the figures: {_cause(done)} The page needs no such engine.")
    return pickle.loads(done.stdout)


def _cause(done: subprocess.CompletedProcess[bytes]) -> str:
    said = done.stderr.decode(errors="replace").strip()
    if "out of memory" in said:
        return (
            "their JavaScript engine cannot reserve its address space, as under `ulimit -v`. "
            "Export them where there is no such limit."
        )
    last_words = said.rpartition("\n")[2] or f"status {done.returncode}"
    return f"their JavaScript engine failed ({last_words})."


def _draw(name: str, spec: dict[str, Any], version: str) -> str | bytes:
    import vl_convert

    offline: Any = {"vl_version": version, "allowed_base_urls": []}
    if name.endswith(".pdf"):
        return vl_convert.vegalite_to_pdf(spec, **offline)
    if name.endswith(".png"):
        return vl_convert.vegalite_to_png(spec, ppi=360, **offline)
    in_pixels = vl_convert.vegalite_to_svg(spec, **offline)  # which are smaller than points
    return re.sub(r' (width|height)="([\d.]+)"', r' \1="\2pt"', in_pixels, count=2)


if __name__ == "__main__":
    asked = pickle.load(sys.stdin.buffer)
    files = {name: _draw(name, spec, sys.argv[1]) for name, spec in asked.items()}
    pickle.dump(files, sys.stdout.buffer)
