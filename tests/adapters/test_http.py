import itertools

import pytest

from tests.adapters.loopback import Answer, Server, closed_port
from tests.adapters.waiting import AGENT, PERSON, Wait
from wakeon import RequestRefused
from wakeon.adapters import allowlist, probing
from wakeon.adapters.contract import Allowance
from wakeon.adapters.http import MAX_JSON_BYTES, Endpoint
from wakeon.testing import AdapterContract, Scenario, advance

UP, DOWN = Answer(b"ok"), Answer(status=503)


def on(url, **parameters):
    return {
        "source": "http",
        "resource": {"url": url},
        "condition": {"type": "ready", **parameters},
    }


def allowing(*entries, **more):
    return {"connections": {"http": {"allow": entries, **more}}}


@pytest.fixture
async def server():
    async with Server(DOWN) as running:
        yield running


@pytest.fixture
async def waits(system):
    async with system(settings=allowing("127.0.0.1")) as opened:
        yield opened


class TestContract(AdapterContract):
    @pytest.fixture
    def scenario(self, server):
        environ = {"APP_TOKEN": "s3cret"}
        settings = allowing("localhost", token_env="APP_TOKEN", token_urls=[server.url])
        return Scenario(
            on(server.url),
            lambda: setattr(server, "answer", UP),
            break_reads=lambda: environ.update(APP_TOKEN="s3cret\x01"),
            repair_reads=lambda: environ.update(APP_TOKEN="s3cret"),
            secrets=["s3cret"],
            settings=settings | {"polling": {"base_seconds": 15}},
            options={"environ": environ},
        )


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        (" localhost:3000 ", "http://localhost:3000/"),
        ("localhost/up?next=http://a", "http://localhost/up?next=http://a"),
        ("Example.com/health#top", "https://example.com/health"),
        ("example.com:8080", "http://example.com:8080/"),
        ("HTTP://[::1]:80/a b", "http://[::1]/a%20b"),
    ],
)
def test_a_url_is_named_as_people_type_it(typed, url):
    assert Endpoint(url=typed).url == url


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (on("ftp://127.0.0.1"), "http or https"),
        (on("127.0.0.1:99999"), "http or https"),
        (on("http://ada:s3cret@127.0.0.1"), "no password"),
        (on("127.0.0.1/?access_token=s3cret"), "no password or token"),
        (on("127.0.0.1", equals="1"), "exactly one of"),
        (on("127.0.0.1", field="$.version", equals="1"), "no JSONPath"),
        (on("127.0.0.1", field="version", equals=1.10), "in quotes"),
        (on("127.0.0.1", header="Set-Cookie", equals="x"), "secret"),
    ],
)
async def test_refusals_name_the_remedy(system, request_, cause):
    async with system(settings=allowing()) as waits:
        with pytest.raises(RequestRefused, match=cause) as raised:
            await Wait.start(waits, request_)
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize("blip", [DOWN, None])
async def test_ready_takes_three_good_answers_in_a_row_on_fresh_connections(waits, server, blip):
    script = itertools.cycle([UP, UP, blip])
    server.answer = lambda asked: next(script)
    wait = await Wait.start(waits, on(server.url))
    await wait.pending(8)
    server.answer, before = UP, len(server.requests)
    assert (await wait.wake()).verdict == "success"
    assert (before, len(server.requests), server.connections) == (9, 12, 12)
    assert server.requests[0].headers["cache-control"] == "no-cache"


async def test_hints_do_not_hurry_a_run(waits, server):
    server.answer = UP
    wait = await Wait.start(waits, on(server.url))
    for _ in range(3):
        await waits.look_again("http", f"{server.url}/")
        assert await wait.pending(0) == "ready on 1 of 3 looks in a row"


async def test_a_run_starts_again_after_a_long_break(waits, server, clock):
    server.answer = UP
    wait = await Wait.start(waits, on(server.url))
    assert await wait.pending(1) == "ready on 2 of 3 looks in a row"
    clock.jump(3_600)
    assert await wait.pending(0) == "ready on 1 of 3 looks in a row"


@pytest.mark.parametrize(
    ("answer", "seen"),
    [
        (Answer({"build": {"version": "1.2.10"}}), "build.version is 1.2.10, not 1.2.1"),
        (Answer({"build": {"version": "1.2.1"}}, 500), "HTTP 500"),
        (Answer(b"<html>Log in to see 1.2.1"), "HTTP 200, but the body is not JSON"),
        (Answer({"build": ["1.2.1"]}), "HTTP 200, but no value in the field build.version"),
        (Answer(bytes(2_000_001)), "127.0.0.1 sent more than the limit of 2,000,000 bytes"),
    ],
)
async def test_a_version_is_compared_whole(waits, server, answer, seen):
    server.answer = answer
    wait = await Wait.start(waits, on(server.url, field="build.version", equals="1.2.1"))
    assert await wait.pending(3) == seen
    server.answer = Answer({"build": {"version": "1.2.1"}})
    assert (await wait.wake()).evidence["value"] == "1.2.1"


