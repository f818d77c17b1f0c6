"""Input that is too large, too deep or too frequent is refused, and others are still served."""

import asyncio
import json
import math
import os
from contextlib import asynccontextmanager
from functools import reduce

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.adapters.scripted_server import AGENT, request
from tests.proof.daemons import daemon_on_this_loop
from tests.proof.polling import until
from tests.proof.socket_host import SocketHost
from wakeon import BadSettings, Caller, RequestRefused
from wakeon.cli.options import seconds_in
from wakeon.hosts.daemon import methods
from wakeon.hosts.daemon.client import MAX_MESSAGE_BYTES, Client, DaemonError
from wakeon.hosts.daemon.config import parse_config
from wakeon.hosts.daemon.peer import MAX_BYTES_AT_ONCE, MAX_CALLS_AT_ONCE
from wakeon.messages.text import MAX_EVIDENCE_CHARACTERS, bounded
from wakeon.testing import RecordingHost

GO = request("signal", {"name": "go"}, "received")


def nested(depth):
    return reduce(lambda inner, _: [inner], range(depth), [])


def circular():
    data = []
    data.append(data)
    return data


EXTREMES = {
    "long": lambda: "x" * 2_000_000,
    "wide": lambda: dict.fromkeys(map(str, range(40_000))),
    "deep": lambda: nested(20_000),
    "circular": circular,
    "digits": lambda: 10**5_000,
    "surrogate": lambda: "\ud800",
    "object": object,
}


@pytest.fixture
async def home(short_tmp):
    # The daemon's task group must begin and end in one task, which a fixture's halves are not.
    opened, done = asyncio.Future(), asyncio.Event()

    async def serve():
        async with daemon_on_this_loop(short_tmp) as made:
            opened.set_result(made)
            await done.wait()

    serving = asyncio.create_task(serve())
    yield await opened
    done.set()
    await serving


@asynccontextmanager
async def connection(home):
    reader, writer = await asyncio.open_unix_connection(home.socket)
    try:
        yield reader, writer
    finally:
        writer.transport.abort()


def line(method, padding=0, **params):
    return json.dumps({"id": 1, "method": method, "params": params}).encode().ljust(padding) + b"\n"


async def expect_service(home):
    host = RecordingHost()
    async with SocketHost(home, "bystander", host) as bystander:
        await bystander.register(request("signal", {"name": "served"}, "received"), AGENT)
        await bystander.signal("served")
        await host.wait_for_turns(1)


@pytest.mark.parametrize("kind", EXTREMES)
async def test_an_extreme_value_anywhere_in_a_call_is_refused_briefly(waits, kind):
    value = EXTREMES[kind]()
    calls = [
        *(waits.register(GO | {name: value}, AGENT) for name in (*GO, "timeoutSeconds", "reason")),
        waits.register(GO | {"resource": {"name": value}}, AGENT),
        waits.register(GO | {"condition": {"type": value}}, AGENT),
        waits.register(GO | {"condition": {"type": "received", "version": value}}, AGENT),
        waits.register(request("group", {"of": [GO]}, value), AGENT),
        waits.signal(value),
        waits.signal("go", value),
    ]
    if isinstance(value, str):
        calls += [waits.signal("go", key=value), waits.register(GO, AGENT, key=value)]
    refusals = await asyncio.gather(*calls, return_exceptions=True)
    assert [type(each) for each in refusals] == [RequestRefused] * len(calls)
    assert max(len(str(each)) for each in refusals) < 1_000
    assert await waits.list_waits() == []


@pytest.mark.parametrize("kind", EXTREMES)
def test_extreme_evidence_is_cut_to_size(kind):
    cut = bounded({"exitCode": 1, "data": EXTREMES[kind]()})
    assert cut["exitCode"] == 1
    assert len(json.dumps(cut, ensure_ascii=False).encode()) < 2 * MAX_EVIDENCE_CHARACTERS


