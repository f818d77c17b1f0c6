import hashlib
import json
import os
import shutil
import subprocess
import sys
from collections import Counter

import pytest

from tests.files.support import POLLING_ONLY, append, sha256, sums
from wakeon import RequestRefused
from wakeon.adapters.file import adapter, manifest
from wakeon.adapters.file.checklist import Checklist
from wakeon.adapters.file.manifest_formats import Listed, Unreadable, read_manifest
from wakeon.testing import advance

FILES = {"a.bin": b"alpha", "deep/b.bin": b"bravo"}
A = sha256(b"alpha")


@pytest.fixture
def hashed(monkeypatch):
    """How often each file was read, by inode."""
    counts, read = Counter(), manifest.Checksum.read

    def counting(self, file):
        counts[os.fstat(file.fileno()).st_ino] += 1
        return read(self, file)

    monkeypatch.setattr(manifest.Checksum, "read", counting)
    return counts


async def test_it_says_what_is_missing_at_each_step(agent):
    await agent.wait("out/SUMS", "manifest")
    await agent.sees("out/SUMS does not exist")
    agent.write("out/SUMS", "# nothing yet\n")
    await agent.sees("out/SUMS lists no files")
    agent.write("out/SUMS", sums(FILES)[:90])
    await agent.sees("not a complete manifest: line 2")
    agent.write("out/SUMS", sums(FILES))
    await agent.sees("0 of 2 files; a.bin is missing; deep/b.bin is missing")
    agent.write("out/deep/b.bin", "bra")
    agent.write("out/a.bin", "alpha")
    await agent.sees("1 of 2 files; deep/b.bin does not match its sha256 checksum")
    append(agent.folder / "out/deep/b.bin", "vo")
    wake = await agent.woken()
    assert wake.summary == "2 files in out/SUMS are ready"
    assert wake.evidence["table"][0] == {"file": "a.bin", "size": 5, "sha256": A}


async def test_an_expired_wake_says_what_is_missing(agent, hashed):
    listed = [{"path": "a", "size": 5, "sha256": A}, {"path": "b", "size": 0}, "c"]
    agent.write("list.json", json.dumps({"files": listed, "producer": "etl"}))
    agent.write("a", "al")
    agent.write("b")
    await agent.wait("list.json", "manifest", timeout=60)
    await advance(agent.waits, 60)
    wake = await agent.woken("expired")
    assert wake.summary == "Deadline passed: 1 of 3 files; a has 2 bytes, not 5; c is missing"
    assert wake.evidence["detail"]["table"][1] == {"file": "c", "state": "is missing"}
    assert not hashed


async def test_an_unchanged_file_is_hashed_once(agent, hashed, host):
    agent.write("a.bin", "alpha")
    agent.write("SUMS", sums(FILES))
    await agent.wait("SUMS", "manifest")
    await agent.stays_pending(600)
    agent.write("SUMS", sums(FILES | {"c": b""}))
    await agent.sees("1 of 3 files")
    await agent.waits.pause(agent.latest)
    await agent.waits.resume(agent.latest)
    agent.write("c")
    agent.write("b.tmp", "bravo")
    (agent.folder / "deep").mkdir()
    (agent.folder / "b.tmp").rename(agent.folder / "deep/b.bin")
    await agent.woken()
    assert list(hashed.values()) == [1, 1, 1]


async def test_filling_in_a_manifest_costs_linear_work(agent, monkeypatch):
    visits, visit = [], Checklist._visit
    monkeypatch.setattr(Checklist, "_visit", lambda *given: visits.append(visit(*given)))
    files = {f"{number}/part": b"x" for number in range(200)}
    agent.write("SUMS", sums(files))
    await agent.wait("SUMS", "manifest")
    for number, name in enumerate(files, 1):
        agent.write(name, "x")
        if number % 25 == 0 and number < len(files):
            await agent.sees(f"{number} of 200")
    await agent.woken()
    assert len(visits) <= 6 * len(files)


async def test_a_file_spoilt_unnoticed_is_caught_before_success(system, offline):
    spoilt = offline.write("a.bin", "alpha")
    others = {str(number): b"" for number in range(30)}
    for name in others:
        offline.write(name)
    offline.write("SUMS", sums(FILES | others))
    (offline.folder / "elsewhere").mkdir()
    (offline.folder / "elsewhere/link").hardlink_to(spoilt)
    async with system() as waits:
        await offline.using(waits).wait("SUMS", "manifest")
        before = spoilt.stat()
        # A write through another link sends no event to this folder.
        offline.write("elsewhere/link", "ALPHA")
        os.utime(spoilt, ns=(before.st_atime_ns, before.st_mtime_ns))
        offline.write("deep/b.bin", "bravo")
        await offline.sees("31 of 32 files; a.bin does not match")


async def test_polls_alone_fill_in_a_manifest(system, offline):
    offline.write("SUMS", sums(FILES))
    async with system(settings=POLLING_ONLY) as waits:
        await offline.using(waits).wait("SUMS", "manifest")
        for name, data in FILES.items():
            offline.write(name, data)
        await advance(waits, 5)
        await offline.woken()


async def test_a_file_that_changes_while_it_is_hashed_does_not_pass(agent, monkeypatch):
    path, read = agent.write("a.bin", "alpha"), manifest.Checksum.read

    def read_then_spoil(self, file):
        digest = yield from read(self, file)
        if digest == A:
            path.write_text("ALPHA")
        return digest

    monkeypatch.setattr(manifest.Checksum, "read", read_then_spoil)
    agent.write("SUMS", f"{A}  a.bin\n")
    await agent.wait("SUMS", "manifest")
    await agent.sees("does not match")


