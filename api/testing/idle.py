"""Wait for a system to come to rest, in place of sleeping."""

import asyncio
import weakref

from wakeon.actors.runtime import STORE, Runtime
from wakeon.actors.store import StoreActor
from wakeon.system import WaitSystem
from wakeon.testing.clock import FakeClock

# More turns of the loop than the longest chain of callbacks between two messages.
_QUIET_TURNS = 8
_SPINS, _RECHECK_SECONDS = 30, 0.001

_hanging: "weakref.WeakSet[asyncio.Task[object]]" = weakref.WeakSet()


async def hang(until: asyncio.Event | None = None) -> None:
    """Block, for good or until the event is set, in a way that counts as idle."""
    task = asyncio.current_task()
    assert task is not None
    _hanging.add(task)
    try:
        await (until or asyncio.Event()).wait()
    finally:
        _hanging.discard(task)


async def wait_until_idle(waits: WaitSystem) -> None:
    """Return when nothing more will happen until time passes or the world changes."""
    tree = waits._opened()
    runtime, quiet, spins = tree.runtime, 0, 0
    while quiet < _QUIET_TURNS:
        seen = runtime.messages_begun
        if _is_working_outside(runtime):
            # The store answers in microseconds, so spin briefly before yielding the processor.
            spins += 1
            await asyncio.sleep(0 if spins < _SPINS else _RECHECK_SECONDS)
            quiet = 0
            continue
        spins = 0
        await asyncio.sleep(0)
        is_quiet = runtime.messages_begun == seen and not tree.providers.has_hints
        quiet = quiet + 1 if is_quiet else 0


def _is_working_outside(runtime: Runtime) -> bool:
    # A call to a provider may itself be waiting for a store or a quota that was made to hang.
    is_blocked = any(
        actor.handler in _hanging and actor.address.startswith((STORE, "quota:"))
        for actor in runtime.handling
    )
    return any(
        task not in _hanging and (not is_blocked or isinstance(owner, StoreActor))
        for owner, task in runtime.outside.items()
    )


async def advance(waits: WaitSystem, seconds: float) -> None:
    """Let time pass on the system's `FakeClock`, running each timer's work at its own instant."""
    clock = waits._opened().runtime.clock
    if not isinstance(clock, FakeClock):
        raise TypeError("advance needs a system that was made with clock=FakeClock()")
    limit = clock.now() + seconds
    await wait_until_idle(waits)
    while clock.tick(limit):
        await wait_until_idle(waits)
