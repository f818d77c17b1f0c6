import asyncio
import sqlite3
import stat

import pytest

from tests.core.common import S2, on, outcomes, sql, start
from wakeon import StoreInUse, StoreRefused, StoreUnavailable
from wakeon.persistence import schema, wakes
from wakeon.testing import Faults, advance, wait_until_idle


def on_store(waits, statement):
    return waits._opened().runtime.query(lambda db: db.execute(statement).fetchall())


async def test_it_is_durable_and_private(waits):
    assert await on_store(waits, "PRAGMA journal_mode") == [("wal",)]
    assert await on_store(waits, "PRAGMA synchronous") == [(2,)]
    await start(waits, on())
    modes = {stat.S_IMODE(each.stat().st_mode) for each in waits.path.parent.iterdir()}
    assert modes == {0o600}


async def test_operations_share_a_commit_and_one_that_fails_fails_alone(waits):
    await wait_until_idle(waits)
    faults = Faults(waits)

    def fail(db):
        db.execute("INSERT INTO sessions VALUES ('half done', 1, 0)")
        raise KeyError

    results = await asyncio.gather(
        on_store(waits, "INSERT INTO sessions VALUES ('a', 1, 0)"),
        waits._opened().runtime.query(fail),
        on_store(waits, "INSERT INTO sessions VALUES ('b', 1, 0)"),
        return_exceptions=True,
    )
    assert [type(each) for each in results] == [list, KeyError, list]
    assert faults.seen.count(("store", "before:commit")) == 1
    assert await on_store(waits, "SELECT id FROM sessions") == [("a",), ("b",)]


async def test_a_subscription_cannot_have_a_second_wake(waits, host):
    await start(waits, on())
    await waits.signal("go")
    (wake,) = await host.wait_for_turns()
    with pytest.raises(sqlite3.IntegrityError):
        await waits._opened().runtime.query(wakes.insert, wake.model_copy(update={"id": "other"}))


async def test_one_event_satisfies_several_waits_and_leaves_one_receipt(waits, host, provider):
    await start(waits, provider.request())
    await start(waits, provider.request(), S2)
    provider.finish()
    await host.wait_for_turns(2)
    assert await on_store(waits, "SELECT provider_event_id FROM receipts") == [("job finished",)]


async def test_an_outcome_is_never_stored_without_its_wake(waits, host, provider):
    subscription_id = await start(waits, provider.request())
    await on_store(
        waits,
        "CREATE TEMP TRIGGER no BEFORE INSERT ON wakes BEGIN SELECT abs(-9223372036854775808); END",
    )
    provider.finish()
    await advance(waits, 5)
    assert ((await waits.show(subscription_id)).status, host.offers) == ("active", [])
    assert await on_store(waits, "SELECT * FROM receipts") == []
    await on_store(waits, "DROP TRIGGER no")
    await advance(waits, 1)
    assert outcomes(host) == ["satisfied"]


async def test_a_full_store_refuses_loses_nothing_and_recovers(waits, host, provider):
    accepted = [await start(waits, provider.request(reason="x" * 2_000)) for _ in range(20)]
    await wait_until_idle(waits)
    await on_store(waits, "PRAGMA max_page_count = 1")
    with pytest.raises(StoreUnavailable, match="full"):
        for _ in range(50):
            accepted.append(await start(waits, provider.request(reason="x" * 2_000)))
    provider.finish()
    await advance(waits, 30)
    status = await waits.status()
    assert (status.health, "full" in status.problem) == ("degraded", True)
    assert len(host.turns) < len(accepted)

    await on_store(waits, "PRAGMA max_page_count = 1000000")
    await advance(waits, 2)
    assert sorted(wake.subscription_id for wake in host.turns) == sorted(accepted)
    assert (await waits.status()).health == "ok"


async def test_a_second_owner_is_refused_by_any_path(waits, system, host, tmp_path):
    (link := tmp_path / "link.db").symlink_to(waits.path)
    for second in (system(), type(waits)(link, host=host)):
        with pytest.raises(StoreInUse, match="Another Host"):
            await second.open()
    await start(waits, on())


async def test_an_owner_whose_lock_was_deleted_stops_writing(waits, system):
    waits.path.with_name("waits.db.lock").unlink()
    async with system() as usurper:
        await wait_until_idle(usurper)
        with pytest.raises(StoreUnavailable, match="taken it over"):
            await start(waits, on())


def newer(path):
    sql(path, "PRAGMA user_version = 99")


def torn(path):
    content = path.read_bytes()
    path.write_bytes(content[:8192] + b"\xff" * (len(content) - 8192))


def foreign(path):
    path.unlink()
    sql(path, "CREATE TABLE recipes (name)")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (newer, "schema 99"),
        (torn, "corrupt"),
        (foreign, "another program"),
        (lambda path: path.write_text("my notes\n" * 99), "not a wakeon store"),
    ],
)
async def test_a_file_that_is_not_ours_to_open_is_left_untouched(system, spoil, message):
    async with system() as waits:
        await start(waits, on())
    spoil(waits.path)
    before = waits.path.read_bytes()
    for _ in range(2):
        with pytest.raises(StoreRefused, match=message):
            await system().open()
    assert waits.path.read_bytes() == before


async def test_migrations_apply_in_order_and_all_or_nothing(system, monkeypatch, tmp_path):
    async with system() as waits:
        subscription_id = await start(waits, on())
    second, third = tmp_path / "0002.sql", tmp_path / "0003.sql"
    second.write_text("CREATE TABLE added (a);")
    third.write_text("ALTER TABLE missing ADD b;")
    known = len(schema.MIGRATIONS)
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, second, third])
    with pytest.raises(StoreUnavailable):
        await system().open()
    assert sql(waits.path, "PRAGMA user_version") == [(known,)]

    third.write_text("ALTER TABLE added ADD b;")
    async with system() as waits:
        assert (await waits.show(subscription_id)).status == "active"
    assert sql(waits.path, "PRAGMA user_version") == [(known + 2,)]


async def test_pruning_takes_what_is_finished_and_never_an_undelivered_wake(system, host, clock):
    host.busy.add("s2")
    async with system() as waits:
        await start(waits, on())
        await waits.cancel(await start(waits, on()))
        held = await start(waits, on(), S2)
        await waits.signal("go")
        await advance(waits, 60)
        assert len(await waits.list_waits(finished=True)) == 3
        clock.jump(8 * 86_400)
        await advance(waits, 0)
        assert [each.subscription_id for each in await waits.list_waits(finished=True)] == [held]
        for table in ("receipts", "sessions"):
            assert await on_store(waits, f"SELECT * FROM {table}") == []


async def test_a_restored_backup_offers_the_same_wake_id(system, host, provider):
    async with system() as waits:
        await start(waits, provider.request())
    backup = waits.path.read_bytes()
    provider.finish()
    for _ in range(2):
        waits.path.write_bytes(backup)
        async with system() as waits:
            await wait_until_idle(waits)
    assert (len(host.offers), len(host.turns)) == (2, 1)
