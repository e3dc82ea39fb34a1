"""Every claim with its control. The command fails unless they all come out as they must."""

import json
from tempfile import TemporaryDirectory

from benchmarks.measure import command_cost, row

with TemporaryDirectory() as folder:
    seconds, _, output = command_cost("claims", "--json", folder=folder)
row(
    "`fedbatch claims`",
    f"{seconds:.0f} s",
    "",
    f"{len(json.loads(output)['claims'])} claims hold",
    "300 s",
)
