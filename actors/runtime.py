"""What the actors of one system share: the loop, the clock, their addresses and the Host."""

import asyncio
import contextvars
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from sqlite3 import Connection
from typing import Any, NamedTuple, Protocol, TypeVar, TypeVarTuple

from wakeon.actors.base import LoopActor
from wakeon.actors.clock import Clock
from wakeon.adapters.contract import AnyWatch
from wakeon.messages.errors import StoreUnavailable
from wakeon.messages.settings import Settings
from wakeon.messages.subscription import Subscription
from wakeon.messages.wake import Admission, Refused, Wake

T = TypeVar("T")
Ts = TypeVarTuple("Ts")
A = TypeVar("A", bound=LoopActor)

SUPERVISOR, STORE, DELIVERY = "supervisor", "store", "delivery"
STORE_RETRY_SECONDS = 1
# Items of a large job that are handled before the Host's other work gets a turn.
CHUNK = 64


class HostLink(Protocol):
    """The Host and its policy, as the actors see them."""

    # How many of a Session's wakes may share one Turn.
    wakes_per_turn: int
    offers_at_once: int

    async def offer(self, wakes: Sequence[Wake]) -> Admission: ...

    def deduplicates(self, wake: Wake) -> bool: ...

    def takes_together(self, wake: Wake) -> bool: ...

    def denies_observing(self, watch: AnyWatch) -> str | None: ...

    def authorise(self, wake: Wake) -> Wake | Refused: ...

    def changed(self, subscription_id: str, session_id: str, kind: Any) -> None: ...

    def gave_up(self, reason: str) -> None: ...


class Operation(NamedTuple):
    """To the store: run this, and settle the future once it is committed."""

    run: Callable[..., Any]
    args: tuple[Any, ...]
    done: asyncio.Future[Any]


class Exited(NamedTuple):
    """To the supervisor: an actor has crashed."""

    address: str
    cause: str


class Adopt(NamedTuple):
    """To the supervisor: this state was committed, so make the actor match it."""

    subscription: Subscription


class Reload(NamedTuple):
    """To the supervisor: a commit may or may not have landed, so ask the store."""

    subscription_id: str


class Runtime:
    def __init__(self, settings: Settings, clock: Clock, host: HostLink) -> None:
        self.settings = settings
        self.clock = clock
        self.host = host
        self.loop = asyncio.get_running_loop()
        # Actors are addressed by name and never by a saved reference, which a restart outdates.
        self.services: dict[str, LoopActor] = {}
        self.subscriptions: dict[str, LoopActor] = {}
        self.restarting: set[str] = set()
        # Subscription actors keep these up to date, so that `status` need not visit each of them.
        self.backoff_levels: Counter[int] = Counter()
        self.crashed_before: set[LoopActor] = set()
        # For each actor in a handler, the number of the message that it is on.
        self.handling: dict[LoopActor, int] = {}
        self.messages_begun = 0
        self.tasks: dict[asyncio.Task[Any], None] = {}
        # Tasks that wait for something outside the actors: the disk, a provider or the Host.
        self.outside: dict[object, asyncio.Task[Any] | None] = {}
        self.on_crash: Callable[[LoopActor, BaseException], None] = lambda actor, error: None
        self.on_activity: Callable[[], None] | None = None
        # Tests set this to be called with an actor's address at each named point.
        self.probe: Callable[[str, str], Awaitable[None]] | None = None
        self._context = contextvars.copy_context()

    def start(self, actor: A, directory: dict[str, LoopActor], name: str) -> A:
        directory[name] = actor
        try:
            actor.on_start()
        except Exception as error:
            actor.exit(error)
        return actor

    def tell(self, address: str, message: Any) -> None:
        if (actor := self.services.get(address)) is not None:
            actor.tell(message)

    def exited(self, actor: LoopActor, error: BaseException | None) -> None:
        if self.services.get(actor.address) is actor:
            del self.services[actor.address]
        if error is not None:
            self.on_crash(actor, error)

    def began(self, actor: LoopActor) -> None:
        self.messages_begun += 1
        self.handling[actor] = self.messages_begun
        if self.on_activity is not None:
            self.on_activity()

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        # A fresh context, so that no task inherits variables from whoever happened to prompt it.
        task = self.loop.create_task(work, context=self._context.copy())
        self.tasks[task] = None
        task.add_done_callback(self.tasks.pop)
        return task

    def query(self, operation: Callable[[Connection, *Ts], T], *args: *Ts) -> asyncio.Future[T]:
        """Run an operation in the store's next commit. Cancelling the wait does not cancel it."""
        done: asyncio.Future[T] = self.loop.create_future()
        if (store := self.services.get(STORE)) is None:
            done.set_exception(StoreUnavailable("The store is restarting. Try again."))
        else:
            store.tell(Operation(operation, args, done))
        return done

    def commit(
        self, address: str, operation: Callable[[Connection, *Ts], T], *args: *Ts
    ) -> Awaitable[T]:
        """A query that writes. Tests can inject a fault before and after it."""
        if self.probe is None:
            return self.query(operation, *args)
        return self._commit_between_points(address, operation, *args)

    async def _commit_between_points(
        self, address: str, operation: Callable[[Connection, *Ts], T], *args: *Ts
    ) -> T:
        await self.point(address, f"before:{operation.__name__}")
        result = await self.query(operation, *args)
        await self.point(address, f"after:{operation.__name__}")
        return result

    async def point(self, address: str, name: str) -> None:
        if self.probe is not None:
            await self.probe(address, name)

    async def persistently(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeat work that needs the store until the store is back."""
        while True:
            try:
                return await attempt()
            except StoreUnavailable:
                await self.clock.sleep(STORE_RETRY_SECONDS)

    async def bounded(self, seconds: float, call: Awaitable[T]) -> T:
        """Await something outside the actors, and raise `TimeoutError` if it takes too long."""
        async with asyncio.timeout(None) as limit:
            timer = self.clock.call_later(seconds, limit.reschedule, 0)
            self.outside[limit] = asyncio.current_task()
            try:
                return await call
            finally:
                del self.outside[limit]
                self.messages_begun += 1
                self.clock.cancel(timer)
