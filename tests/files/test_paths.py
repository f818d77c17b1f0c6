import os

import pytest

from wakeon import Caller
from wakeon.adapters.paths import FILE, MISSING, PathRefused, Reach


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work" / "waits.db").write_text("store")
    (tmp_path / "work-secret").write_text("secret")
    return tmp_path / "work"


def reach_of(workspace, role="agent"):
    caller = Caller(session_id="s1", workspace=str(workspace), role=role)
    return Reach(caller, workspace / "waits.db")


def read(reach, text):
    with reach.open(reach.absolute(text)) as file:
        return file.read()


def test_symlinks_that_stay_inside_are_followed(workspace, tmp_path):
    (workspace / "v2").mkdir()
    (workspace / "v2" / "a").write_text("hello")
    (workspace / "latest").symlink_to("v2")
    (tmp_path / "alias").symlink_to(workspace)
    assert read(reach_of(tmp_path / "alias"), "latest/a") == b"hello"


@pytest.mark.parametrize("text", ["../work-secret", "link", "up/work-secret", "up/not-yet"])
def test_an_agent_cannot_leave_its_workspace(workspace, text):
    (workspace / "link").symlink_to("../work-secret")
    (workspace / "up").symlink_to("..")
    with pytest.raises(PathRefused, match="outside the workspace"):
        read(reach_of(workspace), text)


def test_a_person_can(workspace):
    assert read(reach_of(workspace, "person"), "../work-secret") == b"secret"


def test_an_agent_without_a_workspace_reaches_nothing(workspace):
    reach = Reach(Caller(session_id="s1"), workspace / "waits.db")
    with pytest.raises(PathRefused, match="no workspace"):
        reach.stat(str(workspace))


def test_a_symlink_swapped_in_after_the_check_is_not_followed(workspace, monkeypatch):
    (workspace / "out").mkdir()
    reach = reach_of(workspace)
    resolve = reach.resolve

    def resolve_then_swap(path):
        real = resolve(path)
        (workspace / "out").rmdir()
        (workspace / "out").symlink_to("..")
        return real

    monkeypatch.setattr(reach, "resolve", resolve_then_swap)
    with pytest.raises(MISSING):
        read(reach, "out/work-secret")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("pipe", "a FIFO"),
        (".", "a folder"),
        ("loop", "a loop of symlinks"),
        ("waits.db", "own store"),
        ("waits.db-wal", "own store"),
        ("hard-link", "own store"),
        ("a\0b", "NUL"),
    ],
)
def test_only_ordinary_files_are_opened(workspace, text, cause):
    os.mkfifo(workspace / "pipe")
    (workspace / "loop").symlink_to("loop")
    (workspace / "hard-link").hardlink_to(workspace / "waits.db")
    with pytest.raises(PathRefused, match=cause):
        read(reach_of(workspace, "person"), text)


def test_a_device_is_refused(workspace):
    with pytest.raises(PathRefused, match="a device"):
        reach_of(workspace, "person").stat(os.devnull)


@pytest.mark.parametrize("kind", ["manifest", "quiet"])
async def test_a_long_chain_of_symlinks_shows_nothing_outside(agent, tmp_path, kind):
    (tmp_path / "secret").write_text("1234567")
    agent.write("list.json", '[{"path": "0/secret", "size": 7}]')
    if kind == "manifest":
        await agent.wait("list.json", kind)
    else:
        await agent.wait("0/secret", kind, seconds=1)
    (agent.folder / "40").symlink_to(tmp_path)
    for number in reversed(range(40)):
        (agent.folder / str(number)).symlink_to(str(number + 1))
    await agent.sees("a loop of symlinks")


def test_a_folder_that_became_a_symlink_since_it_was_traced_leads_nowhere(workspace):
    (workspace / "out").symlink_to("..")
    reach, traced = reach_of(workspace), f"{workspace}/out"
    with pytest.raises(MISSING):
        reach.stat_at(traced, f"{traced}/work-secret", FILE)
    with pytest.raises(OSError):
        reach.entries(traced)


def test_a_listing_leaves_out_the_store_and_its_logs(workspace):
    (workspace / "waits.db.tasks").mkdir()
    (workspace / "a").touch()
    assert [path for path, _ in reach_of(workspace).entries(str(workspace))] == [f"{workspace}/a"]
