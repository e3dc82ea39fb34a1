"""Where things lie inside the containers. templates/compose.yml mounts them."""

from collections.abc import Iterable
from pathlib import Path

SERVICE_USER = 10001
FLEET_PORT = 8443
CONTROL_PORT = 8000

KEYS = Path("/keys")
AUTHORITY, CERTIFICATE, SERVER_KEY, NODE_KEY = "ca.crt", "server.pem", "server.key", "node.key"
NODE_KEYS = Path("/node-keys")
"""On the server of a one-host project: a volume for each node, to put its key in."""
INPUTS = Path("/inputs")
"""The scenario's files that every node needs."""
SITES = Path("/sites")
"""A site's own files, which only its node has."""
STATE = Path("/state")
PROJECT, SCENARIO_FOLDER, RESULTS = Path("/project"), Path("/scenario"), Path("/results")

OVER = 410
"""The status that the Fleet routes give once the run is over."""


def input_places(paths: Iterable[str]) -> dict[str, str]:
    """A relative place for each file. Neighbours stay neighbours, as an idx file's labels must."""
    folders: dict[Path, int] = {}
    return {
        path: f"{folders.setdefault(Path(path).parent, len(folders))}/{Path(path).name}"
        for path in paths
    }
