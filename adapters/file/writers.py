"""Find out whether a process still has a file open for writing.

Only Linux shows this, and only for processes on this machine that the user may inspect.
"""

import os
import stat
from collections.abc import Container, Iterator
from itertools import chain


class Writers:
    def __init__(self) -> None:
        self._last_found: list[str] = []

    def any_of(self, real_paths: Container[str]) -> str | None:
        """One of these paths that is open for writing. A lasting writer is found again at once."""
        for link in chain(self._last_found, _descriptors()):
            try:
                path = os.readlink(link)  # noqa: PTH115
                # The link's own permissions show how the file was opened.
                if path in real_paths and os.lstat(link).st_mode & stat.S_IWUSR:
                    self._last_found = [link]
                    return path
            except OSError:
                continue
        return None


def _descriptors() -> Iterator[str]:
    for process in filter(str.isdigit, _names_in("/proc")):
        folder = f"/proc/{process}/fd"
        yield from (f"{folder}/{number}" for number in _names_in(folder))


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208
    except OSError:
        return []
