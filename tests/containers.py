"""Driving `docker compose` from tests."""

import os
import re
import subprocess
import uuid
from pathlib import Path

from support import wait_until


class Compose:
    def __init__(self, folder, **variables):
        self.folder, self.process = Path(folder).absolute(), None
        self.log = self.folder / "compose.log"
        name = f"fedbatch-test-{uuid.uuid4().hex[:8]}"
        self.environment = os.environ | {"COMPOSE_PROJECT_NAME": name} | variables

    def __call__(self, *arguments):
        return subprocess.run(
            ["docker", "compose", *arguments], cwd=self.folder, env=self.environment,
            capture_output=True, text=True, timeout=300,
        )  # fmt: skip

    def up(self, *flags):
        """Starts `docker compose up`. An image named by FEDBATCH_IMAGE is taken as already built."""
        built = ["--no-build", "--pull", "never"] if "FEDBATCH_IMAGE" in os.environ else []
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                ["docker", "compose", "up", *built, *flags], cwd=self.folder, env=self.environment,
                stdin=subprocess.DEVNULL, stdout=log, stderr=subprocess.STDOUT,
            )  # fmt: skip
        return self

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def await_output(self, pattern):
        wait_until(lambda: re.search(pattern, self.output) or self.process.poll() is not None, 600)
        assert re.search(pattern, self.output), self.output

    def finish(self, status=0):
        assert self.process.wait(1200) == status, self.output

    def exit_code(self, service):
        command = ["docker", "inspect", "-f", "{{.State.ExitCode}}", self.container(service)]
        return int(subprocess.check_output(command))

    def container(self, service):
        return self("ps", "--all", "--quiet", service).stdout.strip()

    def python(self, service, code):
        return self("exec", "-T", service, "python", "-c", code)

    def close(self):
        self("down", "--volumes", "--timeout", "1")
        if self.process:
            self.process.kill()
            self.process.wait()