@pytest.mark.parametrize(
    ("answer", "parameters"),
    [
        (Answer(b'{"v": 1.10}'), {"field": "v", "equals": "1.10"}),
        (Answer(b'\xef\xbb\xbf{"git.sha": 42}'), {"field": "git.sha", "equals": 42}),
        (Answer({"ok": True}), {"field": "ok", "equals": True}),
        (Answer(headers={"X-Version": "7"}), {"header": "x-version", "equals": "7"}),
        (Answer(status=401), {"status": 401}),
        (Answer(b"an endless page", headers={"content-length": 10**12}), {"status": [200, 204]}),
    ],
)
async def test_what_counts_as_ready(waits, server, answer, parameters):
    server.answer = answer
    await (await Wait.start(waits, on(server.url, consecutive=1, **parameters))).wake(0)


async def test_a_redirect_is_not_followed(waits, server):
    async with Server(UP) as login:
        server.answer = Answer(status=302, headers={"location": login.url})
        assert "not followed" in await (await Wait.start(waits, on(server.url), PERSON)).pending(5)
        assert login.connections == 0


async def test_a_server_that_starts_later_is_noticed_within_a_tenth_of_the_wait(waits):
    with closed_port() as held:
        port = held.getsockname()[1]
        wait = await Wait.start(waits, on(f"127.0.0.1:{port}"))
        assert "no connection" in await wait.pending(70)
    async with Server(UP, port=port):
        await wait.wake(7 + 2)


async def test_retry_after_is_honoured_by_new_waits_too(waits, server):
    server.answer = Answer(status=503, headers={"retry-after": 400})
    wait = await Wait.start(waits, on(server.url))
    server.answer = UP
    await wait.pending(100)
    await Wait.start(waits, on(server.url))
    assert await wait.pending(299) == "HTTP 503"
    assert len(server.requests) == 1
    await wait.wake(4)


async def test_new_waits_share_the_next_look_and_trust_no_earlier_one(waits, server):
    server.answer = UP
    await Wait.start(waits, on(server.url))
    await advance(waits, 0.1)
    server.answer = DOWN
    later = [await Wait.start(waits, on(server.url, consecutive=1)) for _ in range(5)]
    assert await later[0].pending(1) == "HTTP 503"
    assert len(server.requests) == 2


async def test_one_hosts_quota_holds_up_no_other_host(waits, server, monkeypatch):
    monkeypatch.setattr(probing, "LOOPBACK", Allowance(6, 3_600, reserve=0))
    crowd = [await Wait.start(waits, on(f"{server.url}/{number}")) for number in range(5)]
    assert "quota" in await crowd[-1].error(0)
    async with Server(UP) as other:
        await (await Wait.start(waits, on(f"localhost:{other.port}"))).wake(20)


async def test_an_agent_needs_the_target_listed_and_a_person_does_not(system, server):
    async with system() as waits:
        with pytest.raises(RequestRefused, match=r"\[connections.http\]"):
            await Wait.start(waits, on(server.url))
    async with system(settings=allowing("localhost:1")) as waits:
        with pytest.raises(RequestRefused, match="`allow` lists: localhost:1"):
            await Wait.start(waits, on(server.url))
        assert server.connections == 0
        assert await (await Wait.start(waits, on(server.url), PERSON)).pending(0) == "HTTP 503"


async def test_a_name_is_checked_at_each_look(system, server, monkeypatch):
    answers = ["127.0.0.1"]

    async def look_up(host):
        return answers

    monkeypatch.setattr(allowlist, "_look_up", look_up)
    async with (
        Server(UP, address="127.0.0.2", port=server.port) as unlisted,
        system(settings=allowing("app.test", "127.0.0.1")) as waits,
    ):
        wait = await Wait.start(waits, on(f"http://app.test:{server.port}"), AGENT)
        assert await wait.pending(0) == "HTTP 503"
        answers[:] = ["127.0.0.2"]
        assert "not public" in (await wait.wake(1_000, "failed")).summary
        assert unlisted.connections == 0


async def test_a_token_goes_only_to_the_urls_that_the_host_named(system, server):
    settings = allowing("localhost", token_env="APP_TOKEN", token_urls=[f"{server.url}/health"])
    async with system(settings=settings, environ={"APP_TOKEN": "s3cret"}) as waits:
        for path in ("/health", "/health?debug=1", "/admin"):
            await Wait.start(waits, on(server.url + path))
    sent = [each.headers.get("authorization") for each in server.requests]
    assert sent == ["Bearer s3cret", None, None]


async def test_a_body_that_is_too_large_for_one_wait_holds_up_no_other(waits, server):
    by_field = await Wait.start(waits, on(server.url, field="version", equals="2"))
    by_status = await Wait.start(waits, on(server.url))
    server.answer = Answer(b" " * (MAX_JSON_BYTES + 1))
    await by_status.wake(5)
    assert "more than the limit" in await by_field.pending(0)
