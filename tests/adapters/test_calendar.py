import logging

import pytest

from tests.adapters.calendars import calendar, event
from tests.adapters.loopback import Answer, Server
from tests.adapters.waiting import AGENT, PERSON, Wait
from wakeon import Caller, RequestRefused
from wakeon.adapters.calendar.adapter import CalendarAdapter
from wakeon.testing import AdapterContract, Scenario

LATER = event(start="20270115T120000Z")
PAST = event(start="20270115T075000Z")
FEED = {"connections": {"calendar": {"url_env": "TEAM_FEED"}}}


def on(type="started", path=None, **named):
    resource = {"path": path and str(path), **(named or {"title": "Standup"})}
    return {"source": "calendar", "resource": resource, "condition": {"type": type}}


@pytest.fixture
def ics(tmp_path):
    path = tmp_path / "workspace" / "team.ics"
    path.parent.mkdir()
    path.write_bytes(calendar(event()))
    return path


@pytest.fixture
def agent(ics):
    return Caller(session_id="s1", workspace=str(ics.parent))


@pytest.fixture
async def feed():
    async with Server(Answer(calendar(event()))) as server:
        yield server


@pytest.fixture
def environ(feed):
    return {"TEAM_FEED": f"{feed.url}/private-s3cret/basic.ics"}


@pytest.fixture
async def waits(system, environ):
    async with system(settings=FEED, environ=environ) as opened:
        yield opened


class TestFileContract(AdapterContract):
    @pytest.fixture
    def scenario(self, ics, agent, clock):
        ics.write_bytes(calendar(LATER))
        return Scenario(
            on(path="team.ics"),
            lambda: ics.write_bytes(calendar(PAST)),
            agent,
            break_reads=ics.unlink,
            repair_reads=ics.touch,
            clock=clock,
        )


class TestFeedContract(AdapterContract):
    @pytest.fixture
    def scenario(self, feed, environ, clock):
        def serve(answer):
            return lambda: setattr(feed, "answer", answer)

        serve(Answer(calendar(LATER)))()
        return Scenario(
            on(),
            serve(Answer(calendar(PAST))),
            break_reads=serve(Answer(status=500)),
            repair_reads=serve(Answer(calendar(LATER))),
            secrets=["s3cret"],
            settings=FEED | {"polling": {"base_seconds": 3}},
            options={"environ": environ},
            clock=clock,
        )


async def test_it_fires_at_the_instant(waits, ics, agent):
    started = await Wait.start(waits, on("started", ics), agent)
    ended = await Wait.start(waits, on("ended", ics, uid="m1"), agent)
    assert await started.pending(59.9) == "starts at 2027-01-15 08:01+00:00"
    assert (await started.wake(0.2)).summary == "The meeting started at 2027-01-15 08:01+00:00"
    await ended.pending(59.8)
    await ended.wake(0.2)


async def test_a_move_at_the_last_moment_is_followed(waits, feed):
    wait = await Wait.start(waits, on())
    await wait.pending(59.9)
    feed.answer = Answer(calendar(event(start="20270115T080500Z")))
    assert await wait.pending(240) == "moved: it now starts at 2027-01-15 08:05+00:00"
    assert (await wait.wake(0.2)).evidence["movedFrom"] == "2027-01-15 08:01+00:00"


@pytest.mark.parametrize("events", [[event("STATUS:CANCELLED")], []])
async def test_a_cancellation_invalidates(waits, feed, events):
    wait = await Wait.start(waits, on())
    feed.answer = Answer(calendar(*events))
    assert "cancelled" in (await wait.wake(61, "invalidated")).summary


async def test_the_pinned_occurrence_fires_after_days_offline(system, ics, agent, clock):
    ics.write_bytes(calendar(event("RRULE:FREQ=DAILY")))
    async with system() as waits:
        wait = await Wait.start(waits, on(path=ics), agent)
    clock.jump(3 * 86_400)
    async with system() as waits:
        wake = await Wait(waits, wait.registered).wake(1)
    assert (wake.evidence["start"], wake.late) == ("2027-01-15 08:01+00:00", True)


async def test_a_meeting_beyond_the_deadline_is_pointed_out(waits, ics, agent):
    ics.write_bytes(calendar(event(start="20270120T080000Z")))
    wait = await Wait.start(waits, on(path=ics), agent)
    assert "timeout must reach" in wait.registered.notes[0]
    assert (await wait.pending(0)).endswith("after this wait's deadline")


