"""The adapter instances of one system, and what is lent to them."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from wakeon.actors.log import warn
from wakeon.actors.quota import SharedQuota
from wakeon.actors.runtime import Runtime
from wakeon.adapters.catalog import Catalog
from wakeon.adapters.contract import AnyAdapter, AnyWatch, Context, CouldNotLook, Event, Watch
from wakeon.messages.base import freeze, thaw
from wakeon.messages.errors import RequestRefused
from wakeon.messages.subscription import Subscription
from wakeon.persistence import receipts

_CLOSE_SECONDS = 5


class Hinted(NamedTuple):
    """To a poller: these resources may have changed."""

    keys: tuple[str, ...]


def poller_address(connection: str) -> str:
    return f"poller:{connection}"


class Providers:
    """One adapter for each connection, made on first use. It outlives its poller's restarts."""

    def __init__(
        self, runtime: Runtime, catalog: Catalog, store_path: Path, environ: Mapping[str, str]
    ) -> None:
        self.catalog = catalog
        self._runtime = runtime
        self._store_path = store_path
        self._environ = environ
        self._adapters: dict[tuple[str, str, bool], AnyAdapter] = {}
        self._by_connection: dict[str, AnyAdapter] = {}
        self._hints: dict[str, dict[str, None]] = {}
        self._hints_lock = threading.Lock()

    def adapter(self, source: str, connection: str, *, for_agent: bool = False) -> AnyAdapter:
        """Raises `RequestRefused` if this kind of caller cannot use the connection."""
        use = (source, connection, for_agent)
        if use not in self._adapters:
            settings = self.catalog.settings(source, connection, for_agent=for_agent)
            if connection not in self._by_connection:
                context = self._context(connection, settings)
                self._by_connection[connection] = self.catalog.adapter(source)(context)
            self._adapters[use] = self._by_connection[connection]
        return self._adapters[use]

    def watch(self, subscription: Subscription, position: int) -> tuple[AnyAdapter, AnyWatch]:
        """Raises `CouldNotLook` if the adapter, connection or condition is gone since."""
        target = subscription.members[position].target
        for_agent = subscription.caller.role == "agent"
        try:
            adapter = self.adapter(target.source, target.connection, for_agent=for_agent)
        except RequestRefused as error:
            raise CouldNotLook(f"parked until its source is back: {error}") from error
        if adapter.condition_model(target.condition_type, target.condition_version) is None:
            raise CouldNotLook(
                f"parked: `{target.source}` no longer has version {target.condition_version} "
                f"of `{target.condition_type}`"
            )
        return adapter, Watch(adapter, subscription, position)

    def in_use(self) -> list[AnyAdapter]:
        return list(self._by_connection.values())

    def hint(self, connection: str, key: str) -> None:
        with self._hints_lock:
            first = not self._hints
            self._hints.setdefault(connection, {})[key] = None
        if first:
            with suppress(RuntimeError):  # The loop has closed.
                self._runtime.loop.call_soon_threadsafe(self._pass_hints_on)

    @property
    def has_hints(self) -> bool:
        return bool(self._hints)

    async def close(self) -> None:
        for connection, adapter in self._by_connection.items():
            try:
                await self._runtime.bounded(_CLOSE_SECONDS, adapter.close())
            except Exception as error:
                warn("adapter_close_failed", error, connection=connection)

    def _pass_hints_on(self) -> None:
        with self._hints_lock:
            hints, self._hints = self._hints, {}
        for connection, keys in hints.items():
            self._runtime.tell(poller_address(connection), Hinted(tuple(keys)))

    def _context(self, connection: str, settings: Any) -> Context[Any]:
        runtime = self._runtime
        return Context(
            connection=connection,
            settings=settings,
            polling=runtime.settings.polling,
            environ=self._environ,
            store_path=self._store_path,
            now=runtime.clock.now,
            hint=partial(self.hint, connection),
            quota=partial(SharedQuota, runtime),
            events=StoredEvents(runtime, self, connection),
        )


class StoredEvents:
    def __init__(self, runtime: Runtime, providers: Providers, connection: str) -> None:
        self._runtime = runtime
        self._providers = providers
        self._connection = connection

    async def append(self, key: str, event_id: str, payload: Any = None) -> bool:
        runtime = self._runtime
        row = (self._connection, event_id, key, freeze(payload), runtime.clock.now())
        try:
            return await runtime.commit("api", receipts.add, *row)
        finally:
            # A commit that failed or was abandoned may still have landed.
            self._providers.hint(self._connection, key)

    async def position(self) -> int:
        return await self._runtime.query(receipts.last_position)

    async def first_after(self, marks: Sequence[tuple[str, int]]) -> list[Event | None]:
        rows = await self._runtime.query(receipts.first_after, self._connection, marks)
        return [Event(row[0], thaw(row[1]), row[2]) if row else None for row in rows]
