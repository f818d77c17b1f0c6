import asyncio
import gzip
import logging
import ssl
import tracemalloc
from email.utils import formatdate

import pytest
import trustme

from tests.adapters.loopback import Answer, Server, closed_port
from wakeon.adapters.client import Client, Payload, etags, paging
from wakeon.adapters.contract import AccessDenied, CouldNotLook, Throttled

NOW = 1_800_000_000
GZIP = {"content-encoding": "gzip"}


class Keyed(Client):
    token = "s3cret"

    async def credentials(self, request):
        return {"x-api-key": self.token}


class Ledger:
    def __init__(self):
        self.spent, self.pauses, self.is_empty = 0, [], False

    async def spend(self, cost=1):
        if self.is_empty:
            raise Throttled("spent")
        self.spent += cost

    async def pause(self, reason, seconds=None):
        self.pauses.append(seconds)
        raise Throttled(reason)


@pytest.fixture
async def server():
    async with Server() as running:
        yield running


@pytest.fixture
async def other():
    async with Server(Answer(b"elsewhere")) as running:
        yield running


@pytest.fixture
async def connect():
    made = []

    def make(url, **options):
        made.append(Keyed(url, lambda: NOW, quota=Ledger(), **options))
        return made[-1]

    yield make
    for each in made:
        await each.close()


@pytest.fixture
def client(connect, server):
    return connect(server.url)


@pytest.fixture(scope="module")
def certificate():
    authority, trusting = trustme.CA(), ssl.create_default_context()
    serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("app.test").configure_cert(serving)
    authority.configure_trust(trusting)
    return serving, trusting


def redirect(location, status=302):
    return Answer(status=status, headers={"location": location})


async def test_a_dripping_answer_meets_the_total_time_limit(server, connect):
    async def drip(asked):
        asked.writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: 9999\r\n\r\n")
        while True:
            asked.writer.write(b".")
            await asked.writer.drain()
            await asyncio.sleep(0.01)

    server.answer = drip
    client = connect(server.url, seconds=0.2)
    with pytest.raises(CouldNotLook, match=r"did not answer in 0\.2 s"):
        await client.get("/")


async def test_redirects_share_the_time_limit(server, connect):
    async def dawdle(asked):
        await asyncio.sleep(0.06)
        return redirect("/again")

    server.answer = dawdle
    with pytest.raises(CouldNotLook, match="did not answer"):
        await connect(server.url, seconds=0.15).get("/")


async def test_a_gzip_bomb_is_never_inflated(server, client):
    await client.get("/")
    server.answer = Answer(gzip.compress(bytes(10_000_000)) * 50, headers=GZIP)
    tracemalloc.start()
    try:
        with pytest.raises(CouldNotLook, match="limit of 100,000 bytes"):
            await client.get("/", max_bytes=100_000)
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("answer", "options", "body"),
    [
        (Answer(b"x" * 10), {"max_bytes": 10}, b"x" * 10),
        (Answer(gzip.compress(b"x" * 100), headers=GZIP), {"max_bytes": 100}, b"x" * 100),
        (Answer(gzip.compress(b"one ") + gzip.compress(b"two"), headers=GZIP), {}, b"one two"),
        (Answer(b"x" * 200_000 + b"end"), {"keep_tail": 4}, b"xend"),
        (Answer(b"endless", headers={"content-length": 10**12}), {"keep_tail": 0}, b""),
    ],
)
async def test_bodies(server, client, answer, options, body):
    server.answer = answer
    assert (await client.get("/", **options)).body == body


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (Answer(b"x" * 101).encode(), "limit"),
        (Answer(b"half", headers={"content-length": 8}).encode(), "broke off"),
        (Answer(gzip.compress(b"whole", mtime=0)[:-4], headers=GZIP).encode(), "truncated"),
        (Answer(b"plain text", headers=GZIP).encode(), "not valid gzip"),
        (b"SSH-2.0-OpenSSH\r\n\r\n", "not HTTP"),
        (b"", "broke off"),
    ],
)
async def test_a_broken_answer_is_no_answer(server, client, sent, cause):
    server.answer = lambda asked: asked.writer.write(sent)
    with pytest.raises(CouldNotLook, match=cause):
        await client.get("/", max_bytes=100)


