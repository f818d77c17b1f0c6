"""Which files a caller may observe, and a way to open them that cannot be led elsewhere.

Everything here may block on the disk, so call it in a thread.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from wakeon.messages.errors import RequestRefused
from wakeon.messages.request import Caller

# What a path that is not there yet raises.
MISSING = (FileNotFoundError, NotADirectoryError)

Kinds = tuple[int, ...]
FILE = (stat.S_IFREG,)
FILE_OR_FOLDER = (stat.S_IFREG, stat.S_IFDIR)

_STORE_SUFFIXES = ("", "-wal", "-shm", "-journal", ".lock")
# O_PATH, where there is one, passes through a folder that may be entered but not listed.
_ENTER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_READ = os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW | os.O_NOCTTY
_KINDS = {
    stat.S_IFREG: "a regular file",
    stat.S_IFDIR: "a folder",
    stat.S_IFIFO: "a FIFO",
    stat.S_IFSOCK: "a socket",
    stat.S_IFLNK: "a loop of symlinks",
}


class PathRefused(RequestRefused):
    """The path is outside the workspace, is not a regular file, or belongs to the store.

    From `pin` it refuses the request. In `read`, catch it: a symlink can change at any time.
    """


class Reach:
    """What one caller may observe: an agent its workspace, and a person anything.

    It remembers where the workspace and the store are, so make a new one for each read.
    """

    def __init__(self, caller: Caller, store_path: Path) -> None:
        self._workspace = caller.workspace
        self._is_confined = caller.role == "agent"
        self._store_path = store_path

    def absolute(self, text: str) -> str:
        """The path that a request means, with its symlinks left to be followed at each read."""
        if "\0" in text:
            raise PathRefused("A path cannot hold a NUL character.")
        return str(Path(self._workspace or "", os.path.expanduser(text)).absolute())  # noqa: PTH111

    def resolve(self, path: str) -> str:
        """Where an absolute path leads now. It need not exist."""
        return self._permit(path, os.path.realpath(path))

    def stat(self, path: str, kinds: Kinds = FILE_OR_FOLDER) -> os.stat_result:
        """The state of a path that is one of `kinds`. Raises `OSError` as `os.stat` does."""
        return self.stat_at(path, os.path.realpath(path), kinds)

    def stat_at(self, path: str, real: str, kinds: Kinds) -> os.stat_result:
        """`stat`, for a caller that has traced the path itself. A wrong `real` leads nowhere."""
        with _parent_of(self._permit(path, real)) as (folder, name):
            return self._check(path, os.lstat(name, dir_fd=folder), kinds)

    def entries(self, real: str) -> list[tuple[str, os.stat_result]]:
        """The paths in a folder, the store's files apart. What goes meanwhile is left out."""
        entries = []
        with _parent_of(self._permit(real, real)) as (parent, name):
            folder = os.open(name, _READ | os.O_DIRECTORY, dir_fd=parent)
        try:
            for name in os.listdir(folder):  # noqa: PTH208
                path = f"{real.rstrip('/')}/{name}"
                with suppress(*MISSING):
                    found = os.lstat(name, dir_fd=folder)
                    if not (self._is_store(found) or path == self._logs):
                        entries.append((path, found))
        finally:
            os.close(folder)
        return entries

    def open(self, path: str) -> BinaryIO:
        """Open a regular file for reading. Raises `OSError` as `open` does. Cap what you read."""
        with _parent_of(self.resolve(path)) as (folder, name):
            # Merely opening a FIFO or a device has effects, so look first.
            self._check(path, os.lstat(name, dir_fd=folder), FILE)
            descriptor = os.open(name, _READ, dir_fd=folder)
        opened = os.fstat(descriptor)
        try:
            self._check(path, opened, FILE)
        except PathRefused:
            # Closing any descriptor of the store would drop SQLite's locks on it.
            if not self._is_store(opened):
                os.close(descriptor)
            raise
        return os.fdopen(descriptor, "rb")

    def _permit(self, path: str, real: str) -> str:
        """Return `real`, which is where `path` leads, if the caller may look there."""
        if self._is_confined and not f"{real}/".startswith(self._root):
            raise PathRefused(
                f"{path} leads outside the workspace {self._workspace}. Name a path inside it."
            )
        is_a_log = self._is_confined and f"{real}/".startswith(f"{self._logs}/")
        if real in self._store_files or is_a_log:
            raise _belongs_to_store(path)
        return real

    def _check(self, path: str, found: os.stat_result, kinds: Kinds) -> os.stat_result:
        kind = stat.S_IFMT(found.st_mode)
        if kind not in kinds:
            raise PathRefused(f"{path} is {_KINDS.get(kind, 'a device')}, not {_KINDS[kinds[0]]}.")
        if self._is_store(found):
            raise _belongs_to_store(path)
        return found

    def _is_store(self, found: os.stat_result) -> bool:
        return (found.st_dev, found.st_ino) in self._store_inodes

    @cached_property
    def _root(self) -> str:
        if not self._workspace:
            raise PathRefused(
                "This Session has no workspace, so it cannot wait on files. "
                "The Host gives it one with `Caller(workspace=...)`."
            )
        return os.path.realpath(self._workspace).rstrip("/") + "/"

    @cached_property
    def _store_files(self) -> list[str]:
        store = os.path.realpath(self._store_path)
        return [store + suffix for suffix in _STORE_SUFFIXES]

    @property
    def _logs(self) -> str:
        """Commands' logs are kept beside the store, and most of them are other Sessions'."""
        return f"{self._store_files[0]}.tasks"

    @cached_property
    def _store_inodes(self) -> set[tuple[int, int]]:
        inodes = set()
        for name in self._store_files:
            try:
                found = os.lstat(name)
            except MISSING:
                continue
            inodes.add((found.st_dev, found.st_ino))
        return inodes


def _belongs_to_store(path: str) -> PathRefused:
    return PathRefused(f"{path} belongs to wakeon's own store, which cannot be observed.")


@contextmanager
def _parent_of(real: str) -> Iterator[tuple[int, str]]:
    """Walk down to a path's folder, so that a symlink swapped in since it was checked fails."""
    *folders, name = real.split("/")
    descriptor = os.open("/", _ENTER)
    try:
        for folder in filter(None, folders):
            descriptor, outer = os.open(folder, _ENTER, dir_fd=descriptor), descriptor
            os.close(outer)
        yield descriptor, name or "."
    finally:
        os.close(descriptor)
