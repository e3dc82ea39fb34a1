"""Where things lie inside the containers. templates/compose.yml mounts them."""

from pathlib import Path

SERVICE_USER = 10001
FLEET_PORT = 8443
CONTROL_PORT = 8000

KEYS = Path("/keys")
AUTHORITY, CERTIFICATE, SERVER_KEY, NODE_KEY = "ca.crt", "server.pem", "server.key", "node.key"
NODE_KEYS = Path("/node-keys")
"""On the server of a one-host project: a volume for each node, to put its key in."""
INPUTS = Path("/inputs")
"""The scenario's data files, as DIGEST/NAME."""
STATE = Path("/state")
PROJECT, SCENARIO_FOLDER, RESULTS = Path("/project"), Path("/scenario"), Path("/results")

OVER = 410
"""The status that the Fleet routes give once the run is over."""
