"""What a release stored opens, whole, in every later one. Never rewrite a store to pass this."""

import json
import shutil
from pathlib import Path

import pytest

from tests.core.common import on, sql
from tests.stores.write import ALLOWANCE, caller
from wakeon import WaitSystem
from wakeon.persistence.schema import MIGRATIONS
from wakeon.testing import FakeClock, FakeProvider, advance

STORES = sorted(Path(__file__).parent.glob("schema-*.db"))
# By Session: the wait's status and its wake's delivery.
STORED = {
    "active": ("active", None),
    "polling": ("active", None),
    "group": ("active", None),
    "file": ("active", None),
    "paused": ("paused", None),
    "unconfirmed": ("paused", None),
    "cancelled": ("cancelled", None),
    "withdrawn": ("cancelled", "withdrawn"),
    "invalidated": ("invalidated", "admitted"),
    "expired": ("expired", "admitted"),
    "failed": ("failed", "admitted"),
    **{
        delivery: ("satisfied", delivery)
        for delivery in ("pending", "claimed", "uncertain", "admitted", "refused", "read")
    },
}


@pytest.fixture(params=STORES, ids=lambda path: path.stem)
def store(request, tmp_path):
    return shutil.copy(request.param, tmp_path / "waits.db")


@pytest.fixture
def provider():
    return FakeProvider(allowance=ALLOWANCE)


@pytest.fixture
def system(store, host, provider):
    clock = FakeClock(FakeClock().now() + 1_000)
    return WaitSystem(store, host=host, clock=clock, adapters=[provider.adapter])


async def by_session(waits):
    return {view.session_id: view for view in await waits.list_waits(finished=True)}


def test_every_schema_has_a_store():
    assert len(STORES) == len(MIGRATIONS)


async def test_every_wait_is_as_it_was_left(system, host):
    host.hanging = set(STORED)
    await system.open()
    views = await by_session(system)
    again = await system.register(on("active"), caller("active"), key="call-1")
    is_new_signal = await system.signal("admitted", key="once")
    await system.close(drain_seconds=0)

    assert {name: (view.status, view.delivery) for name, view in views.items()} == STORED
    assert (views["polling"].last_seen, views["polling"].backoff_level) == ("3 of 5", 6)
    assert views["group"].last_seen == "1 of 2 ended"
    assert views["unconfirmed"].question == "May I?"
    assert views["admitted"].wake.evidence["payload"] == {"to": "admitted"}
    assert (again.subscription_id, again.created) == (views["active"].subscription_id, False)
    assert not is_new_signal


async def test_every_wait_that_is_owed_a_turn_gets_one(store, system, host, provider):
    [(claimed,)] = sql(store, "SELECT payload FROM wakes WHERE delivery = 'claimed'")
    [(budget,)] = sql(store, "SELECT remaining FROM quotas")
    async with system as waits:
        ids = {name: view.subscription_id for name, view in (await by_session(waits)).items()}
        await advance(waits, 0)
        assert sorted(wake.session_id for wake in host.offers) == ["claimed", "pending"]
        assert (await waits.status()).quotas[0].remaining == budget - 1

        await waits.resume(ids["paused"])
        await waits.confirm(ids["unconfirmed"])
        await waits.redeliver(ids["uncertain"])
        for name in ("active", "unconfirmed", "second half"):
            await waits.signal(name)
        provider.finish("polling")
        await advance(waits, 86_400)

    turns = {wake.session_id: wake for wake in host.turns}
    satisfied = "claimed pending paused unconfirmed uncertain active group polling"
    expected = dict.fromkeys(satisfied.split(), "satisfied") | {"file": "expired"}
    assert {name: wake.outcome for name, wake in turns.items()} == expected
    assert len(host.offers) == len(expected)
    assert turns["claimed"].model_dump(mode="json") == json.loads(claimed)
    assert turns["active"].provenance.caller == caller("active")
