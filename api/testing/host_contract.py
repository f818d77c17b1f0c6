"""The tests that every Host must pass."""

import asyncio
import os
import pickle
import signal
import sys
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Any

from wakeon.host import Host
from wakeon.link import Link
from wakeon.messages.wake import Admitted, Refused, Wake
from wakeon.policy import Policy
from wakeon.system import WaitSystem
from wakeon.testing.faults import Faults

_PATIENCE_SECONDS = 30
_RECHECK_SECONDS = 0.01


class HostRig(ABC):
    """Drives the Host under test."""

    @abstractmethod
    def open(self, store: Path) -> AbstractAsyncContextManager[tuple[Host, WaitSystem]]:
        """Start the Host with its system, as a new process would: on stored state alone."""

    @abstractmethod
    async def begin_waiting(self, request: Mapping[str, Any]) -> str:
        """Have a new Session register this request and end its Turn. Returns the Session's id."""

    @abstractmethod
    async def follow_ups(self, session_id: str) -> int:
        """How many Turns wakes have started in the Session, once those admitted have run."""


class HostContract:
    """Subclass it as `TestSomething`, with a pytest fixture `rig`. Its tests are async."""

    async def test_a_wake_starts_one_turn_in_its_own_session(
        self, rig: HostRig, tmp_path: Path
    ) -> None:
        async with rig.open(tmp_path / "waits.db") as (_, waits):
            woken, other = await rig.begin_waiting(_on("a")), await rig.begin_waiting(_on("b"))
            await _deliver(waits, woken, "a")
            assert (await rig.follow_ups(woken), await rig.follow_ups(other)) == (1, 0)

    async def test_a_repeated_offer_starts_no_second_turn_even_after_a_restart(
        self, rig: HostRig, tmp_path: Path
    ) -> None:
        async with rig.open(tmp_path / "waits.db") as (host, waits):
            session_id = await rig.begin_waiting(_on("a"))
            wake = await _deliver(waits, session_id, "a")
            assert await _offer(host, wake) == Admitted()
            await _expect_one_follow_up(rig, session_id)
        async with rig.open(tmp_path / "waits.db") as (host, _):
            assert await _offer(host, wake) == Admitted()
            await _expect_one_follow_up(rig, session_id)

    async def test_overlapping_offers_start_one_turn(self, rig: HostRig, tmp_path: Path) -> None:
        async with rig.open(tmp_path / "waits.db") as (host, waits):
            session_id = await rig.begin_waiting(_on("a"))
            async with _held(waits, session_id, "before:admit") as wake:
                await asyncio.gather(*(_offer(host, wake) for _ in range(4)))
            await _admitted(waits, session_id)
            await _expect_one_follow_up(rig, session_id)

    async def test_a_lost_acknowledgement_starts_no_second_turn(
        self, rig: HostRig, tmp_path: Path
    ) -> None:
        async with rig.open(tmp_path / "waits.db") as (_, waits):
            session_id = await rig.begin_waiting(_on("a"))
            async with _held(waits, session_id, "after:admit"):
                await waits.close(drain_seconds=0)
        async with rig.open(tmp_path / "waits.db") as (_, waits):
            await _admitted(waits, session_id)
            await _expect_one_follow_up(rig, session_id)

    async def test_a_wait_outlives_a_restart(self, rig: HostRig, tmp_path: Path) -> None:
        async with rig.open(tmp_path / "waits.db"):
            session_id = await rig.begin_waiting(_on("a"))
        async with rig.open(tmp_path / "waits.db") as (_, waits):
            await _deliver(waits, session_id, "a")
            await _expect_one_follow_up(rig, session_id)

    async def test_a_wake_for_an_unknown_session_is_refused(
        self, rig: HostRig, tmp_path: Path
    ) -> None:
        async with rig.open(tmp_path / "waits.db") as (host, waits):
            wake = await _deliver(waits, await rig.begin_waiting(_on("a")), "a")
            caller = wake.provenance.caller.model_copy(update={"session_id": "no-such-session"})
            stray = {
                "id": "wake_stray",
                "subscription_id": "stray",
                "turn_id": "00000000-0000-4000-8000-000000000000",
                "session_id": caller.session_id,
                "provenance": wake.provenance.model_copy(update={"caller": caller}),
            }
            assert isinstance(await _offer(host, wake.model_copy(update=stray)), Refused)


class KilledHostContract(HostContract):
    """The whole contract, and the same Host killed with SIGKILL in a process of its own.

    The rig goes to that process by `pickle` before it is opened, so all that it counts must be
    stored outside it.
    """

    async def test_a_kill_between_admission_and_acknowledgement_leaves_one_turn(
        self, rig: HostRig, tmp_path: Path
    ) -> None:
        store = tmp_path / "waits.db"
        orders = pickle.dumps((rig, store))
        async with rig.open(store):
            session_id = await rig.begin_waiting(_on("a"))
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "wakeon.testing.doomed_host"),
            stdin=asyncio.subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        await child.communicate(orders)
        assert child.returncode == -signal.SIGKILL, "the Host ended before it admitted the wake"
        async with rig.open(store) as (_, waits):
            await _admitted(waits, session_id)
            await _expect_one_follow_up(rig, session_id)


def _on(name: str) -> dict[str, Any]:
    return {"source": "signal", "resource": {"name": name}, "condition": {"type": "received"}}


async def _expect_one_follow_up(rig: HostRig, session_id: str) -> None:
    count = await rig.follow_ups(session_id)
    assert count == 1, f"one wake led to {count} follow-ups"


async def _offer(host: Host, wake: Wake) -> object:
    return await Link(host, Policy()).offer([wake])


async def _deliver(waits: WaitSystem, session_id: str, name: str) -> Wake:
    await waits.signal(name)
    return await _admitted(waits, session_id)


async def _admitted(waits: WaitSystem, session_id: str) -> Wake:
    async with asyncio.timeout(_PATIENCE_SECONDS):
        while await waits.waiting(session_id):
            await asyncio.sleep(_RECHECK_SECONDS)
    (view,) = await waits.list_waits(session_id, finished=True)
    assert view.wake is not None and view.delivery == "admitted", view
    return view.wake


@asynccontextmanager
async def _held(waits: WaitSystem, session_id: str, point: str) -> AsyncIterator[Wake]:
    """Bring the Session's wake as far as this point of its delivery, and hold it there."""
    fault = Faults(waits).hang("delivery", point)
    await waits.signal("a")
    await asyncio.wait_for(fault.reached.wait(), _PATIENCE_SECONDS)
    (view,) = await waits.waiting(session_id)
    assert view.wake is not None
    try:
        yield view.wake
    finally:
        fault.release()
