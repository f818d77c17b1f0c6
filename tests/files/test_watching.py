import asyncio
import errno
import sys
import threading

import pytest

from tests.files.support import POLLING_ONLY, append, on
from wakeon.adapters.file import events, watcher
from wakeon.testing import advance, wait_until_idle

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="inotify")


async def status_of(waits):
    return (await waits.status()).model_dump_json()


async def test_polling_carries_on_without_watches_and_status_says_so(system, offline):
    async with system(settings=POLLING_ONLY) as waits:
        await offline.using(waits).wait("marker")
        assert "polling only" in await status_of(waits)
        offline.write("marker")
        await advance(waits, 5)
        await offline.woken()


@on_linux
async def test_a_poll_takes_up_watching_again_once_the_kernel_has_room(agent, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.ENOSPC, "inotify watch limit reached")

    with monkeypatch.context() as patch:
        patch.setattr(events.InotifyEvents, "watch", refuse)
        await agent.wait("marker")
        assert "inotify watch limit reached" in await status_of(agent.waits)
    await advance(agent.waits, 5)
    assert "polling only" not in await status_of(agent.waits)
    agent.write("marker")
    await agent.woken()


@on_linux
async def test_lost_events_prompt_a_look_at_everything(agent, monkeypatch):
    from watchdog.observers.inotify_c import InotifyConstants, InotifyEvent, InotifyFD

    overflow, handle = (
        InotifyEvent(-1, InotifyConstants.IN_Q_OVERFLOW, 0, b""),
        InotifyFD.handle_event,
    )
    await agent.wait("out/marker")
    monkeypatch.setattr(InotifyFD, "handle_event", lambda self, event: handle(self, overflow))
    agent.write("out/marker")
    await agent.woken()


async def test_the_portable_observer_is_capped_and_polls_the_rest(agent, monkeypatch):
    monkeypatch.setattr(watcher, "open_events", events.ObserverEvents)
    monkeypatch.setattr(events.ObserverEvents, "MAX_FOLDERS", 2)
    await agent.wait("marker")
    assert "watches 2 at most" in await status_of(agent.waits)
    agent.write("marker")
    await advance(agent.waits, 5)
    await agent.woken()


@on_linux
async def test_threads_are_bounded_and_watches_are_given_back(system, offline, host):
    before = set(threading.enumerate())
    async with system(settings={"limits": {"max_consecutive_wakes": 100}}) as waits:
        for number in range(60):
            (offline.folder / str(number)).mkdir()
            await waits.register(on(f"{number}/marker"), offline.caller)
        await wait_until_idle(waits)
        assert len(set(threading.enumerate()) - before) <= 8
        for number in range(60):
            offline.write(f"{number}/marker")
        await host.wait_for_turns(60)
        async with asyncio.timeout(20):
            while '"0 folders watched' not in await status_of(waits):
                await asyncio.sleep(0.002)
    for thread in set(threading.enumerate()) - before:
        thread.join(20)
        assert not thread.is_alive()


async def test_writes_cause_no_commits(agent, host):
    log = agent.write("log")
    await agent.wait("log", "contains", text="done")
    host.changes.clear()
    for number in range(1_000):
        agent.write(f"unrelated-{number % 50}", "x")
        append(log, "working\n")
        await asyncio.sleep(0)
    append(log, "done\n")
    await agent.woken()
    assert "progress" not in [change.kind for change in host.changes]
