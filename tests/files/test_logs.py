import os
import shutil
import time

import pytest

from tests.files.support import append
from wakeon import RequestRefused
from wakeon.adapters.file import log as log_module
from wakeon.testing import advance


def rename(log, to=".1"):
    log.rename(f"{log}{to}")
    log.touch()


def rename_and_leave_none(log):
    log.rename(log.with_name("old.txt"))


def copy_and_truncate(log):
    shutil.copy(log, f"{log}-20270102")
    log.write_text("")


async def test_text_is_found_across_two_writes_with_its_line(agent):
    log = agent.write("app.log", "starting\n12:00 Listen")
    await agent.wait("app.log", "contains", text="Listening on")
    append(log, "ing on :80\r\nnext\n")
    assert (await agent.woken()).evidence["line"] == "12:00 Listening on :80"


async def test_text_is_literal(agent):
    agent.write("app.log", "ready\n")
    await agent.wait("app.log", "contains", text="r.*y")
    assert (await agent.stays_pending()).last_seen == "app.log does not contain `r.*y`"
    with pytest.raises(RequestRefused, match="no line break"):
        await agent.wait("app.log", "contains", text="a\nb")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_text_is_found_across_a_chunk_boundary(agent, encoding):
    start = "x".encode(encoding)
    fill = (log_module.CHUNK_BYTES - len(start)) // (len("xx".encode(encoding)) - len(start))
    agent.write("app.log", f"{'x' * (fill - 2)}\ngrün\n".encode(encoding))
    await agent.wait("app.log", "contains", text="grün")
    assert (await agent.woken()).evidence["line"] == "grün"


async def test_only_what_is_new_is_read_even_after_a_restart(system, offline, monkeypatch):
    log = offline.write("app.log", "old line\n" * 100_000)
    async with system() as waits:
        await offline.using(waits).wait("app.log", "contains", text="done")
        await advance(waits, 5)
    lengths, pread = [], os.pread
    monkeypatch.setattr(os, "pread", lambda fd, n, at: lengths.append(n) or pread(fd, n, at))
    append(log, "done\n")
    async with system() as waits:
        await offline.using(waits).woken()
    assert 0 < sum(lengths) < 50_000


@pytest.mark.parametrize("rewritten", ["done\n", "done, and longer than it was before\n"])
async def test_a_truncated_log_is_read_from_its_start(agent, rewritten):
    agent.write("app.log", "the first run\n")
    await agent.wait("app.log", "contains", text="done", fresh=True)
    agent.write("app.log", rewritten)
    await agent.woken()


@pytest.mark.parametrize("rotate", [rename, rename_and_leave_none, copy_and_truncate])
class TestRotation:
    async def test_text_written_just_before_it_is_found(self, system, offline, rotate):
        log = offline.write("app.log", "starting\n")
        async with system() as waits:
            await offline.using(waits).wait("app.log", "contains", text="done", fresh=True)
        append(log, "done\n")
        rotate(log)
        async with system() as waits:
            assert (await offline.using(waits).woken()).evidence["path"] != str(log)

    async def test_old_text_does_not_become_fresh(self, agent, rotate):
        agent.write("app.log.2", "done long ago\n")
        log = agent.write("app.log", "done yesterday\n")
        await agent.wait("app.log", "contains", text="done", fresh=True)
        rotate(log)
        agent.write("app.log.bak", "done elsewhere\n")
        await agent.stays_pending()
        append(log, "done today\n")
        assert (await agent.woken()).evidence["line"] == "done today"


async def test_a_writer_may_carry_on_in_the_rotated_file(agent):
    log = agent.write("app.log", "starting\n")
    await agent.wait("app.log", "contains", text="done")
    with log.open("a") as writer:
        rename_and_leave_none(log)
        await agent.sees("does not exist")
        writer.write("done\n")
    await agent.woken()


async def test_two_rotations_during_downtime_lose_nothing(system, offline):
    log = offline.write("app.log", "starting\n")
    async with system() as waits:
        await offline.using(waits).wait("app.log", "contains", text="done")
    rename(log, ".2")
    append(log, "done\n")
    later = log.stat().st_mtime + 60
    os.utime(log, (later, later))
    rename(log, ".1")
    async with system() as waits:
        await offline.using(waits).woken()


async def test_a_rotated_file_cannot_lead_out_of_the_workspace(agent, tmp_path):
    log = agent.write("app.log", "starting\n")
    await agent.wait("app.log", "contains", text="done")
    (tmp_path / "secret").write_text("starting\ndone\n")
    (agent.folder / "app.log.1").symlink_to(tmp_path / "secret")
    log.write_text("")
    assert (await agent.stays_pending()).error is None


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    "shown", ["Cafe\u0301 ready", "Café\xa0ready", "\x1b[32mCafé\x1b[0m \x1b[1;4mready\x1b[0m"]
)
async def test_text_is_found_as_a_terminal_shows_it(agent, shown, encoding):
    log = agent.write("app.log", f"{shown}\n{shown[:-6]}".encode(encoding))
    await agent.wait("app.log", "contains", text="Café ready", fresh=True)
    await agent.stays_pending()
    with log.open("ab") as file:
        file.write(shown[-6:].encode(encoding.replace("16", "16-le")))
    assert (await agent.woken()).evidence["offset"] > len(shown)


async def test_the_last_words_of_the_previous_server_do_not_revive_its_old_text(agent):
    old = agent.write("app.log.1", "Listening\n")
    await agent.wait("app.log", "contains", text="Listening", fresh=True)
    append(old, "Shutting down\n")
    os.utime(old, (time.time() + 5,) * 2)
    await agent.stays_pending()
    agent.write("app.log", "Listening\n")
    assert (await agent.woken()).evidence["path"].endswith("app.log")
