"""The tests that every adapter must pass."""

import asyncio
import inspect
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wakeon.adapters.catalog import parse_condition
from wakeon.adapters.contract import AnyAdapter
from wakeon.messages.errors import RequestRefused
from wakeon.messages.request import Caller
from wakeon.messages.validation import parse
from wakeon.system import WaitSystem
from wakeon.testing.clock import FakeClock
from wakeon.testing.host import RecordingHost
from wakeon.testing.idle import advance

_PATIENCE_SECONDS = 30


@dataclass
class Scenario:
    """A wait that is pending, and the means to change that. Callables may be async.

    Those that need the system, as a signal does, find it in `waits`.
    """

    request: Mapping[str, Any]
    make_true: Callable[[], Any]
    caller: Caller = field(default_factory=lambda: Caller(session_id="s1"))
    # Make every read fail, and undo that. Leave them out if reads cannot fail.
    break_reads: Callable[[], Any] | None = None
    repair_reads: Callable[[], Any] | None = None
    # Text that must never be stored or shown.
    secrets: Sequence[str] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    # More arguments for `WaitSystem`, such as `adapters`, `environ` or `tasks`.
    options: Mapping[str, Any] = field(default_factory=dict)
    clock: FakeClock = field(default_factory=lambda: FakeClock(time.time()))
    waits: WaitSystem = field(init=False)


class AdapterContract:
    """Subclass it as `TestSomething`, with a pytest fixture `scenario`. Its tests are async."""

    async def test_it_is_silent_until_true_and_then_wakes_once(
        self, scenario: Scenario, tmp_path: Path
    ) -> None:
        run = _Run(scenario, tmp_path)
        async with run.system() as waits:
            subscription_id = await run.register()
            await advance(waits, 20)
            view = await waits.show(subscription_id)
            assert (view.status, view.error) == ("active", None), view
            assert view.last_seen, "a pending wait must say what it last saw"
            await _call(scenario.make_true)
            await run.expect("satisfied")
        async with run.system() as waits:
            await advance(waits, 20)
        assert len(run.host.offers) == 1

    async def test_two_waits_on_one_resource_both_wake(
        self, scenario: Scenario, tmp_path: Path
    ) -> None:
        run = _Run(scenario, tmp_path)
        async with run.system():
            ids = {await run.register(), await run.register()}
            await _call(scenario.make_true)
            await run.expect("satisfied", "satisfied")
        assert {wake.subscription_id for wake in run.host.turns} == ids

    async def test_it_carries_on_after_a_restart(self, scenario: Scenario, tmp_path: Path) -> None:
        run = _Run(scenario, tmp_path)
        async with run.system() as waits:
            await run.register()
            await advance(waits, 0)
        async with run.system():
            await _call(scenario.make_true)
            await run.expect("satisfied")

    async def test_it_expires_with_what_it_last_saw(
        self, scenario: Scenario, tmp_path: Path
    ) -> None:
        run = _Run(scenario, tmp_path)
        async with run.system():
            await run.register(timeoutSeconds=12)
            await run.expect("expired")
        assert run.host.turns[0].evidence["verified"] is True

    async def test_a_cancelled_wait_stays_silent(self, scenario: Scenario, tmp_path: Path) -> None:
        run = _Run(scenario, tmp_path)
        async with run.system() as waits:
            cancelled, kept = await run.register(), await run.register()
            assert (await waits.cancel(cancelled)).cancelled
            await _call(scenario.make_true)
            await run.expect("satisfied")
        assert run.host.turns[0].subscription_id == kept

    async def test_a_failed_read_is_no_result(self, scenario: Scenario, tmp_path: Path) -> None:
        run = _Run(scenario, tmp_path)
        async with run.system() as waits:
            subscription_id = await run.register()
            if scenario.break_reads and scenario.repair_reads:
                await _call(scenario.break_reads)
                await advance(waits, 40)
                view = await waits.show(subscription_id)
                assert view.status == "active", view
                assert view.error, "a failed read must show as an error"
                await run.expect_no_secret()
                await _call(scenario.repair_reads)
            await _call(scenario.make_true)
            await run.expect("satisfied")

    async def test_it_describes_itself_and_refuses_the_unknown(
        self, scenario: Scenario, tmp_path: Path
    ) -> None:
        request = scenario.request
        async with _Run(scenario, tmp_path).system() as waits:
            if request["source"] != "group":
                adapter: type[AnyAdapter] = waits.catalog.adapter(request["source"])
                parse(adapter.resource, adapter.example["resource"])
                parse_condition(adapter, adapter.example["condition"])
            for part in ("resource", "condition"):
                try:
                    await waits.register(
                        {**request, part: {**request[part], "script": "true"}}, scenario.caller
                    )
                except RequestRefused as refusal:
                    assert "script" in str(refusal)
                else:
                    raise AssertionError(f"an unknown field in `{part}` was accepted")


class _Run:
    def __init__(self, scenario: Scenario, folder: Path) -> None:
        self.host = RecordingHost()
        self._scenario = scenario
        self._store = folder / "contract-store" / "waits.db"

    def system(self) -> WaitSystem:
        scenario = self._scenario
        scenario.waits = WaitSystem(
            self._store,
            host=self.host,
            settings=scenario.settings,
            clock=scenario.clock,
            **scenario.options,
        )
        return scenario.waits

    async def register(self, **fields: Any) -> str:
        scenario = self._scenario
        registered = await scenario.waits.register({**scenario.request, **fields}, scenario.caller)
        return registered.subscription_id

    async def expect(self, *outcomes: str) -> None:
        """Let both clocks run, since a real server or process takes real time."""
        waits, give_up = self._scenario.waits, time.monotonic() + _PATIENCE_SECONDS
        while len(self.host.turns) < len(outcomes):
            assert time.monotonic() < give_up, await waits.list_waits()
            await advance(waits, 5)
            await asyncio.sleep(0.001)
        await advance(waits, 20)
        assert tuple(wake.outcome for wake in self.host.turns) == outcomes, self.host.turns
        await self.expect_no_secret()

    async def expect_no_secret(self) -> None:
        waits = self._scenario.waits
        shown = [await waits.status(), *await waits.list_waits(finished=True)]
        text = "".join(each.model_dump_json() for each in shown)
        # Opening the store itself would drop SQLite's locks. All that is recent is in its log.
        log = self._store.with_name(f"{self._store.name}-wal").read_bytes()
        for secret in self._scenario.secrets:
            assert secret not in text, "a secret is shown"
            assert secret.encode() not in log, "a secret is stored"


async def _call(action: Callable[[], Any]) -> None:
    if inspect.isawaitable(result := action()):
        await result
