"""`WaitSystem`: the actor system, as a Host embeds it."""

import asyncio
import os
from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import Any, Self

from wakeon import tools
from wakeon.actors.clock import Clock
from wakeon.actors.delivery import Idle
from wakeon.actors.freshness import is_held_back, refreshed
from wakeon.actors.providers import Providers
from wakeon.actors.runtime import DELIVERY, SUPERVISOR, Runtime
from wakeon.actors.transitions import Revisit, apply
from wakeon.adapters.catalog import Catalog
from wakeon.adapters.contract import AnyAdapter
from wakeon.adapters.shell_run.records import Tasks
from wakeon.adapters.shell_run.runner import Runner
from wakeon.adapters.signal import SignalAdapter
from wakeon.host import Host
from wakeon.link import Link
from wakeon.messages import lifecycle
from wakeon.messages.errors import BadSettings, RequestRefused, Unavailable, UnknownWait
from wakeon.messages.request import Caller, Request
from wakeon.messages.settings import Settings
from wakeon.messages.subscription import Subscription
from wakeon.messages.text import one_line
from wakeon.messages.validation import parse
from wakeon.messages.views import Cancellation, Registered, SystemStatus, WaitView
from wakeon.messages.wake import Wake
from wakeon.persistence import queries, sessions, wakes
from wakeon.persistence.database import Database
from wakeon.policy import Policy
from wakeon.registration import Registrar
from wakeon.running import start_command
from wakeon.supervisor.supervisor import Hurry
from wakeon.supervisor.tree import Tree

MAX_LISTED = 1_000
_SHORTEST_ID = 4