@pytest.mark.parametrize("body", [b"<html>", b"[" * 100_000, b"\xff", b'{"id": "one"}'[:-1]])
async def test_malformed_json_is_no_answer(server, client, body):
    class Item(Payload, frozen=True):
        id: int

    server.answer = Answer(body)
    reply = await client.get("/")
    with pytest.raises(CouldNotLook, match="JSON"):
        reply.json()
    with pytest.raises(CouldNotLook, match="unexpected form"):
        reply.parse(Item)


async def test_a_redirect_keeps_credentials_and_quota_to_their_origin(server, other, client):
    server.answer = lambda asked: redirect(other.url if asked.url.path == "/b" else "/b")
    assert (await client.get("/a")).body == b"elsewhere"
    assert [each.headers["x-api-key"] for each in server.requests] == ["s3cret"] * 2
    assert set(other.requests[0].headers) == {"host", "user-agent", "accept-encoding"}
    assert client.quota.spent == 2


async def test_a_body_never_follows_a_redirect_to_another_origin(server, other, client):
    server.answer = redirect(other.url, 307)
    with pytest.raises(CouldNotLook, match="not safe"):
        await client.request("POST", "/", json={"query": "private"})
    assert other.connections == 0


@pytest.mark.parametrize(
    "location", ["/", "file:///nowhere", "http://127.0.0.1:99999/", "http://[", "http://xn--/"]
)
async def test_a_bad_redirect_is_no_answer(server, client, location):
    server.answer = redirect(location)
    with pytest.raises(CouldNotLook, match=r"too often|not valid"):
        await client.get("/")


def paged(count, link="</?page={}>"):
    def answer(asked):
        page = int(asked.url.params.get("page", 1))
        more = {"link": f'{link.format(page + 1)}; rel="next"'} if page < count else {}
        return Answer([page], headers=more)

    return answer


async def test_pages_are_followed_to_the_end(server, client):
    server.answer = paged(3)
    assert [reply.json() for reply in await client.pages("/")] == [[1], [2], [3]]


async def test_a_page_on_another_origin_is_not_asked_for(server, other, client):
    server.answer = paged(2, f"<{other.url}/>")
    with pytest.raises(CouldNotLook, match="another origin"):
        await client.pages("/")
    assert other.connections == 0


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (paged(99), "more than 5 pages"),
        (paged(99, "</?page=2>"), "circle"),
        (paged(99, "<http://127.0.0.1:port/>"), "not a URL"),
        (lambda asked: Answer(status=404) if asked.url.query else paged(2)(asked), "HTTP 404"),
    ],
)
async def test_part_of_a_list_is_never_returned(server, client, answer, cause):
    server.answer = answer
    with pytest.raises(CouldNotLook, match=cause):
        await client.pages("/", max_pages=5)


async def test_a_list_is_bounded_in_all(server, client, monkeypatch):
    monkeypatch.setattr(paging, "MAX_LIST_BYTES", 7)
    server.answer = paged(99)
    with pytest.raises(CouldNotLook, match="over 7 bytes"):
        await client.pages("/")


def tagged(asked):
    if asked.headers.get("if-none-match") == '"1"':
        return Answer(status=304)
    return Answer(asked.headers["x-api-key"].encode(), headers={"etag": '"1"'})


async def test_an_etag_holds_for_one_credential(server, client):
    server.answer = tagged
    seen = []
    for client.token in ("ada", "ada", "bob", "ada"):
        reply = await client.get("/", conditional=True)
        seen.append((reply.status, reply.body, reply.unchanged))
    assert seen == [
        (200, b"ada", False),
        (200, b"ada", True),
        (200, b"bob", False),
        (200, b"ada", True),
    ]


async def test_a_tail_never_stands_for_the_whole_body(server, client):
    server.answer = tagged
    await client.get("/", conditional=True, keep_tail=1)
    assert (await client.get("/", conditional=True)).body == b"s3cret"


async def test_an_etag_goes_when_its_body_is_evicted(server, client, monkeypatch):
    monkeypatch.setattr(etags, "MAX_CACHE_BYTES", 5_000)
    server.answer = tagged
    replies = [await client.get(path, conditional=True) for path in ("/a", "/b", "/b", "/a")]
    assert [reply.unchanged for reply in replies] == [False, False, True, False]


@pytest.mark.parametrize("token", ["s3cret\n", "s3cret\r\nx: y", "s3cret…", "s3cret "])
async def test_a_bad_token_is_neither_sent_nor_quoted(server, client, token):
    client.token = token
    with pytest.raises(AccessDenied, match="invalid character") as raised:
        await client.get("/")
    assert "s3cret" not in str(raised.value)
    assert server.connections == 0


