"""The one connection to the store, and group commit."""

import sqlite3
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

import aiosqlite

from wakeon.messages.errors import StoreInUse, StoreUnavailable
from wakeon.persistence import schema
from wakeon.persistence.lock import OwnerLock

T = TypeVar("T")


class Operation(Protocol):
    """A function of the connection, and its other arguments."""

    @property
    def run(self) -> Callable[..., Any]: ...

    @property
    def args(self) -> tuple[Any, ...]: ...


class _Connection(aiosqlite.Connection):
    """aiosqlite serialises statements. This runs whole transactions on its thread."""

    def __init__(self, connect: Callable[[], sqlite3.Connection]) -> None:
        super().__init__(connect, iter_chunk_size=64)
        # A Host that never closes wakeon must still be able to exit.
        self._thread.daemon = True

    async def run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        result: T = await self._execute(work, self._conn)  # type: ignore[no-untyped-call]
        return result


class Database:
    def __init__(self, path: Path, lock: OwnerLock, connection: _Connection, epoch: int) -> None:
        self.path = path
        self._lock = lock
        self._connection = connection
        self._epoch = epoch

    @classmethod
    async def open(cls, path: Path) -> Self:
        path = path.expanduser().resolve()
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = OwnerLock(path)
            # Connecting reads and writes nothing, so it may come before the file is inspected.
            connection = _Connection(partial(sqlite3.connect, path, isolation_level=None))
            try:
                if not path.exists():
                    path.touch(mode=0o600)
                await connection
                await connection.run(partial(_prepare, path))
                return cls(path, lock, connection, await connection.run(_take_ownership))
            except BaseException:
                await connection.close()
                lock.release()
                raise
        except (OSError, sqlite3.Error) as error:
            raise StoreUnavailable(
                f"Cannot open the store {path}: {error}. It must be a writable file on a local "
                "disk with free space."
            ) from error

    async def close(self) -> None:
        try:
            await self._connection.close()
        finally:
            self._lock.release()

    async def commit(self, operations: Sequence[Operation]) -> tuple[list[Any], bool]:
        """Run the operations under one commit.

        Returns each one's result or exception, and whether any of them wrote.
        """

        def run(db: sqlite3.Connection) -> tuple[list[Any], bool]:
            changes = db.total_changes
            return self._commit(operations, db), db.total_changes > changes

        return await self._connection.run(run)

    def _commit(self, operations: Sequence[Operation], db: sqlite3.Connection) -> list[Any]:
        try:
            db.execute("BEGIN IMMEDIATE")
            if db.execute("SELECT epoch FROM owner").fetchone() != (self._epoch,):
                raise sqlite3.OperationalError("another Host has taken it over")
            results = [each.run(db, *each.args) for each in operations]
            db.execute("COMMIT")
        except Exception as error:
            # A full disk may have rolled back already; unlike ROLLBACK, this then does nothing.
            db.rollback()
            if len(operations) == 1:
                return [self._explain(error)]
            # Halving isolates a failing operation from its neighbours at no cost to the usual case.
            half = len(operations) // 2
            return self._commit(operations[:half], db) + self._commit(operations[half:], db)
        return results

    def _explain(self, error: Exception) -> Exception:
        if isinstance(error, sqlite3.OperationalError) or type(error) is sqlite3.DatabaseError:
            return StoreUnavailable(f"The store {self.path} cannot be written: {error}.")
        return error


def _prepare(path: Path, db: sqlite3.Connection) -> None:
    version = schema.inspect(path)
    db.executescript(
        """PRAGMA journal_mode = WAL;
        PRAGMA synchronous = FULL;
        PRAGMA fullfsync = ON;  -- macOS does not reach the disk without it
        PRAGMA foreign_keys = ON;
        PRAGMA cache_size = -16384;  -- KiB
        PRAGMA wal_autocheckpoint = 4000;  -- a burst rewrites the same pages many times
        PRAGMA journal_size_limit = 16777216;"""
    )
    schema.migrate(db, version)


def _take_ownership(db: sqlite3.Connection) -> int:
    try:
        [(epoch,)] = db.execute("UPDATE owner SET epoch = epoch + 1 RETURNING epoch").fetchall()
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise StoreInUse("Another program is writing to the store. Close it.") from error
        raise
    return int(epoch)
