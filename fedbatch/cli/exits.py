"""How a command ends."""

import errno
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from fedbatch.base.errors import InputError, RunError, printable


@contextmanager
def exit_cleanly() -> Iterator[None]:
    """Turn each way that a command can end into one message and its exit status."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        encoding = stream.encoding if stream.isatty() else "utf-8"
        stream.reconfigure(encoding=encoding, errors="replace")  # type: ignore[union-attr]
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except (InputError, RunError) as error:
        print("error:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:  # such as a full disk, under the output or the temporary folder
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exiting flushes again
        if error.errno == errno.EPIPE:
            sys.exit(1)
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(printable(f"error: {place}{error.strerror or error}"))
    except MemoryError:
        sys.exit("error: out of memory. Finished work is kept. Try fewer --jobs.")
    except (KeyboardInterrupt, SystemExit) as end:
        if getattr(end, "code", 130) != 130:
            raise
        print("Interrupted. The same command resumes.", file=sys.stderr, flush=True)
        os._exit(130)  # without waiting for threads that are inside a kernel
