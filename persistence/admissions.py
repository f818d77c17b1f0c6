"""The admissions of a Host whose framework has nowhere to keep them, in a file of their own."""

import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import aiosqlite

from wakeon.messages.errors import StoreUnavailable
from wakeon.messages.wake import Wake

# The wake is kept until its Turn has ended. Its id is kept for good, because an offer can be
# repeated after any length of downtime.
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
CREATE TABLE IF NOT EXISTS admissions (wake_id TEXT PRIMARY KEY, wake TEXT) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS unfinished ON admissions (wake_id) WHERE wake IS NOT NULL;
"""


class Admissions:
    def __init__(self, connection: aiosqlite.Connection) -> None:
        self._connection = connection

    @classmethod
    async def open(cls, path: Path) -> Self:
        """Open it only while holding the store beside it, whose lock guards both."""
        path.touch(mode=0o600)
        connection = await aiosqlite.connect(path, isolation_level=None)
        try:
            await connection.executescript(_SCHEMA)
        except sqlite3.Error as error:
            await connection.close()
            raise StoreUnavailable(f"Cannot open the admissions in {path}: {error}.") from error
        return cls(connection)

    async def close(self) -> None:
        await self._connection.close()

    async def has(self, wake_id: str) -> bool:
        return bool(await self._run("SELECT 1 FROM admissions WHERE wake_id = ?", wake_id))

    async def add(self, wake: Wake) -> None:
        await self._run("INSERT INTO admissions VALUES (?, ?)", wake.id, wake.model_dump_json())

    async def finish(self, wake_id: str) -> None:
        await self._run("UPDATE admissions SET wake = NULL WHERE wake_id = ?", wake_id)

    async def unfinished(self) -> list[Wake]:
        rows = await self._run("SELECT wake FROM admissions WHERE wake IS NOT NULL")
        return [Wake.model_validate_json(wake) for (wake,) in rows]

    async def _run(self, statement: str, *values: str) -> Iterable[sqlite3.Row]:
        return await self._connection.execute_fetchall(statement, values)
