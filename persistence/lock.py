"""One owner per store."""

import fcntl
import os
from pathlib import Path

from wakeon.messages.errors import StoreInUse

_held: set["OwnerLock"] = set()


class OwnerLock:
    """A lock on a file beside the store.

    The file is never deleted: two Hosts could then each lock a different file of that name.
    """

    def __init__(self, store: Path) -> None:
        self.path = store.with_name(f"{store.name}.lock")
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
        lock.release()


os.register_at_fork(after_in_child=_release_in_child)
