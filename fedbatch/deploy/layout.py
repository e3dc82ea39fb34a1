"""Where things lie inside the containers. templates/compose.yml mounts them.

The paths are pure, since the project may be written on Windows.
"""

from collections.abc import Iterable
from pathlib import Path, PurePosixPath

SERVICE_USER = 10001
FLEET_PORT = 8443
CONTROL_PORT = 8000

KEYS = PurePosixPath("/keys")
AUTHORITY, CERTIFICATE, SERVER_KEY, NODE_KEY = "ca.crt", "server.pem", "server.key", "node.key"
NODE_KEYS = PurePosixPath("/node-keys")
"""A volume for each node's key, on the server of a one-host project."""
INPUTS = PurePosixPath("/inputs")
"""The scenario's files that every node needs."""
SITES = PurePosixPath("/sites")
"""A site's own files, which only its node has."""
PROBLEMS = PurePosixPath("/problems.json")
"""The problems that a site's files are checked against."""
GIVEN = PurePosixPath("/given")
"""A node's mounts from its host. It copies each to the same path without this prefix."""
OWN = PurePosixPath("/own")
"""What a node makes and keeps: the secret of its state, its personal models, and perhaps its key."""
STATE = PurePosixPath("/state")
PROJECT = PurePosixPath("/project")
SCENARIO_FOLDER = PurePosixPath("/scenario")
RESULTS = PurePosixPath("/results")

OVER = 410
"""The status that the Fleet routes give once the run is over."""


def input_places(paths: Iterable[str]) -> dict[str, str]:
    """Return a relative place for each file.

    Files keep their places under a Python file's folder, where its imports and inputs are, and
    neighbours stay neighbours, as an idx file's labels must.
    """
    files, roots = [Path(path) for path in paths], dict[Path, int]()
    code = {file.parent for file in files if file.suffix == ".py"}
    places = {}
    for file in files:
        root = next((folder for folder in reversed(file.parents) if folder in code), file.parent)
        number = roots.setdefault(root, len(roots))
        places[str(file)] = f"{number}/{file.relative_to(root).as_posix()}"
    return places