async def test_a_session_that_registers_without_end_is_stopped_and_others_are_not(system):
    async with system(settings={"limits": {"max_waits_per_session": 20}}) as waits:
        flood = (waits.register(GO, AGENT) for _ in range(200))
        answers = await asyncio.gather(*flood, return_exceptions=True)
        assert sum(isinstance(each, RequestRefused) for each in answers) == 180
        assert (await waits.register(GO, Caller(session_id="other"))).created


@given(st.integers(0, 999), st.integers(1, 999), st.sampled_from(["", " ", "  ", "\u00a0"]))
def test_a_duration_is_the_sum_of_its_parts(hours, minutes, gap):
    assert seconds_in(f"{hours}{gap}H{gap}{minutes}{gap}min ") == hours * 3_600 + minutes * 60


@pytest.mark.parametrize("text", ["", "0", "-5s", "1e3", "inf", "1h30", "1,5h", "1s" * 99])
def test_what_is_not_plainly_a_duration_is_refused(text):
    assert seconds_in(text) is None


async def test_the_client_refuses_what_the_socket_cannot_carry(home):
    causes = {
        "UTF-8": os.fsdecode(b"caf\xe9"),
        "nested": nested(20_000),
        "NaN": math.nan,
        "at most": "x" * MAX_MESSAGE_BYTES,
    }
    with Client(home, start=False) as client:
        for cause, payload in causes.items():
            with pytest.raises(DaemonError, match=cause):
                await asyncio.to_thread(client.call, "signal", name="go", payload=payload)
        assert await asyncio.to_thread(client.call, "signal", name="go")


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (b"x" * (MAX_MESSAGE_BYTES + 2), "at most"),
        (b"[" * 900_000 + b"\n", "recursion"),
        (b"\xff\xfe\n", "not valid JSON"),
        (b"[]\n", "Send an object"),
    ],
    ids=["endless", "deep", "binary", "batch"],
)
async def test_a_bad_line_gets_its_cause(home, sent, cause):
    async with connection(home) as (reader, writer):
        writer.write(sent)
        assert cause in json.loads(await reader.readline())["error"]["message"]
        await expect_service(home)


@pytest.mark.parametrize("padding", [0, 900_000])
async def test_one_connection_holds_only_so_many_calls_and_bytes(home, padding):
    async with SocketHost(home, "host", RecordingHost()) as host:
        wait = (await host.register(GO, AGENT)).subscription_id
    most = MAX_BYTES_AT_ONCE // padding if padding else MAX_CALLS_AT_ONCE
    async with connection(home) as (reader, writer):
        writer.write(line("follow", padding, subscriptionId=wait) * (most + 1))
        while "error" not in (message := json.loads(await reader.readline())):
            pass
        assert message["error"]["data"] == "unavailable"
        await expect_service(home)


async def test_a_client_that_floods_and_never_reads_starves_no_one(home, monkeypatch):
    params, listing = methods.METHODS["list"]
    listed = []

    def counted(*arguments):
        listed.append(None)
        return listing(*arguments)

    monkeypatch.setitem(methods.METHODS, "list", (params, counted))
    async with SocketHost(home, "host", RecordingHost()) as host:
        await asyncio.gather(
            *(host.register(GO | {"reason": "x" * 2_000}, AGENT) for _ in range(50))
        )
    async with connection(home) as (_, flooder), connection(home) as (_, dawdler):
        dawdler.write(b'{"id": 1, "meth')
        flooder.write(line("list") * 5_000)
        await until(lambda: listed)
        await expect_service(home)
    # No more was fetched than fits in the buffers on the way to it.
    assert len(listed) < 20


@pytest.mark.parametrize("text", ["[connections.{0}]", "[{0}]\n[{0}]", "[hosts.{0}]\nx = 1"])
def test_a_long_name_in_the_settings_is_refused_briefly(text, tmp_path):
    with pytest.raises(BadSettings) as refusal:
        parse_config(text.format("s" * 50_000).encode(), tmp_path)
    assert len(str(refusal.value)) < 2_500
