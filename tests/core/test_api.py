import inspect
import queue
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest

import wakeon
import wakeon.testing
from tests.core.common import S1, on
from wakeon import Admitted, BlockingWaitSystem, Caller, Refused, Unavailable, WaitSystem
from wakeon.testing import HostContract, HostRig, RecordingHost

PUBLIC = """
Admission Admitted Allow Ask BadSettings BlockingWaitSystem Busy Caller Cancellation Change Deny
EndTurn Host Limits Policy Polling Provenance Refused Registered Request RequestRefused Settings
StoreInUse StoreRefused StoreUnavailable SystemStatus TaskRecord Tasks ToolDefinition ToolResult
Unavailable UnknownWait WaitSystem WaitView Wake WakeonError render
"""


def test_the_public_surface_changes_only_on_purpose():
    assert wakeon.__all__ == PUBLIC.split()
    assert all(getattr(wakeon, name) for name in wakeon.__all__)


def test_the_command_starts_without_the_heavy_libraries():
    script = """
import sys
from wakeon.cli.main import main
main(["--help"], standalone_mode=False)
heavy = {"pydantic", "rich", "httpx", "asyncio", "structlog"} & set(sys.modules)
assert not heavy, heavy
"""
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)


def test_the_blocking_system_has_every_call():
    calls = inspect.getmembers(WaitSystem, inspect.iscoroutinefunction)
    assert [
        name for name, _ in calls if name[0] != "_" and not hasattr(BlockingWaitSystem, name)
    ] == []


def test_a_host_with_no_loop_is_woken_and_may_call_back_in(tmp_path):
    news = queue.SimpleQueue()

    class PlainHost:
        def admit(self, wake):
            news.put(("admit", waits.show(wake.subscription_id).delivery))
            return Admitted()

        def changed(self, change):
            if change.kind == "registered":
                news.put(("changed", waits.show(change.subscription_id).status))

    with BlockingWaitSystem(tmp_path / "waits.db", host=PlainHost()) as waits:
        registered = waits.register(on(), S1)
        assert news.get(timeout=30) == ("changed", "active")
        waits.signal("go")
        assert news.get(timeout=30) == ("admit", "claimed")
        assert waits.result(registered.subscription_id).status == "satisfied"
    with pytest.raises(Unavailable, match="not open"):
        waits.status()


class Rig(HostRig):
    def __init__(self, host):
        self.host, self.sessions = host, []

    @asynccontextmanager
    async def open(self, store):
        async with WaitSystem(store, host=self) as self.waits:
            yield self, self.waits

    async def admit(self, wake):
        return await self.host.admit(wake) if wake.session_id in self.sessions else Refused()

    async def begin_waiting(self, request):
        self.sessions.append(session_id := f"s{len(self.sessions)}")
        await self.waits.register(request, Caller(session_id=session_id))
        return session_id

    async def follow_ups(self, session_id):
        return sum(wake.session_id == session_id for wake in self.host.turns)


class TestRecordingHost(HostContract):
    @pytest.fixture
    def rig(self):
        return Rig(RecordingHost())


async def test_the_host_contract_fails_a_host_that_does_not_deduplicate(tmp_path):
    check = HostContract().test_a_lost_acknowledgement_starts_no_second_turn
    with pytest.raises(AssertionError):
        await check(Rig(RecordingHost(deduplicates=False)), tmp_path)
