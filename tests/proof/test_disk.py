"""A disk that is really full, or really read-only: a small tmpfs of the test's own."""

import errno
import os
import subprocess
from contextlib import closing

import pytest

from tests.cli.harness import Terminal
from tests.proof.polling import until
from tests.proof.storm.audit import inspect_store
from wakeon import Caller, StoreUnavailable, WaitSystem, WakeonError
from wakeon.adapters.shell_run.runner import Runner
from wakeon.testing import advance

AGENT = Caller(session_id="s1")


class Disk:
    def __init__(self, folder):
        self.folder = folder
        self.store = folder / "waits.db"

    def fill(self):
        with pytest.raises(OSError) as full, (self.folder / "ballast").open("ab", 0) as ballast:
            while True:
                ballast.write(bytes(4096))
        assert full.value.errno == errno.ENOSPC

    def free(self):
        (self.folder / "ballast").unlink()

    def remount(self, option):
        subprocess.run(["mount", "-o", f"remount,{option}", self.folder], check=True)


@pytest.fixture
def disk(short_tmp):
    mounting = ["mount", "-t", "tmpfs", "-o", "size=4m,mode=700", "tmpfs", short_tmp]
    if os.geteuid() != 0 or subprocess.run(mounting, capture_output=True).returncode:
        pytest.skip("mounting a tmpfs needs root on Linux; try `unshare -rm pytest`")
    yield Disk(short_tmp)
    subprocess.run(["umount", "--lazy", short_tmp], check=True)


@pytest.fixture
def system(disk, host, clock, provider):
    return lambda: WaitSystem(disk.store, host=host, clock=clock, adapters=[provider.adapter])


async def test_nothing_happens_on_a_full_disk_and_everything_happens_once_after(
    disk, system, host, provider
):
    async with system() as waits:
        kept = await waits.register(provider.request("kept"), AGENT)
        await waits.register(provider.request("passing"), AGENT)
        await waits.register(provider.request("never", timeoutSeconds=20), AGENT)
        await advance(waits, 1)
        disk.fill()

        provider.finish("kept")
        provider.finish("passing")
        await advance(waits, 1)
        del provider.states["passing"]
        for call in (
            waits.register(provider.request("late"), AGENT, key="late"),
            waits.cancel(kept.subscription_id),
            waits.signal("go"),
        ):
            with pytest.raises(StoreUnavailable, match="full"):
                await call
        await advance(waits, 90)
        status = await waits.status()
        assert (status.health, status.quarantined_count, host.offers) == ("degraded", 0, [])
        assert len(await waits.list_waits()) == 3

        disk.free()
        assert (await waits.register(provider.request("late"), AGENT, key="late")).created
        await advance(waits, 60)
        assert (await waits.status()).health == "ok"
    outcomes = sorted((wake.provenance.title, wake.outcome) for wake in host.offers)
    assert outcomes == [("kept", "satisfied"), ("never", "expired"), ("passing", "satisfied")]
    assert inspect_store(disk.store, 4) == []


async def test_a_disk_that_fills_during_an_offer_brings_no_second_turn(
    disk, system, host, provider
):
    admit, host.deduplicates = host.admit, False

    async def admit_and_fill(wake):
        disk.fill()
        return await admit(wake)

    host.admit = admit_and_fill
    async with system() as waits:
        provider.finish()
        registered = await waits.register(provider.request(), AGENT)
        await advance(waits, 30)
        disk.free()
        await advance(waits, 30)
        assert (await waits.show(registered.subscription_id)).delivery == "admitted"
    assert len(host.offers) == 1


async def test_every_wait_that_was_accepted_as_the_store_filled_the_disk_wakes(
    disk, system, host, provider
):
    disk.remount("size=1m")
    accepted = []
    async with system() as waits:
        with pytest.raises(StoreUnavailable):
            while True:
                registered = await waits.register(provider.request(), Caller(session_id="s"))
                accepted.append(registered.subscription_id)
        provider.finish()
        await advance(waits, 2)
        await waits.close(drain_seconds=0)
    disk.remount("size=32m")
    async with system() as waits:
        await advance(waits, 2)
    assert accepted
    assert sorted(wake.subscription_id for wake in host.turns) == sorted(accepted)
    assert inspect_store(disk.store, len(accepted)) == []


async def test_an_exit_code_outlasts_a_full_disk(disk, host, tmp_path):
    os.mkfifo(gate := tmp_path / "gate")
    async with WaitSystem(disk.store, host=host) as waits:
        await waits.run(["sh", "-c", f"cat {gate}; exit 7"], AGENT)
        disk.fill()
        gate.write_text("")
        [folder] = Runner(disk.store).folder.iterdir()
        await until(lambda: (folder / "exit.draft").exists())
        disk.free()
        [wake] = await host.wait_for_turns(1)
    assert wake.evidence["exitCode"] == 7


async def test_a_command_is_not_started_on_a_full_disk(disk, system, tmp_path):
    async with system() as waits:
        disk.fill()
        with pytest.raises(WakeonError, match="space"):
            await waits.run(["touch", str(tmp_path / "ran")], AGENT)
    assert not list(Runner(disk.store).folder.iterdir())
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("fault", ["full", "read-only"])
async def test_a_store_that_cannot_be_written_is_refused_and_keeps_its_waits(
    disk, system, host, provider, fault
):
    async with system() as waits:
        await waits.register(provider.request(), AGENT)
    provider.finish()
    before = disk.store.read_bytes()
    disk.fill() if fault == "full" else disk.remount("ro")
    with pytest.raises(StoreUnavailable, match="writable file on a local disk with free space"):
        await system().open()
    assert (disk.store.read_bytes(), host.offers) == (before, [])

    disk.free() if fault == "full" else disk.remount("rw")
    async with system() as waits:
        await advance(waits, 1)
    assert len(host.offers) == 1


def test_the_command_names_a_read_only_or_full_disk(disk):
    with closing(Terminal(disk.folder)) as terminal:
        disk.remount("ro")
        refused = terminal.run("on", "go")
        assert (refused.returncode, "Read-only file system" in refused.stderr) == (4, True)

        disk.remount("rw")
        subscription_id = terminal.detach("on", "go")
        disk.fill()
        for arguments in (["signal", "go"], ["run", "--", "true"]):
            refused = terminal.run(*arguments)
            assert refused.returncode == 4
            assert "full" in refused.stderr or "space" in refused.stderr
        disk.free()
        terminal.run("signal", "go")
        assert terminal.json("attach", subscription_id)["outcome"] == "satisfied"