class WaitSystem:
    """Durable waits in one SQLite file, observed on the running event loop.

    Every call that returns has been committed. Calls that take a subscription's id also take the
    `Caller`; given one, they see only that Session's waits.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        host: Host,
        settings: Settings | Mapping[str, Any] | None = None,
        policy: Policy | None = None,
        tasks: Tasks | None = None,
        adapters: Iterable[type[AnyAdapter]] = (),
        environ: Mapping[str, str] = os.environ,
        clock: Clock | None = None,
    ) -> None:
        self.path = Path(path)
        self.settings = parse(Settings, settings or {}, error=BadSettings)
        connections = self.settings.connections | ({"shell_run": {"tasks": tasks}} if tasks else {})
        self.catalog = Catalog(connections, adapters)
        self._policy = policy or Policy()
        self._link = Link(host, self._policy)
        self._environ = environ
        self._clock = clock or Clock()
        self._tree: Tree | None = None
        self._owner_pid = 0

    async def __aenter__(self) -> Self:
        await self.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def open(self) -> None:
        """Own the store and start serving. Stored waits respawn in the background."""
        database = await Database.open(self.path)
        runtime = Runtime(self.settings, self._clock, self._link)
        providers = Providers(runtime, self.catalog, database.path, self._environ)
        # It keeps files, which must be pruned and deleted even if no wait uses it this time.
        providers.adapter("shell_run", "shell_run")
        self._tree, self._owner_pid = Tree(runtime, providers, database), os.getpid()
        self._registrar = Registrar(self._tree, self._policy)
        self._closing = asyncio.Lock()

    async def close(self, drain_seconds: float = 5) -> None:
        """Give offers in flight time to finish, and stop. Every wait stays in the store."""
        if os.getpid() != self._owner_pid:
            return
        async with self._closing:
            if (tree := self._tree) is None:
                return
            try:
                # Calls still work meanwhile, because an `admit` may need them to finish.
                await tree.drain(drain_seconds)
            finally:
                self._tree = None
                self._link.release_followers()
                await tree.stop()

    # Waiting

    async def register(
        self, request: Request | Mapping[str, Any], caller: Caller, *, key: str | None = None
    ) -> Registered:
        """Start a wait. The same `key` in the same Session returns the same subscription."""
        self._running()
        return await self._registrar.register(request, caller, key)

    async def run(
        self,
        command: Sequence[str | os.PathLike[str]],
        caller: Caller,
        *,
        cwd: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        timeout_seconds: float | None = None,
        kill_after: float | None = None,
        reason: str = "",
        key: str | None = None,
    ) -> Registered:
        """Start a command from this process, outside any sandbox, and wait for its end.

        `timeout_seconds` bounds the wait and `kill_after` the command. A repeated `key` starts
        nothing.
        """
        self._running()
        wait = {"timeoutSeconds": timeout_seconds, "reason": reason}
        launch = {"cwd": cwd, "env": env, "kill_after": kill_after}
        runner = Runner(self.path)
        return await start_command(self._registrar, runner, command, caller, key, wait, **launch)

    async def signal(self, name: str, payload: Any = None, *, key: str | None = None) -> bool:
        """Satisfy the waits on `name` that were registered before. False if `key` was used."""
        adapter = self._running().providers.adapter("signal", "signal")
        assert isinstance(adapter, SignalAdapter)
        is_new = await adapter.send(name, payload, key)
        self._hurry("signal", name.strip())
        return is_new

    async def look_again(self, connection: str, resource_id: str) -> None:
        """Say that a resource may have changed, as in `look_again("shell_run", task_ref)`."""
        self._running().providers.hint(connection, resource_id)
        self._hurry(connection, resource_id)

    # Steering one wait

    async def cancel(self, subscription_id: str, caller: Caller | None = None) -> Cancellation:
        """End a wait with no Turn. It wins until the wake is claimed, and says if it did not."""
        state = await self._apply(subscription_id, caller, lifecycle.Cancel())
        return Cancellation(subscription_id=state.id, cancelled=state.status == "cancelled")

    async def pause(self, subscription_id: str, caller: Caller | None = None) -> WaitView:
        """Stop observing. The deadline still runs, and brings one last look."""
        return await self.show((await self._apply(subscription_id, caller, lifecycle.Pause())).id)

    async def resume(self, subscription_id: str, caller: Caller | None = None) -> WaitView:
        return await self.show((await self._apply(subscription_id, caller, lifecycle.Resume())).id)

    async def confirm(self, subscription_id: str, caller: Caller | None = None) -> WaitView:
        """The user agreed to the wait's `question`. If they did not, cancel it."""
        return await self.show((await self._apply(subscription_id, caller, lifecycle.Confirm())).id)

    async def collect(self, subscription_id: str, caller: Caller | None = None) -> Wake | None:
        """Take a result in place of its wake, because the Session is reading it now.

        None if there is no result yet, or if the wake was claimed or taken first.
        """
        wake = await self._collectable(view := await self.show(subscription_id, caller))
        return wake if wake and await self._take(view) else None

    async def redeliver(self, subscription_id: str, caller: Caller | None = None) -> WaitView:
        """Offer an `uncertain` wake again. Only a person can know that its Turn never ran."""
        view = await self.show(subscription_id, caller)
        if not await self._move_wake(view, wakes.reopen):
            state = view.delivery or "not due yet"
            raise RequestRefused(f"Only an uncertain wake can be redelivered; this one is {state}.")
        return await self.show(view.subscription_id)

    # Sessions

    async def session_idle(self, session_id: str | None = None) -> None:
        """The Session, or with no id every Session, can take a Turn: offer held wakes now."""
        self._runtime().tell(DELIVERY, Idle(session_id))

    async def person_spoke(self, session_id: str) -> None:
        """A person wrote in the Session, which restarts its count of consecutive wakes."""
        await self._runtime().commit("api", sessions.reset_wake_count, session_id)

    async def waiting(self, session_id: str, goal_id: str | None = None) -> list[WaitView]:
        """What the Session, or one Goal in it, is waiting on. Empty means that it is not.

        A wait counts until its wake is admitted, so there is no gap in which a Goal looks free.
        """
        return await self._runtime().query(queries.waiting, session_id, goal_id)

    async def delete_session(self, session_id: str) -> None:
        """Remove the Session's waits, wakes, counters and command logs."""
        tree = self._running()
        runtime = tree.runtime
        for subscription_id in await runtime.commit("api", sessions.delete_session, session_id):
            if actor := runtime.subscriptions.get(subscription_id):
                actor.stop()
            runtime.tell(DELIVERY, Revisit(subscription_id, session_id))
            runtime.host.changed(subscription_id, session_id, "cancelled")
        for adapter in tree.providers.in_use():
            await adapter.forget_session(session_id)

    # Looking

    async def show(self, subscription_id: str, caller: Caller | None = None) -> WaitView:
        """One wait, by its id or by enough of the id's end to be unique."""
        wanted = subscription_id.strip().lower().removeprefix("wake_")
        found = []
        if len(wanted) >= _SHORTEST_ID and wanted.isascii():
            session_id = caller.session_id if caller else None
            found = await self._runtime().query(queries.find, wanted, session_id)
        if len(found) != 1:
            problem = "Several waits end in" if found else "There is no wait"
            is_short = len(wanted) < _SHORTEST_ID
            hint = f" Give at least its last {_SHORTEST_ID} characters." if is_short else ""
            raise UnknownWait(f"{problem} `{one_line(subscription_id, 60)}`.{hint}")
        return found[0]

    async def find(self, key: str, caller: Caller) -> WaitView | None:
        """The wait that the Session registered under this key, if there is one."""
        self._running()
        earlier = await self._registrar.find(caller, key)
        return await self.show(earlier[0].id) if earlier else None

    async def list_waits(
        self, session_id: str | None = None, *, finished: bool = False, limit: int = 100
    ) -> list[WaitView]:
        """Undelivered wakes, then open waits by deadline, then if asked the latest finished."""
        limit = max(min(limit, MAX_LISTED), 0)
        return await self._runtime().query(queries.listing, session_id, finished, limit)

    async def follow(
        self, subscription_id: str, caller: Caller | None = None
    ) -> AsyncGenerator[WaitView, None]:
        """Yield a wait as it is now and after each change, until it has ended."""
        subscription_id = (await self.show(subscription_id, caller)).subscription_id
        changed = asyncio.Event()
        followers = self._link.followers.setdefault(subscription_id, set())
        followers.add(changed)
        try:
            while True:
                changed.clear()
                yield (view := await self.show(subscription_id))
                if not view.is_open:
                    return
                await changed.wait()
        finally:
            followers.discard(changed)
            if not followers:
                del self._link.followers[subscription_id]

    async def result(self, subscription_id: str, caller: Caller | None = None) -> WaitView:
        """Block until a wait has ended. Its wake is offered to the Host all the same."""
        async with aclosing(self.follow(subscription_id, caller)) as views:
            return await anext(view async for view in views if not view.is_open)

    async def status(self) -> SystemStatus:
        return await self._opened().status()

    # The model's tools

    async def tool_definitions(self) -> list[tools.ToolDefinition]:
        """`WaitForEvent`, `ListWaits` and `CancelWait`, for the sources that agents can use."""
        return await asyncio.to_thread(tools.definitions, self.catalog)

    async def call_tool(
        self, name: str, arguments: Mapping[str, Any], caller: Caller, *, key: str | None = None
    ) -> tools.ToolResult:
        """Answer a model's call. Pass the call's id as `key`, so that a retry waits only once."""
        return await tools.call(self, name, arguments, caller, key)

    def _opened(self) -> Tree:
        if self._tree is None:
            raise Unavailable("This WaitSystem is not open. Use it in a `with` block.")
        if os.getpid() != self._owner_pid:
            raise Unavailable("A WaitSystem does not survive fork(). Open it after forking.")
        return self._tree

    def _running(self) -> Tree:
        tree = self._opened()
        if tree.ledger.failure is not None:
            raise Unavailable(tree.ledger.failure)
        return tree

    def _runtime(self) -> Runtime:
        return self._running().runtime

    def _hurry(self, connection: str, key: str) -> None:
        if self._tree is not None and self._tree.ledger.is_recovering:
            self._tree.runtime.tell(SUPERVISOR, Hurry(connection, key))

    async def _apply(
        self, subscription_id: str, caller: Caller | None, message: lifecycle.Message
    ) -> Subscription:
        view = await self.show(subscription_id, caller)
        if state := await apply(self._runtime(), "api", view.subscription_id, message):
            return state
        raise UnknownWait(f"The wait `{view.subscription_id}` was deleted.")

    async def _collectable(self, view: WaitView) -> Wake | None:
        """An undelivered wake, checked again if it was held back."""
        tree = self._running()
        if view.wake is None or view.delivery not in ("pending", "claimed", "uncertain"):
            return None
        if is_held_back(view.wake, tree.runtime.clock.now()):
            return await refreshed(tree.runtime, tree.providers, view.wake)
        return view.wake

    async def _take(self, view: WaitView) -> bool:
        """Do this last: the result then exists only in the caller's answer."""
        return await self._move_wake(view, wakes.mark_read, self._clock.now())

    async def _move_wake(self, view: WaitView, move: Any, *args: Any) -> bool:
        runtime = self._runtime()
        try:
            return bool(await runtime.commit("api", move, view.subscription_id, *args))
        finally:
            runtime.tell(DELIVERY, Revisit(view.subscription_id, view.session_id))
            runtime.host.changed(view.subscription_id, view.session_id, "delivery")
