import pytest

from tests.files.support import POLLING_ONLY, append
from wakeon import RequestRefused
from wakeon.adapters.file import quiet
from wakeon.testing import advance


@pytest.fixture
async def polled(system, offline):
    """With no events, each look falls at an exact time on the test's clock."""
    async with system(settings=POLLING_ONLY) as waits:
        yield offline.using(waits)


async def test_it_wakes_on_time_and_does_not_claim_completeness(agent):
    agent.write("in/deep/a", "12345")
    await agent.wait("in", "quiet", seconds=1_000)
    await agent.stays_pending(999)
    await advance(agent.waits, 1)
    wake = await agent.woken()
    assert (wake.verdict, wake.evidence["files"], wake.evidence["bytes"]) == ("neutral", 1, 5)
    assert "not that the work is complete" in wake.evidence["note"]


@pytest.mark.parametrize(
    "change",
    [
        lambda file: append(file, "more"),
        lambda file: file.unlink(),
        lambda file: file.with_name("new").mkdir(),
    ],
)
async def test_a_change_anywhere_below_starts_the_interval_again(polled, change):
    file = polled.write("in/deep/a", "12345")
    await polled.wait("in", "quiet", seconds=30)
    await advance(polled.waits, 29)
    change(file)
    await polled.stays_pending(30)
    await advance(polled.waits, 1)
    await polled.woken()


async def test_an_event_deep_in_the_folder_prompts_a_look(agent, monkeypatch):
    agent.write("in/deep/a")
    await agent.wait("in", "quiet", seconds=30)
    monkeypatch.setattr(quiet, "MAX_ENTRIES", 3)
    agent.write("in/deep/b")
    await agent.sees("in holds over 3 files")


async def test_what_is_missing_is_not_quiet(agent):
    await agent.wait("in", "quiet", seconds=1)
    assert (await agent.stays_pending()).last_seen == "in does not exist"
    with pytest.raises(RequestRefused, match="seconds"):
        await agent.wait("in", "quiet", seconds=0)


async def test_the_interval_restarts_after_downtime(system, offline, clock):
    offline.write("a")
    async with system() as waits:
        await offline.using(waits).wait("a", "quiet", seconds=30)
        await advance(waits, 29)
    clock.jump(100)
    async with system() as waits:
        await offline.using(waits).stays_pending(29)
        await advance(waits, 1)
        await offline.woken()


async def test_time_asleep_does_not_count(agent, clock):
    agent.write("a")
    await agent.wait("a", "quiet", seconds=30)
    clock.jump(3_600)
    await agent.stays_pending(25)
    await advance(agent.waits, 30)
    await agent.woken()


async def test_the_stores_own_writes_do_not_count(agent, tmp_path):
    agent.caller = agent.caller.model_copy(update={"workspace": str(tmp_path)})
    await agent.wait(".", "quiet", seconds=30)
    await advance(agent.waits, 30)
    await agent.woken()


async def test_an_expired_wake_says_how_long_it_was_quiet(polled):
    polled.write("a")
    await polled.wait("a", "quiet", timeout=20, seconds=30)
    await advance(polled.waits, 20)
    assert (await polled.woken("expired")).evidence["detail"] == {"quietSeconds": 20}
