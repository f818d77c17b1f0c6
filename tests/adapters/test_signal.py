import pytest

from wakeon import Caller, RequestRefused
from wakeon.adapters.contract import CouldNotLook
from wakeon.testing import AdapterContract, FakeProvider, Scenario, advance, wait_until_idle

S1 = Caller(session_id="s1")


def on(name):
    return {"source": "signal", "resource": {"name": name}, "condition": {"type": "received"}}


class TestSignal(AdapterContract):
    @pytest.fixture
    def scenario(self):
        scenario = Scenario(on("go"), lambda: scenario.waits.signal("go"))
        return scenario


class TestFakeProvider(AdapterContract):
    @pytest.fixture
    def scenario(self):
        provider = FakeProvider()
        return Scenario(
            provider.request(),
            provider.finish,
            break_reads=lambda: provider.errors.update(job=CouldNotLook("down")),
            repair_reads=provider.errors.clear,
            options={"adapters": [provider.adapter]},
        )


async def test_a_signal_satisfies_only_the_waits_registered_before_it(waits, host):
    await waits.signal("go", "too early")
    before = await waits.register(on("go"), S1)
    await waits.signal("go", {"by": "ci"})
    after = await waits.register(on("go"), S1)
    await waits.signal("other")
    await wait_until_idle(waits)

    assert [wake.subscription_id for wake in host.turns] == [before.subscription_id]
    assert host.turns[0].evidence["payload"] == {"by": "ci"}
    assert (await waits.show(after.subscription_id)).status == "active"


async def test_a_signal_is_durable_once_the_call_returns(system, host):
    async with system() as waits:
        registered = await waits.register(on("go"), S1)
        await waits.pause(registered.subscription_id)
        await waits.signal("go", 1)
        await waits.signal("go", 2)
    async with system() as waits:
        await waits.resume(registered.subscription_id)
        await wait_until_idle(waits)
    assert [wake.evidence["payload"] for wake in host.turns] == [1]


async def test_a_repeated_key_is_the_same_signal(waits, host):
    assert await waits.signal("go", key="delivery-1")
    await waits.register(on("go"), S1)
    assert not await waits.signal("go", key="delivery-1")
    await wait_until_idle(waits)
    assert host.turns == []


async def test_a_signal_outlasts_pruning_while_a_paused_wait_needs_it(system, host):
    async with system(settings={"limits": {"retention_seconds": 600}}) as waits:
        registered = await waits.register(on("go"), S1)
        await waits.pause(registered.subscription_id)
        await waits.signal("go")
        await advance(waits, 7_200)
        await waits.resume(registered.subscription_id)
        await wait_until_idle(waits)
    assert [wake.outcome for wake in host.turns] == ["satisfied"]


@pytest.mark.parametrize(
    ("name", "payload", "cause"),
    [("go", "x" * 9_000, "limit is 8192"), ("go", object(), "JSON"), (" ", None, "`name`")],
)
async def test_a_bad_signal_is_refused(waits, name, payload, cause):
    with pytest.raises(RequestRefused, match=cause):
        await waits.signal(name, payload)
