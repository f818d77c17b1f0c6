"""Show a running command's output as it is written."""

import os
import select
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_POLL_SECONDS = 0.05
_LEAVING_SECONDS = 1
_CHUNK_BYTES = 1 << 16


@contextmanager
def echoing(log_path: Path, *, to_stderr: bool) -> Iterator[None]:
    """Copy the log from its start, and all that is left of it when the block ends."""
    # Past Python's buffer, which would hold a stuck or failed write against the exit code.
    out = (sys.stderr if to_stderr else sys.stdout).fileno()
    done = threading.Event()

    def copy() -> None:
        # The wait goes on if the log is gone or the reader has left.
        with suppress(OSError), log_path.open("rb") as log:
            is_last, copied = False, 0
            while not is_last:
                is_last = done.wait(_POLL_SECONDS)
                # Only this far: a process that outlives the command may write for ever.
                end = os.fstat(log.fileno()).st_size
                while copied < end and (data := os.pread(log.fileno(), _CHUNK_BYTES, copied)):
                    select.select([], [out], [])
                    copied += os.write(out, data)
            # The result goes to standard error, and should start a line there.
            is_mid_line = copied and os.pread(log.fileno(), 1, copied - 1) != b"\n"
            if is_mid_line and not to_stderr and os.path.sameopenfile(out, sys.stderr.fileno()):
                os.write(out, b"\n")

    copier = threading.Thread(target=copy, daemon=True)
    copier.start()
    patience: float | None = _LEAVING_SECONDS
    try:
        yield
        patience = None
    finally:
        done.set()
        copier.join(patience)
