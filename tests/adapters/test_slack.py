import asyncio

import pytest
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError

from tests.adapters.fake_slack import ADA, BOB, CHANNEL, ME, PER_MINUTE, TOKEN, FakeSlack, refusal
from tests.adapters.loopback import Answer
from tests.adapters.waiting import AGENT, PERSON, Wait
from wakeon import Caller, RequestRefused
from wakeon.adapters.slack.requests import Conversation
from wakeon.testing import AdapterContract, Scenario, advance

TS, LINK = "1712345678.000200", f"https://acme.slack.com/archives/{CHANNEL}"


def on(thread=None, channel=CHANNEL, **parameters):
    resource = {"channel": channel, "thread": thread}
    return {"source": "slack", "resource": resource, "condition": {"type": "reply", **parameters}}


def texts(wake):
    return [reply["text"] for reply in wake.evidence["replies"]]


@pytest.fixture
async def slack(clock):
    async with FakeSlack(clock.now) as fake:
        yield fake


@pytest.fixture
def thread(slack):
    return slack.post("May I deploy?", user=ME)


@pytest.fixture
async def waits(system, slack):
    async with system(**slack.options) as opened:
        yield opened


class TestContract(AdapterContract):
    @pytest.fixture
    def scenario(self, slack, thread, clock):
        return Scenario(
            on(thread),
            lambda: slack.post(thread=thread),
            break_reads=lambda: setattr(slack, "fault", refusal(f"bad token {TOKEN}")),
            repair_reads=lambda: setattr(slack, "fault", None),
            secrets=[TOKEN],
            settings=slack.options["settings"],
            options={"environ": slack.options["environ"]},
            clock=clock,
        )


async def test_slacks_own_sdk_accepts_the_fake(slack, thread):
    posted = [thread, *(slack.post(thread=thread) for _ in range(4))]

    def use():
        sdk = WebClient(TOKEN, f"{slack.url}/api/")
        sdk.proxy = None
        assert sdk.auth_test()["user_id"] == ME
        assert sdk.users_lookupByEmail(email="ada@example.com")["user"]["id"] == ADA
        pages = sdk.conversations_replies(channel=CHANNEL, ts=thread, limit=2)
        assert [message["ts"] for page in pages for message in page["messages"]] == posted
        with pytest.raises(SlackApiError, match="thread_not_found"):
            sdk.conversations_replies(channel=CHANNEL, ts=TS)
        for _ in range(PER_MINUTE):
            assert len(sdk.conversations_history(channel=CHANNEL)["messages"]) == 1
        with pytest.raises(SlackApiError) as raised:
            sdk.conversations_history(channel=CHANNEL)
        assert raised.value.response.headers["Retry-After"] == "30"

    await asyncio.to_thread(use)


@pytest.mark.parametrize(
    ("resource", "thread"),
    [
        ({"url": f"{LINK}/p1712345678000200"}, TS),
        ({"url": f"{LINK}/p1712345999000100?thread_ts={TS}&cid={CHANNEL}"}, TS),
        ({"url": f" <{LINK}/p1712345999000100?cid={CHANNEL}&amp;thread_ts={TS}|this> "}, TS),
        ({"url": f"https://app.slack.com/client/T0ACME/{CHANNEL}/thread/{CHANNEL}-{TS}"}, TS),
        ({"url": f"https://app.slack.com/client/T0ACME/{CHANNEL}"}, None),
        ({"url": LINK.removeprefix("https://")}, None),
        ({"channel": f"<#{CHANNEL}|deploys>", "thread": "p1712345678000200"}, TS),
    ],
)
def test_a_conversation_is_named_as_people_paste_it(resource, thread):
    assert Conversation(**resource).place == (CHANNEL, thread)


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (on(channel="#deploys"), "id, such as C0123ABCD"),
        (on(channel="C0GONE"), "does not exist"),
        (on(TS), f"no message {TS}"),
        (on(1712345678.0002), "`resource.thread`"),
        (on(users=["ada"]), "not a name"),
        (on(users=["eve@example.com"]), "No one"),
        (on(users=["me@example.com"]), "use a bot token"),
        (on() | {"resource": {"url": f"{LINK}/p123"}}, "Copy link"),
        (on() | {"resource": {}}, "either `url`"),
    ],
)
async def test_refusals_name_the_remedy(waits, request_, cause):
    with pytest.raises(RequestRefused, match=cause):
        await Wait.start(waits, request_)


