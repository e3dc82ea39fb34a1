"""A script that ends a sandbox's processes and removes its folder once standard input closes.

The launcher holds the other end of that pipe, so this happens even if the launcher is killed.
Flower's and Ray's processes leave their groups and ignore SIGTERM, so they are found by a variable
that only the sandbox's descendants inherit, and killed.
"""

import shutil
import sys
import time
from contextlib import suppress

import psutil


def marked(variable: str, value: str) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(variable) == value:
                found += [process, *process.children(recursive=True)]
    return found


def main(variable: str, folder: str) -> None:
    sys.stdin.read()
    while processes := marked(variable, folder):
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.1)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
