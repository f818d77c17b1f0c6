"""Show a running command's output as it is written."""

import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_POLL_SECONDS = 0.05


@contextmanager
def echoing(log_path: Path, *, to_stderr: bool) -> Iterator[None]:
    """Copy the log from its start, and all that is left of it when the block ends."""
    out = (sys.stderr if to_stderr else sys.stdout).buffer
    done = threading.Event()

    def copy() -> None:
        # The wait goes on if the log is gone or the reader has left.
        with suppress(OSError), log_path.open("rb") as log:
            is_last = False
            while not is_last:
                is_last = done.wait(_POLL_SECONDS)
                shutil.copyfileobj(log, out)
                out.flush()

    copier = threading.Thread(target=copy, daemon=True)
    copier.start()
    try:
        yield
    finally:
        done.set()
        copier.join()