async def test_only_a_new_message_from_a_person_is_a_reply(waits, slack, thread):
    slack.post("earlier", thread=thread)
    wait = await Wait.start(waits, on(thread))
    slack.post("elsewhere")
    for fields in (
        {"user": ME},
        {"user": "USLACKBOT"},
        {"bot_id": "B01"},
        {"user": None, "subtype": "bot_message"},
        {"subtype": "channel_join"},
    ):
        slack.post(thread=thread, **fields)
    assert await wait.pending() == "no reply yet"
    ts = slack.post("", thread=thread, subtype="file_share", files=[{"name": "plan.pdf"}])
    wake = await wait.wake()
    (reply,) = wake.evidence["replies"]
    assert wake.summary == f"{ADA} replied in Slack thread {thread} of {CHANNEL}"
    assert reply["url"] == f"{LINK}/p{ts.replace('.', '')}?thread_ts={thread}"
    assert reply["files"] == ["plan.pdf"]


async def test_a_channel_counts_broadcasts_and_no_other_thread_replies(waits, slack, thread):
    wait = await Wait.start(waits, on())
    slack.post(thread=thread)
    await wait.pending()
    slack.post("to all", thread=thread, subtype="thread_broadcast")
    assert texts(await wait.wake()) == ["to all"]


@pytest.mark.parametrize("users", [[ADA], f"<@{ADA}>", ["ada@example.com", "U0EVE"]])
async def test_chosen_people(waits, slack, users):
    wait = await Wait.start(waits, on(users=users))
    slack.post(user=BOB)
    await wait.pending()
    slack.post("yes")
    assert texts(await wait.wake()) == ["yes"]


async def test_a_reply_stands_for_its_thread(waits, slack, thread):
    wait = await Wait.start(waits, on(slack.post(thread=thread)))
    await wait.pending()
    slack.post("yes", thread=thread)
    assert texts(await wait.wake()) == ["yes"]


async def test_after_catches_a_reply_that_beat_the_registration(waits, slack, thread):
    slack.post("quick", thread=thread)
    assert texts(await (await Wait.start(waits, on(thread, after=thread))).wake(0)) == ["quick"]


async def test_each_wait_has_its_own_baseline_and_they_share_reads(waits, slack, thread):
    first = await Wait.start(waits, on(thread))
    slack.post("between", thread=thread)
    later = [await Wait.start(waits, on(thread)) for _ in range(5)]
    await first.wake(5)
    assert len(slack.calls["conversations.replies"]) == 6 + 1
    await later[0].pending()


async def test_one_read_of_a_channel_tells_which_of_many_threads_to_read(waits, slack):
    threads = [slack.post() for _ in range(6)]
    await advance(waits, 100)
    answered, deleted, *quiet = [await Wait.start(waits, on(each)) for each in threads]
    slack.calls.clear()
    await quiet[0].pending()
    assert list(slack.calls) == ["conversations.history"]
    slack.post("yes", thread=threads[0])
    del slack.channels[CHANNEL][1]
    assert texts(await answered.wake(20)) == ["yes"]
    await deleted.wake(0, "invalidated")
    assert len(slack.calls["conversations.replies"]) == 2


async def test_a_message_that_shows_up_after_a_later_one_is_not_missed(waits, slack):
    wait = await Wait.start(waits, on())
    slack.post("delayed")
    delayed = slack.channels[CHANNEL].pop()
    slack.post(bot_id="B01")
    await wait.pending()
    slack.channels[CHANNEL].append(delayed)
    assert texts(await wait.wake()) == ["delayed"]