async def test_no_url_or_credential_is_logged_or_quoted(server, client, caplog):
    caplog.set_level(logging.DEBUG)
    server.answer = lambda asked: (
        redirect("/s3cret/2") if asked.url.path == "/s3cret" else Answer(b"s3cret", 500)
    )
    with pytest.raises(CouldNotLook) as raised:
        await client.get("/s3cret?key=s3cret")
    assert "s3cret" not in caplog.text + str(raised.value)


@pytest.mark.parametrize(
    ("status", "value", "seconds"),
    [
        (429, "7", 7),
        (503, "7", 7),
        (429, formatdate(NOW + 90, usegmt=True), 90),
        (429, formatdate(NOW + 90), 90),
        (429, formatdate(NOW - 90, usegmt=True), 0),
        (429, "9" * 30, 86_400),
        (429, "soon", None),
        (429, f"Mon, 01 Jan {'9' * 30} 00:00:00 GMT", None),
    ],
)
async def test_retry_after_pauses_the_quota(server, client, status, value, seconds):
    server.answer = Answer(status=status, headers={"retry-after": value})
    with pytest.raises(Throttled):
        await client.get("/")
    assert client.quota.pauses == [seconds]


async def test_another_origin_cannot_pause_the_quota(other, client):
    other.answer = Answer(status=429, headers={"retry-after": "7"})
    with pytest.raises(CouldNotLook) as raised:
        await client.get(other.url)
    assert (raised.value.retry_at, client.quota.pauses) == (NOW + 7, [])


async def test_nothing_is_sent_without_quota(server, client):
    client.quota.is_empty = True
    with pytest.raises(Throttled):
        await client.get("/")
    assert server.connections == 0


@pytest.mark.parametrize(("status", "kind"), [(401, AccessDenied), (502, CouldNotLook)])
async def test_statuses_that_tell_nothing(server, client, status, kind):
    server.answer = Answer(status=status)
    with pytest.raises(CouldNotLook) as raised:
        await client.get("/")
    assert type(raised.value) is kind


async def test_a_closed_port(connect):
    with closed_port() as held, pytest.raises(CouldNotLook, match="no connection"):
        await connect(f"http://127.0.0.1:{held.getsockname()[1]}").get("/")


async def test_connect_to_pins_the_address_and_follows_no_redirect(server, other, connect):
    server.answer = redirect(other.url)
    client = connect(f"http://app.test:{server.port}")
    assert (await client.get("/", connect_to=["127.0.0.1"])).status == 302
    assert server.requests[0].headers["host"] == f"app.test:{server.port}"
    assert other.connections == 0


async def test_certificates_are_checked_against_the_name(certificate, connect):
    serving, trusting = certificate
    async with Server(tls=serving) as server:
        url, pinned = f"https://app.test:{server.port}", {"connect_to": ["127.0.0.1"]}
        client = connect(url, tls=trusting)
        assert (await client.get("/", **pinned)).status == 200
        with pytest.raises(CouldNotLook, match="certificate is not valid"):
            await client.get(url.replace("app", "another"), **pinned)
        with pytest.raises(CouldNotLook, match="certificate is not valid"):
            await connect(url).get("/", **pinned)


async def test_https_is_never_redirected_to_http(certificate, other, connect):
    serving, _ = certificate
    unchecking = ssl.create_default_context()
    unchecking.check_hostname, unchecking.verify_mode = False, ssl.CERT_NONE
    async with Server(redirect(other.url), tls=serving) as server:
        with pytest.raises(CouldNotLook, match="not safe"):
            await connect(server.url, tls=unchecking).get("/")
    assert other.connections == 0


async def test_the_proxy_serves_all_but_loopback(server, other, connect, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", other.url.removeprefix("http://"))
    assert (await connect("http://app.test").get("/a")).body == b"elsewhere"
    assert str(other.requests[0].url) == "http://app.test/a"
    assert (await connect(server.url).get("/")).body == b""

    monkeypatch.setenv("http_proxy", "gopher://user:s3cret@127.0.0.1")
    with pytest.raises(CouldNotLook, match=r"^the proxy in the environment is not an HTTP proxy$"):
        await connect("http://app.test").get("/")