async def test_a_long_hash_is_spread_over_reads_and_outlasts_the_deadline(
    system, offline, clock, hashed, monkeypatch
):
    monkeypatch.setattr(adapter, "_SLICE_SECONDS", 0)
    data = bytes(3 * manifest.CHUNK_BYTES)
    offline.write("SUMS", sums({"big": data}))
    async with system() as waits:
        await offline.using(waits).wait("SUMS", "manifest", timeout=60)
    offline.write("big", data)
    clock.jump(100)
    async with system() as waits:
        assert (await offline.using(waits).woken()).late
    assert list(hashed.values()) == [1]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows open files")
async def test_a_manifest_that_is_still_being_listed_is_not_ready(agent):
    agent.write("a.bin", "alpha")
    with (agent.folder / "SUMS").open("w", buffering=1) as listing:
        listing.write(f"{A}  a.bin\n")
        await agent.wait("SUMS", "manifest")
        await agent.sees("SUMS is still open for writing")
    await agent.woken()


async def test_min_files_covers_a_manifest_that_is_appended_to(agent):
    for name, data in FILES.items():
        agent.write(name, data)
    first, second = sums(FILES).splitlines(keepends=True)
    listing = agent.write("SUMS", first)
    await agent.wait("SUMS", "manifest", minFiles=2)
    await agent.sees("SUMS lists 1 file, and needs 2")
    append(listing, second)
    await agent.woken()


@pytest.mark.skipif(not shutil.which("sha256sum"), reason="needs coreutils")
@pytest.mark.parametrize(
    "script",
    [
        "cd out && sha256sum * > SUMS",
        "cd out && sha256sum --tag * > SUMS",
        "cd out && md5sum --binary * > SUMS",
        "cd out && find . -type f -exec sha512sum {} + > SUMS",
        "sha256sum out/* > out/SUMS",
    ],
)
async def test_it_reads_what_the_real_tools_write(agent, script):
    for name in ("plain", "two words (1).txt", "back\\slash", "line\nbreak"):
        agent.write(f"out/{name}", name)
    subprocess.run(["sh", "-c", script], cwd=agent.folder, check=True)
    await agent.wait("out/SUMS", "manifest")
    assert (await agent.woken()).evidence["files"] == 4


async def test_names_may_repeat_the_name_of_the_manifests_folder(agent):
    agent.write("pkg/SUMS", f"{A}  pkg/a\n")
    await agent.wait("pkg/SUMS", "manifest")
    await agent.sees("pkg/a is missing")
    agent.write("pkg/pkg/a", "alpha")
    await agent.woken()


async def test_a_manifest_cannot_name_what_the_agent_may_not_see(agent, tmp_path):
    (tmp_path / "secret").write_text("alpha")
    for name in ("../secret", tmp_path / "secret"):
        agent.write("SUMS", f"{A}  {name}\n")
        with pytest.raises(RequestRefused, match="outside the workspace"):
            await agent.wait("SUMS", "manifest")

    os.mkfifo(agent.folder / "pipe")
    (agent.folder / "link").symlink_to(tmp_path / "secret")
    await agent.wait("LATE", "manifest")
    for name, cause in {"../secret": "secret leads", "pipe": "FIFO", "link": "link leads"}.items():
        agent.write("LATE", f"{A}  {name}\n")
        await agent.sees(cause)


async def test_a_held_wake_is_stale_only_if_a_file_changed(agent, host, hashed):
    host.busy.add("s1")
    for folder in ("kept", "spoilt"):
        agent.write(f"{folder}/a.bin", "alpha")
        agent.write(f"{folder}/SUMS", f"{A}  a.bin\n")
        await agent.wait(f"{folder}/SUMS", "manifest")
    agent.write("spoilt/a.bin", "other")
    host.busy.clear()
    await advance(agent.waits, 600)
    assert [wake.stale for wake in sorted(host.turns, key=lambda w: w.summary)] == [False, True]
    assert hashed[(agent.folder / "kept/a.bin").stat().st_ino] == 1


@pytest.mark.parametrize(
    "data",
    [
        f"{A}  a b".encode(),
        f"\n# release\n{A.upper()} *a b \r\n\r\n".encode("utf-8-sig"),
        f"{A}\ta b\r\n".encode("utf-16"),
        f"SHA256 (a b) = {A}\n".encode(),
        f"SHA2-256(a b)= {A}\n".encode(),
        json.dumps([{"path": "a b", "sha256": A.upper()}]).encode("utf-16"),
        json.dumps({"files": [{"path": "a b", "sha256": A}]}).encode("utf-8-sig"),
    ],
)
def test_every_spelling_is_the_same_list(data):
    assert read_manifest(data) == [Listed("a b", None, "sha256", A)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{A[:-1]}  a", "line 1"),
        (f"SHA256 (a) = {hashlib.md5(b'').hexdigest()}", "line 1"),
        ('{"files": [{"path": "a"', "breaks off"),
        ('[{"path": "a", "checksum": "00"}]', "`files.0.checksum` is not a known field"),
        ('[{"path": "a", "sha256": ""}]', "sha256"),
        ('{"parts": []}', "`files` is required"),
        ('["a\\u0000"]', "NUL"),
        ("[" * 100_000, "too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_not_a_manifest_names_its_flaw(text, cause):
    with pytest.raises(Unreadable, match=cause):
        read_manifest(text.encode())


async def test_a_utf16_manifest_that_breaks_off_inside_a_character_is_pending(agent):
    agent.write("SUMS", "a".encode("utf-16")[:3])
    await agent.wait("SUMS", "manifest")
    await agent.sees("is not a complete manifest")