@pytest.mark.parametrize(
    "answer",
    [Answer(), Answer(b"<html>"), Answer(calendar()[:-5]), Answer(status=404), Answer(status=429)],
)
async def test_a_bad_feed_neither_fires_nor_cancels(waits, feed, answer):
    wait = await Wait.start(waits, on())
    good, feed.answer = feed.answer, answer
    assert await wait.error(70)
    feed.answer = good
    await wait.wake(70)


async def test_one_conditional_fetch_serves_every_wait(waits, feed, caplog):
    caplog.set_level(logging.DEBUG)
    body = calendar(*(event(uid=f"m{n}", start="20270115T080130Z") for n in range(5)))
    feed.answer = lambda asked: (
        Answer(status=304) if "if-none-match" in asked.headers else Answer(body, 200, {"etag": "1"})
    )
    for wait in [await Wait.start(waits, on(uid=f"m{n}")) for n in range(5)][::-1]:
        await wait.wake(91)
    assert ["if-none-match" in each.headers for each in feed.requests] == [False, True, True]
    assert "s3cret" not in caplog.text


async def test_a_meeting_that_was_added_a_moment_ago_is_found(waits, feed):
    await Wait.start(waits, on())
    feed.answer = Answer(calendar(event(), event(uid="new", title="Retro")))
    await (await Wait.start(waits, on(title="Retro"))).pending(0)


async def test_another_feed_in_the_variable_is_no_cancellation(waits, feed, environ):
    wait = await Wait.start(waits, on())
    good, feed.answer = feed.answer, Answer(calendar())
    environ["TEAM_FEED"] += "?another"
    assert "address has changed" in await wait.error(70)
    feed.answer = good
    await wait.wake()


async def test_a_registration_reads_its_own_feed_and_not_the_last_one(waits, feed, environ):
    await Wait.start(waits, on())
    feed.answer = Answer(calendar(LATER))
    environ["TEAM_FEED"] += "?another"
    assert await (await Wait.start(waits, on())).pending(0) == "starts at 2027-01-15 12:00+00:00"


async def test_a_feeds_password_stays_with_its_origin(waits, feed, environ):
    environ["TEAM_FEED"] = feed.url.replace("//", "//ada:s3cret@")
    async with Server(feed.answer) as storage:
        feed.answer = Answer(status=302, headers={"location": storage.url})
        await Wait.start(waits, on())
    assert feed.requests[0].headers["authorization"] == "Basic YWRhOnMzY3JldA=="
    assert not {"authorization", "referer"} & set(storage.requests[0].headers)


async def test_only_a_person_uses_a_feed_that_the_host_did_not_configure(system, feed):
    async with system(settings={"connections": {"calendar": {"url": feed.url}}}) as waits:
        earlier = await Wait.start(waits, on())
    async with system(environ={"WAKEON_CALENDAR_URL": feed.url}) as waits:
        await (await Wait.start(waits, on(), PERSON)).wake(61)
        assert "no longer has a feed" in await Wait(waits, earlier.registered).error(0)
        with pytest.raises(RequestRefused, match="no calendar feed"):
            await Wait.start(waits, on(), AGENT)


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (on(path="../outside.ics"), "outside the workspace"),
        (on(path="missing.ics"), "does not exist"),
        (on(path="webcal://127.0.0.1/s3cret"), "WAKEON_CALENDAR_URL"),
        (on(path="team.ics", uid="m1", title="Standup"), "either `uid` or `title`"),
        (on(path="team.ics", uid="m9"), "no meeting with the UID"),
    ],
)
async def test_refusals_name_the_remedy(waits, agent, request_, cause):
    with pytest.raises(RequestRefused, match=cause) as raised:
        await Wait.start(waits, request_, agent)
    assert "s3cret" not in str(raised.value)


async def test_with_no_calendar_at_all_both_kinds_are_suggested(system):
    async with system(environ={}) as waits:
        with pytest.raises(RequestRefused, match=r"`--file`.*WAKEON_CALENDAR_URL"):
            await Wait.start(waits, on(), PERSON)


async def test_a_link_out_of_the_workspace_shows_an_agent_nothing(waits, ics, agent, tmp_path):
    agents = await Wait.start(waits, on(path=ics), agent)
    persons = await Wait.start(waits, on(path=ics), PERSON)
    ics.symlink_to(ics.rename(tmp_path / "outside.ics"))
    await persons.wake(61)
    assert "outside the workspace" in await agents.error(0)


async def test_a_missing_extra_gives_the_install_command(waits, monkeypatch):
    monkeypatch.setattr(CalendarAdapter, "requires", ("not_installed", "calendar"))
    with pytest.raises(RequestRefused, match=r"pip install 'wakeon\[calendar\]'"):
        await Wait.start(waits, on())
