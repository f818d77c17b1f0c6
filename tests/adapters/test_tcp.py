import pytest

from tests.adapters.loopback import closed_port
from tests.adapters.waiting import PERSON, Wait
from wakeon import RequestRefused
from wakeon.adapters import allowlist
from wakeon.adapters.allowlist import Unresolved
from wakeon.testing import AdapterContract, Scenario, advance


def on(port, host="127.0.0.1"):
    resource = {"host": host, "port": port}
    return {"source": "tcp", "resource": resource, "condition": {"type": "open"}}


def allowing(*entries):
    return {"connections": {"tcp": {"allow": entries}}}


@pytest.fixture
def held():
    with closed_port() as socket:
        socket.setblocking(False)
        yield socket


@pytest.fixture
def port(held):
    return held.getsockname()[1]


class TestContract(AdapterContract):
    @pytest.fixture
    def scenario(self, held, port):
        settings = allowing(f"localhost:{port}") | {"polling": {"base_seconds": 15}}
        return Scenario(on(port), held.listen, settings=settings)


async def test_it_connects_once_and_sends_nothing(waits, held, port):
    wait = await Wait.start(waits, on(port), PERSON)
    assert await wait.pending(3) == "connection refused"
    held.listen()
    assert (await wait.wake(1)).summary == f"127.0.0.1:{port} accepts connections"
    with held.accept()[0] as connection:
        assert connection.recv(1) == b""
    with pytest.raises(BlockingIOError):
        held.accept()


async def test_a_name_may_appear_later_and_each_address_is_tried(system, held, port, monkeypatch):
    answers = []

    async def look_up(host):
        if not answers:
            raise Unresolved("no such name yet")
        return answers

    monkeypatch.setattr(allowlist, "_look_up", look_up)
    held.listen()
    with closed_port("127.0.0.2", port):
        async with system(settings=allowing("db.test", "127.0.0.0/8")) as waits:
            wait = await Wait.start(waits, on(port, "DB.test"))
            assert await wait.pending() == "no such name yet"
            answers += ["127.0.0.2", "127.0.0.1"]
            assert (await wait.wake()).evidence["address"] == "127.0.0.1"


async def test_an_agent_cannot_probe_a_port_that_is_not_listed(system, held, port):
    held.listen()
    async with system(settings=allowing("localhost:1")) as waits:
        for host in ("127.0.0.1", "localhost", "::ffff:127.0.0.1", "2130706433"):
            with pytest.raises(RequestRefused, match="may not use"):
                await Wait.start(waits, on(port, host))
    with pytest.raises(BlockingIOError):
        held.accept()


async def test_an_agent_learns_nothing_from_a_persons_probe_once_unlisted(system, held, port):
    async with system(settings=allowing("localhost")) as waits:
        agents = await Wait.start(waits, on(port))
        persons = await Wait.start(waits, on(port), PERSON)
    held.listen()
    async with system(settings=allowing()) as waits:
        await Wait(waits, persons.registered).wake(5)
        assert "may not use" in await Wait(waits, agents.registered).error()


async def test_a_held_wake_says_that_the_port_has_closed(waits, host, held, port):
    host.busy.add("s1")
    held.listen()
    await (await Wait.start(waits, on(port), PERSON)).wake(0)
    held.close()
    with closed_port(port=port):
        await advance(waits, 60)
        host.busy.clear()
        await advance(waits, 120)
    assert host.turns[0].stale
    assert "connection refused" in host.turns[0].notes[0]
