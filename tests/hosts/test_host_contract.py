"""The contract must fail a Host that is wrong."""

import sqlite3
import uuid
from contextlib import asynccontextmanager, closing

import pytest

from wakeon import Admitted, Caller, WaitSystem
from wakeon.testing import HostRig, KilledHostContract


class LateRecorder(HostRig):
    """It starts the Turn at once, but writes down the wake's id only at a clean shutdown."""

    @asynccontextmanager
    async def open(self, store):
        with closing(sqlite3.connect(store.with_name("host.db"), isolation_level=None)) as self.db:
            self.db.executescript(
                "CREATE TABLE IF NOT EXISTS turns (session); CREATE TABLE IF NOT EXISTS seen (id)"
            )
            self.seen = set(self.db.execute("SELECT id FROM seen"))
            async with WaitSystem(store, host=self) as self.waits:
                yield self, self.waits
            self.db.executemany("INSERT INTO seen VALUES (?)", self.seen)

    async def admit(self, wake):
        if (wake.id,) not in self.seen:
            self.seen.add((wake.id,))
            self.db.execute("INSERT INTO turns VALUES (?)", [wake.session_id])
        return Admitted()

    async def begin_waiting(self, request):
        caller = Caller(session_id=str(uuid.uuid4()))
        await self.waits.register(request, caller)
        return caller.session_id

    async def follow_ups(self, session_id):
        return len(
            self.db.execute("SELECT 1 FROM turns WHERE session = ?", [session_id]).fetchall()
        )


async def test_only_a_real_kill_exposes_a_host_that_records_too_late(tmp_path):
    contract, killed = KilledHostContract(), tmp_path / "killed"
    await contract.test_a_lost_acknowledgement_starts_no_second_turn(LateRecorder(), tmp_path)
    killed.mkdir()
    with pytest.raises(AssertionError, match="2 follow-ups"):
        await contract.test_a_kill_between_admission_and_acknowledgement_leaves_one_turn(
            LateRecorder(), killed
        )
