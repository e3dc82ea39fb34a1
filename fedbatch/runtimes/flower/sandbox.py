"""A scratch folder and child processes that do not outlive the run, however it ends."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Self

from fedbatch.base.files import chown_tree
from fedbatch.base.import_guard import LAUNCH_VARIABLE
from fedbatch.runtimes.flower import reaper
from fedbatch.runtimes.flower.isolation import isolated_environment

_OWN_SESSION: dict[str, Any] = {
    "start_new_session": True,
    "creationflags": getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # Windows has no sessions
}


class Sandbox:
    def __init__(self, user: int | None = None) -> None:
        """Root can have the children run as another `user`."""
        self.user = user

    def __enter__(self) -> Self:
        # Ray's sockets live in here, and a socket's path may have about 100 characters.
        short = "/tmp" if len(tempfile.gettempdir()) > 20 and Path("/tmp").is_dir() else None
        self.folder = Path(tempfile.mkdtemp(prefix="fedbatch-", dir=short))
        self.environment = isolated_environment(self.folder) | {
            LAUNCH_VARIABLE: str(self.folder),
            "SPT_NOENV": "1",  # or Ray's workers overwrite that mark when they rename themselves
        }
        self._children: list[subprocess.Popen[str]] = []
        self._reaper = subprocess.Popen(
            [sys.executable, "-P", reaper.__file__, LAUNCH_VARIABLE, str(self.folder)],
            stdin=subprocess.PIPE,
            **_OWN_SESSION,
        )
        return self

    def __exit__(self, *_: object) -> None:
        self._reaper.communicate()
        for child in self._children:
            with child:
                child.kill()

    def start(
        self, *command: str, log: Path | None = None, **variables: str
    ) -> subprocess.Popen[str]:
        """Return a new child, which Ctrl-C does not reach. Its output goes to `log`, or else a pipe."""
        program = shutil.which(command[0], path=self.environment["PATH"]) or command[0]
        output: Any = log.open("a") if log else subprocess.PIPE
        identity: dict[str, Any] = {}
        if self.user is not None:
            identity = {"user": self.user, "group": self.user, "extra_groups": []}
            chown_tree(self.folder, self.user)
        child = subprocess.Popen(
            [program, *command[1:]],
            cwd=self.folder,
            env=self.environment | variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            **_OWN_SESSION,
            **identity,
        )
        if log:
            output.close()
        self._children.append(child)
        return child
