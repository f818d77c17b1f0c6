"""One owner per store."""

import fcntl
import os
from pathlib import Path

from wakeon.messages.errors import StoreInUse

_held: set["OwnerLock"] = set()
# Stores that were open at a fork. SQLite in the child believes that it still has their file
# locks and takes none, so that any other program could then discard its commits.
_inherited: set[Path] = set()


class OwnerLock:
    """A lock on a file beside the store.

    The file is never deleted: two Hosts could then each lock a different file of that name.
    """

    def __init__(self, store: Path) -> None:
        self.path = store.with_name(f"{store.name}.lock")
        if self.path in _inherited:
            raise StoreInUse(
                f"This process was forked while {store} was open, so SQLite cannot use it safely "
                "here. Open it only after forking, or start a new process."
            )
        self._descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._descriptor)
            raise StoreInUse(
                f"Another Host has {store} open. Stop it, or give this one a store of its own."
            ) from None
        _held.add(self)

    def release(self) -> None:
        if self in _held:
            _held.remove(self)
            os.close(self._descriptor)


def _release_in_child() -> None:
    # A forked child would otherwise hold the lock after its parent had let go.
    for lock in list(_held):
        _inherited.add(lock.path)
        lock.release()


os.register_at_fork(after_in_child=_release_in_child)