async def test_no_page_counts_until_the_last_has_come(waits, slack):
    wait = await Wait.start(waits, on())
    slack.page_size = 2
    for text in "abcde":
        slack.post(text)
    slack.fault = lambda params, true: refusal("fatal_error") if "cursor" in params else true
    assert "fatal_error" in await wait.error()
    slack.fault = lambda params, true: Answer(true.body | {"response_metadata": {}})
    assert "no cursor" in await wait.error(30)
    slack.fault = None
    assert texts(await wait.wake(120)) == list("abcde")


@pytest.mark.parametrize(
    "fault",
    [
        Answer(b"<html>"),
        Answer({"ok": True}),
        Answer({"ok": True, "messages": [{"ts": 1900000000.0001, "user": ADA}]}),
        Answer({"ok": False, "error": "thread_not_found"}, 500),
        refusal("channel_not_found"),
    ],
)
async def test_a_bad_answer_is_no_result(waits, slack, thread, fault):
    wait = await Wait.start(waits, on(thread))
    slack.fault = fault
    assert await wait.error()


@pytest.mark.parametrize(
    "fault", [Answer(status=429, headers={"retry-after": 60}), refusal("ratelimited")]
)
async def test_throttling_pauses_the_method(waits, slack, fault):
    wait = await Wait.start(waits, on())
    slack.fault = fault
    assert "fewer requests" in await wait.error(5)
    slack.fault, asked = None, len(slack.requests)
    slack.post()
    await wait.error(59)
    assert len(slack.requests) == asked
    await wait.wake()


async def test_a_lost_scope_and_a_deleted_thread_both_wake(waits, slack, thread):
    deleted, blind = await Wait.start(waits, on(thread)), await Wait.start(waits, on())
    slack.channels[CHANNEL].clear()
    await deleted.wake(outcome="invalidated")
    slack.fault = refusal("missing_scope", needed="channels:history")
    assert "lacks the scope channels:history" in (await blind.wake(1_000, "failed")).summary


@pytest.mark.parametrize("skew", [-3_600, 3_600])
async def test_past_the_quota_slacks_own_clock_is_the_baseline(waits, slack, host, skew):
    slack.skew = skew
    thread = slack.post()
    reply = slack.post("earlier", thread=thread)
    await advance(waits, 2)
    for _ in range(PER_MINUTE):
        last = await waits.register(on(thread), AGENT)
    assert "quota was spent" in last.notes[0]
    await waits.register(on(reply), AGENT)
    slack.post("later", thread=thread)
    await advance(waits, 120)
    assert [texts(wake) for wake in host.turns] == [["later"]] * (PER_MINUTE + 1)
    assert slack.throttled == 0


async def test_a_rush_at_the_turn_of_the_minute_stays_within_the_limit(waits, slack, thread):
    await waits.register(on(thread), AGENT)
    for seconds in (59, 2):
        await advance(waits, seconds)
        for number in range(35):
            await waits.register(on(thread), Caller(session_id=f"rush{number}"))
    assert slack.throttled == 0


async def test_an_agent_is_kept_to_the_listed_channels(system, slack):
    async with system(**slack.options) as waits:
        earlier = await Wait.start(waits, on())
    slack.post()
    options = slack.options
    options["settings"]["connections"]["slack"]["channels"] = ["C0OTHER"]
    async with system(**options) as waits:
        assert "`channels`: C0OTHER" in await Wait(waits, earlier.registered).error(5)
        with pytest.raises(RequestRefused, match="`channels`: C0OTHER"):
            await Wait.start(waits, on())
        await Wait.start(waits, on(), PERSON)


@pytest.mark.parametrize("in_thread", [False, True])
async def test_an_answer_that_hides_the_newest_message_makes_no_old_one_a_reply(
    waits, slack, thread, in_thread
):
    def hiding(params, true):
        if params.get("limit") != "1":
            return true
        parent = {"ts": thread, "thread_ts": thread}
        return Answer(true.body | {"messages": [parent] if in_thread else []}, 200, true.headers)

    where = thread if in_thread else None
    slack.post("earlier", thread=where)
    await advance(waits, 2)
    slack.fault = hiding
    wait = await Wait.start(waits, on(where))
    await wait.pending()
    slack.post("later", thread=where)
    assert texts(await wait.wake()) == ["later"]
