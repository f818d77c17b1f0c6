import os
import shutil
import sys

import pytest

from tests.files.support import on
from wakeon import Caller, RequestRefused
from wakeon.adapters.file import events, watcher
from wakeon.testing import advance, wait_until_idle


@pytest.fixture(params=["native", "portable"])
def both_kinds_of_events(request, monkeypatch):
    if request.param == "portable":
        monkeypatch.setattr(watcher, "open_events", events.ObserverEvents)


@pytest.mark.usefixtures("both_kinds_of_events")
class TestEventsAlone:
    async def test_parents_may_not_exist_yet(self, agent):
        await agent.wait("a/b/c/_SUCCESS")
        await agent.sees("a/b/c/_SUCCESS does not exist")
        path = agent.write("a/b/c/_SUCCESS")
        wake = await agent.woken()
        assert (wake.verdict, wake.evidence["path"]) == ("neutral", str(path))

    @pytest.mark.parametrize("remove", [shutil.rmtree, lambda path: path.rename(f"{path}.old")])
    @pytest.mark.parametrize("removed", ["runs", "runs/out"])
    async def test_a_folder_may_be_replaced(self, agent, work, remove, removed):
        agent.write("runs/out/log", "x")
        await agent.wait("runs/out/log", "contains", text="done")
        remove(work / removed)
        await agent.sees("does not exist")
        agent.write("runs/out/log", "y")
        await agent.sees("does not contain")
        agent.write("runs/out/log", "done")
        await agent.woken()

    async def test_a_folder_may_be_renamed_into_place(self, agent, work):
        agent.write("staging/_SUCCESS")
        (work / "out").mkdir()
        await agent.wait("out/_SUCCESS")
        (work / "staging").rename(work / "out")
        await agent.woken()

    async def test_a_symlinked_folder_may_be_pointed_elsewhere(self, agent, work):
        agent.write("v1/log", "x")
        (work / "v2").mkdir()
        (work / "latest").symlink_to("v1")
        await agent.wait("latest/log", "contains", text="done")
        (work / "next").symlink_to("v2")
        (work / "next").rename(work / "latest")
        await agent.sees("does not exist")
        agent.write("v2/log", "done")
        await agent.woken()

    async def test_a_dangling_symlink_is_pending_until_its_target_comes(self, agent, work):
        (work / "marker").symlink_to("elsewhere/real")
        await agent.wait("marker")
        await agent.sees("does not exist")
        agent.write("elsewhere/real")
        await agent.woken()

    async def test_cancelling_one_wait_leaves_its_neighbour_watched(self, agent):
        first = await agent.wait("a")
        await agent.wait("b")
        await agent.waits.cancel(first)
        await wait_until_idle(agent.waits)
        agent.write("b")
        await agent.woken()


async def test_a_marker_that_is_there_wakes_at_once(agent):
    agent.write("out/_SUCCESS")
    await agent.wait("out")
    await agent.woken()


async def test_a_fresh_marker_is_one_written_after_registration(system, offline):
    marker = offline.write("_SUCCESS")
    async with system() as waits:
        await offline.using(waits).wait("_SUCCESS", fresh=True)
        marker.chmod(0o600)
    async with system() as waits:
        assert "has not changed" in (await offline.using(waits).stays_pending()).last_seen
        marker.touch()
        await offline.woken()


async def test_a_marker_that_went_and_came_back_with_its_old_time_is_fresh(agent, work):
    marker = agent.write("_SUCCESS")
    await agent.wait("_SUCCESS", fresh=True)
    marker.rename(work / "aside")
    await agent.sees("does not exist")
    (work / "aside").rename(marker)
    await agent.woken()


async def test_a_held_wake_is_stale_only_if_the_marker_has_gone(agent, host):
    host.busy.add("s1")
    for name in ("rewritten", "removed"):
        agent.write(name)
        await agent.wait(name)
    agent.write("rewritten", "more")
    (agent.folder / "removed").unlink()
    host.busy.clear()
    await advance(agent.waits, 600)
    assert {wake.provenance.title: wake.stale for wake in host.turns} == {
        "file rewritten": False,
        "file removed": True,
    }


@pytest.mark.parametrize(
    ("kind", "parameters"),
    [
        ("exists", {}),
        ("manifest", {}),
        ("csv", {"columns": ["id"]}),
        ("contains", {"text": "x"}),
        ("quiet", {"seconds": 1}),
    ],
)
class TestEveryCondition:
    async def test_it_refuses_what_may_not_be_observed(self, agent, tmp_path, kind, parameters):
        os.mkfifo(agent.folder / "pipe")
        (agent.folder / "up").symlink_to("..")
        (agent.folder / "store").hardlink_to(tmp_path / "store" / "waits.db")
        for path, cause in {
            "../later": "outside the workspace",
            "up/later": "outside the workspace",
            "pipe": "a FIFO",
            "store": "own store",
            "x" * 300: "too long",
        }.items():
            with pytest.raises(RequestRefused, match=cause):
                await agent.wait(path, kind, **parameters)

    async def test_a_later_symlink_out_of_the_workspace_fails_the_wait(
        self, agent, tmp_path, kind, parameters
    ):
        (tmp_path / "secret").write_text("id,hunter2\nx,1\n")
        await agent.wait("later", kind, **parameters)
        (agent.folder / "later").symlink_to(tmp_path / "secret")
        await agent.sees("outside the workspace")
        await advance(agent.waits, 1_000)
        assert "hunter2" not in (await agent.woken("failed")).model_dump_json()


async def test_what_a_person_may_see_is_not_shared_with_an_agent(agent, tmp_path, host):
    person = Caller(session_id="p", workspace=str(agent.folder), role="person")
    await agent.waits.register(on("later"), person)
    await agent.wait("later")
    (agent.folder / "later").symlink_to(tmp_path)
    await agent.sees("outside the workspace")
    assert [wake.session_id for wake in await host.wait_for_turns()] == ["p"]


@pytest.mark.skipif(sys.platform != "linux", reason="other platforms refuse such a name")
async def test_a_name_that_is_not_text_can_be_listed_and_shown(agent):
    agent.write("SUMS", b"d41d8cd98f00b204e9800998ecf8427e  caf\xe9\n")
    await agent.wait("SUMS", "manifest")
    await agent.sees("caf is missing")
    agent.write(os.fsdecode(b"caf\xe9"))
    assert (await agent.woken()).model_dump_json()
