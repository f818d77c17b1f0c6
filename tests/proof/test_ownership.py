"""One store has one owner, among real processes and across `fork()`."""

import subprocess
import sys
import textwrap
import time
from contextlib import suppress

import pytest

from tests.proof.storm.audit import inspect_store
from wakeon import Caller, StoreInUse, WaitSystem
from wakeon.testing import FakeClock, advance

REQUEST = {"source": "signal", "resource": {"name": "go"}, "condition": {"type": "received"}}
_PRELUDE = f"""
import asyncio, os, sys
from wakeon import *

class Host:
    def admit(self, wake):
        print("turn", flush=True)
        return Admitted()

store, request, caller = sys.argv[1], {REQUEST}, Caller(session_id="s1")
"""


@pytest.fixture
def clock():
    return FakeClock(time.time())


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store" / "waits.db"


@pytest.fixture
def start(store):
    started = []

    def start(script):
        command = [sys.executable, "-P", "-c", _PRELUDE + textwrap.dedent(script), store]
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        started.append(subprocess.Popen(command, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
        process.stdout.close()
        with suppress(OSError):
            process.stdin.close()


async def test_a_second_owner_is_refused_until_the_first_is_killed_though_its_child_lives(
    start, store, system, host, tmp_path
):
    owner = start("""
        with BlockingWaitSystem(store, host=Host()) as waits:
            waits.register(request, caller)
            os.mkdir(store + ".on")
            waits.run(["sh", "-c", "while [ -e $0 ]; do sleep 0.1; done", store + ".on"], caller)
            if os.fork() == 0:
                print("forked", flush=True)
                sys.stdin.read()
                os._exit(0)
            os.wait()
    """)
    assert owner.stdout.readline() == "forked\n"
    (tmp_path / "alias").symlink_to(store.parent)
    (tmp_path / "link.db").symlink_to(store)
    try:
        for path in (store, tmp_path / "alias" / "waits.db", tmp_path / "link.db"):
            with pytest.raises(StoreInUse, match="Another Host"):
                await WaitSystem(path, host=host).open()

        owner.kill()
        owner.wait()
        async with system() as waits:
            await waits.signal("go")
            await advance(waits, 1)
    finally:
        store.with_name("waits.db.on").rmdir()
    assert [wake.provenance.source for wake in host.offers] == ["signal"]


async def test_a_refused_owner_in_the_same_process_does_the_first_no_harm(waits, system, host):
    await waits.register(REQUEST, Caller(session_id="s1"))
    with pytest.raises(StoreInUse):
        await system().open()
    await waits.signal("go")
    await advance(waits, 1)
    assert len(host.offers) == 1


async def test_an_owner_whose_lock_file_was_deleted_is_fenced_off(start, store, system, host):
    owner = start("""
        with BlockingWaitSystem(store, host=Host()) as waits:
            waits.register(request, caller)
            print("open", flush=True)
            sys.stdin.readline()
            try:
                waits.signal("go")
            except Unavailable as error:
                print(error)
    """)
    assert owner.stdout.readline() == "open\n"
    store.with_name("waits.db.lock").unlink()
    async with system() as waits:
        await waits.signal("go")
        await advance(waits, 1)
        said = owner.communicate("\n", timeout=60)[0]
    assert "another Host has taken it over" in said
    assert ("turn" in said, len(host.offers)) == (False, 1)
    assert inspect_store(store, 1) == []


def test_a_forked_child_is_refused_and_leaves_its_parent_whole(start, store):
    parent = start("""
        with BlockingWaitSystem(store, host=Host()) as waits:
            registered = waits.register(request, caller)
            if os.fork() == 0:
                try:
                    waits.signal("go")
                except Unavailable as error:
                    print(error, flush=True)
                sys.exit(0)
            print(os.wait()[1], os.path.exists(store + "-wal"), flush=True)
            waits.signal("go")
            while waits.waiting("s1"):
                pass
            os._exit(0)
    """)
    refusal, *rest = parent.communicate(timeout=60)[0].splitlines()
    assert "does not survive fork()" in refusal
    assert rest == ["0 True", "turn"]
    assert inspect_store(store, 1) == []


def test_a_child_cannot_open_a_store_that_was_open_when_it_was_forked(start, store):
    """It inherits SQLite's belief that the file is locked, takes no lock, and can lose commits."""
    parent = start("""
        waits = BlockingWaitSystem(store, host=Host())
        waits.open()
        if os.fork():
            os._exit(0)
        sys.stdin.readline()
        try:
            BlockingWaitSystem(store, host=Host()).open()
        except StoreInUse as error:
            print(error)
        with BlockingWaitSystem(store + "2", host=Host()) as other:
            print(other.register(request, caller).status)
    """)
    parent.wait(60)
    said = parent.communicate("\n", timeout=60)[0].splitlines()
    assert "forked" in said[0]
    assert said[1:] == ["active"]
