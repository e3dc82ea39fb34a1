"""The environment in which Flower and Ray contact no one outside, and Ray serves no other user."""

import os
import secrets
import site
import sysconfig
from pathlib import Path

SWITCHES = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "FLWR_INTERNAL_GRPC_CONTROL_API": "0",  # these two would open more ports, to everyone
    "FLWR_INTERNAL_GRPC_FLEET_API": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds Ray to loopback, on Linux too
}
VISIBLE_GPUS = {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}
"""The switch without which Ray hides the GPUs from work that reserves none, as ours does."""


def isolated_environment(home: Path) -> dict[str, str]:
    """Return the variables of a child process that has the scratch folder `home` as its home."""
    # Unless this file exists, Ray asks the cloud metadata addresses which cloud it is on.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    inherited = {key: value for key, value in os.environ.items() if key != "RAY_ADDRESS"}
    still_the_users = {
        "PYTHONUSERBASE": site.getuserbase(),
        "XDG_CACHE_HOME": str(Path.home() / ".cache"),
    }
    bypass = ",".join(
        filter(None, [os.environ.get("no_proxy"), os.environ.get("NO_PROXY"), "127.0.0.1"])
    )
    return {
        **still_the_users,
        **inherited,
        **SWITCHES,
        **VISIBLE_GPUS,
        "HOME": str(home),
        "USERPROFILE": str(home),
        "FLWR_HOME": str(home / "flwr"),
        # Ray's ports run code for anyone without this. Only its own user can read a process's variables.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_enable_metrics_collection": "0",  # its port, with Ray's extras, asks for no token
        "RAY_TMPDIR": str(home),
        "no_proxy": bypass,
        # Flower starts its children by name.
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")]),
        "FLWR_SUPEREXEC_TASK_POLL_INTERVAL": "0.1",
        "PYTHONUNBUFFERED": "1",
        "PYTHONUTF8": "1",
    }
