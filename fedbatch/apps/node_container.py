"""A node's container. `join` keeps a node running until the run is over, and `check` tests the site."""

import argparse
import math
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from fedbatch.base.errors import printable
from fedbatch.base.files import become, chown_tree, copy_privately
from fedbatch.deploy import layout
from fedbatch.deploy.connectivity import Route
from fedbatch.deploy.credentials import issue_node_key, public_key_name

_OWN = Path(layout.OWN)
_SECONDS_WHILE_AWAY, _SECONDS_WHILE_JOINED = 1, 3
_SECONDS_AFTER_REFUSAL = 5
_SECONDS_FOR_THE_SERVER = 30
"""The wait before silence is reported, since a server that starts with its nodes takes a while."""
_REFUSED = (
    "The server refuses this node's key. After a crash that lasts up to a minute. If it goes on, "
    "another node is using the key, or the server has not been given its public half."
)


def give_up_root() -> None:
    """Copy the host's files for the service user, so that they can stay private there, and become it."""
    for mounted in Path(layout.GIVEN).iterdir():
        copy_privately(mounted, Path("/", mounted.name))
        chown_tree(Path("/", mounted.name), layout.SERVICE_USER)
    group = _OWN.stat().st_gid  # the host's user keeps their way in, through their group
    os.chown(_OWN, 0, group)
    _OWN.chmod(0o770)
    os.chown(_OWN, layout.SERVICE_USER, group)
    os.umask(0o007)
    become(layout.SERVICE_USER, group)


def start_node(options: argparse.Namespace, use_proxy: bool) -> subprocess.Popen[bytes]:
    environment = {
        name: value
        for name, value in os.environ.items()
        if use_proxy or not name.lower().endswith("_proxy")
    }
    key = (_OWN if options.own_key else options.keys) / layout.NODE_KEY
    place = options.address, options.node, options.nodes, "--masks", options.masks
    keys = "--authority", options.keys / layout.AUTHORITY, "--key", key
    folders = "--site-dir", _OWN, "--code-dir", layout.INPUTS
    return subprocess.Popen(
        [
            sys.executable,
            "-m",
            "fedbatch.apps.node",
            *map(str, (*place, *keys, *folders)),
            "--quiet",
        ],
        env={"FLWR_LOG_LEVEL": "WARNING", **environment, "no_proxy": "127.0.0.1"},
        start_new_session=True,
    )


def stop(node: subprocess.Popen[bytes] | None) -> None:
    if node:
        node.terminate()
        with suppress(subprocess.TimeoutExpired):
            node.wait(2)
        with suppress(ProcessLookupError):
            os.killpg(node.pid, signal.SIGKILL)
        node.wait()


def join(options: argparse.Namespace, route: Route) -> None:
    node, said, seen_at = None, set[str](), time.monotonic()

    def say(cause: str, advice: str) -> None:
        if cause not in said:
            said.add(cause)
            print(printable(advice), flush=True)

    try:
        while (found := route.diagnose()).status != layout.OVER:
            away = time.monotonic() - seen_at
            together = options.give_up < math.inf and found.cause in ("silence", "name")
            if found.cause and not (together and away < _SECONDS_FOR_THE_SERVER):
                say(found.cause, f"Cannot join yet. {found.advice}")
            if found.cause and away > options.give_up:
                sys.exit(f"error: {options.address} could not be joined for {options.give_up:g} s")
            if not found.cause:
                seen_at = time.monotonic()
                if node and node.poll() is not None:
                    stop(node)  # what is left of it
                    if node.returncode > 0:
                        say("key", f"Cannot join yet. {_REFUSED}")
                        time.sleep(_SECONDS_AFTER_REFUSAL - _SECONDS_WHILE_JOINED)
                    node = None
                    continue
                if route.proxy and not found.proxy:
                    unused = "answers directly, so the proxy in HTTPS_PROXY is not used."
                    say("proxy", f"{options.address} {unused}")
                node = node or start_node(options, found.proxy)
            time.sleep(_SECONDS_WHILE_AWAY if found.cause else _SECONDS_WHILE_JOINED)
    finally:
        stop(node)
    print("The run is over.")


def check(options: argparse.Namespace, route: Route) -> None:
    from clients.support.errors import DataError
    from fedbatch.deploy.site_files import check_site_files

    faults = []
    try:
        lines = check_site_files(options.problems, options.node, options.nodes)
        print(*map(printable, lines or ["This site needs no file of its own."]), sep="\n")
    except DataError as error:
        faults.append(f"{error.key}: {error}" if error.key else str(error))
    if (found := route.diagnose()).cause:
        faults.append(found.advice)
    else:
        through = " through the proxy" if found.proxy else ""
        print(f"The server answers at {options.address}{through}, and the clocks agree.")
    if faults:
        sys.exit("\n".join(printable(f"error: {fault}") for fault in faults))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address")
    parser.add_argument("node", type=int)
    parser.add_argument("nodes", type=int)
    parser.add_argument("--masks", choices=["required", "optional"], default="optional")
    parser.add_argument("--own-key", action="store_true")
    parser.add_argument("--keys", type=Path, default=Path(layout.KEYS))
    parser.add_argument("--problems", type=Path, default=Path(layout.PROBLEMS))
    # Later than the server gives up on a node, so that its message, which says more, comes first.
    parser.add_argument("--give-up", type=lambda deadline: float(deadline) + 60, default=math.inf)
    parser.add_argument("action", nargs="?", choices=["join", "check"], default="join")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    given = parser.parse_intermixed_args()
    if Path(layout.GIVEN).exists():
        try:
            give_up_root()
        except OSError as error:
            sys.exit(printable(f"error: cannot copy this site's files: {error}"))
    while given.give_up < math.inf and not os.access(given.keys / layout.NODE_KEY, os.R_OK):
        time.sleep(_SECONDS_WHILE_AWAY)  # on one host, the server makes the keys as it starts
    if given.own_key:
        public = public_key_name(given.node)
        issue_node_key(_OWN / layout.NODE_KEY, _OWN / public)
        print(
            f"The server needs own/site-{given.node}/{public}, the public half of this site's key."
        )
    action = check if given.action == "check" else join
    action(given, Route(given.address, given.keys / layout.AUTHORITY))
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a handler would lapse as Python exits
