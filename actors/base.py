"""A pykka actor with no thread of its own. Every use of pykka's private names is in this file.

An actor has a task only while it has mail, so an idle one costs a little memory and no time.
Any exception, under `tell` or `ask`, ends the actor and is reported to its supervisor once.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Generator
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar, TypeVarTuple

import pykka
from pykka._envelope import Envelope

if TYPE_CHECKING:
    from sqlite3 import Connection

    from wakeon.actors.runtime import Runtime

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

# Messages handled before the Host's other work gets a turn.
_HANDLED_AT_ONCE = 128


class Reply(pykka.Future[Any]):
    """The future of `ask(message, block=False)`. Await it: blocking would stop the loop."""

    def __init__(self) -> None:
        super().__init__()
        self._future: asyncio.Future[Any] = asyncio.get_running_loop().create_future()

    def set(self, value: Any | None = None) -> None:
        if not self._future.done():
            self._future.set_result(value)

    def set_exception(self, exc_info: Any = None) -> None:
        if not self._future.done():
            self._future.set_exception(pykka.ActorDeadError("the actor died before it replied"))

    def __await__(self) -> Generator[Any, None, Any]:
        return self._future.__await__()


class Mailbox:
    """pykka's inbox and stopped flag in one, since a `threading.Event` alone takes a kilobyte."""

    __slots__ = ("actor", "queue")

    def __init__(self) -> None:
        self.actor: LoopActor | None = None
        self.queue: deque[Envelope[Any]] | None = None

    def put(self, envelope: Envelope[Any], /) -> None:
        assert self.actor is not None
        if self.queue is None:
            self.queue = deque()
            self.actor._start_actor_loop()
        self.queue.append(envelope)

    def get(self) -> Envelope[Any]:
        assert self.queue is not None
        return self.queue.popleft()

    def empty(self) -> bool:
        return not self.queue

    def is_set(self) -> bool:
        return self.actor is None


class LoopActor(pykka.Actor):
    """Use it only on the runtime's loop, and start it with `Runtime.start`."""

    actor_inbox: Mailbox
    # Messages of these types that wait in the mailbox are replaced by an equally keyed newer one.
    superseded: ClassVar[tuple[type, ...]] = ()

    def __init__(self, runtime: "Runtime", address: str) -> None:
        # pykka's own __init__ would mint a UUID and an Event, and its `start` would enter a global
        # registry that removes in linear time and that the Host shares.
        self.runtime = runtime
        self.actor_urn = address
        self.actor_inbox = self._create_actor_inbox()
        self.actor_inbox.actor = self
        self.actor_stopped = self.actor_inbox  # type: ignore[assignment]
        self.handler: asyncio.Task[None] | None = None
        self._helpers: dict[asyncio.Task[None], None] | None = None

    @property
    def actor_ref(self) -> pykka.ActorRef[Self]:
        # Made on demand: whatever a parked actor keeps, the Host's garbage collector must visit.
        return pykka.ActorRef(self)

    @staticmethod
    def _create_actor_inbox() -> Mailbox:
        return Mailbox()

    @staticmethod
    def _create_future() -> Reply:
        return Reply()

    def _start_actor_loop(self) -> None:
        self.handler = self.runtime.spawn(self._drain())

    async def receive(self, message: Any) -> Any:
        """Handle one message. The next one waits until this returns."""
        raise NotImplementedError

    def on_dead_letter(self, message: Any) -> None:
        """The actor has stopped with this message unhandled."""

    def describe(self) -> tuple[str, ...]:
        """What `status` should say about this actor. It must not block."""
        return ()

    @property
    def address(self) -> str:
        return self.actor_urn

    @property
    def is_alive(self) -> bool:
        return self.actor_inbox.actor is not None

    @property
    def mailbox_depth(self) -> int:
        return len(self.actor_inbox.queue or ())

    def tell(self, message: Any) -> None:
        """Mail for a dead actor is dropped: its successor starts from the store."""
        mailbox = self.actor_inbox
        if mailbox.actor is None:
            return
        if (queue := mailbox.queue) and isinstance(message, self.superseded):
            for waiting in [each for each in queue if type(each.message) is type(message)]:
                if (merged := self.merge(waiting.message, message)) is not None:
                    queue.remove(waiting)
                    message = merged
        mailbox.put(Envelope(message))

    def merge(self, older: Any, newer: Any) -> Any | None:
        """One message that stands for both, or None if both must be handled."""
        return newer

    async def ask(self, message: Any) -> Any:
        """Raises `pykka.ActorDeadError` if the actor dies first, as a hung one is made to."""
        return await self.actor_ref.ask(message, block=False)

    def run_beside(
        self, work: Callable[..., Coroutine[Any, Any, None]], *args: Any
    ) -> asyncio.Task[None] | None:
        """Do slow work without holding up the mailbox. It and the actor die together."""
        if not self.is_alive:
            return None
        task = self.runtime.spawn(self._linked(work, args))
        # A dict and not a set, so that tasks are cancelled in an order that replays.
        self._helpers = self._helpers or {}
        self._helpers[task] = None
        return task

    def commit(self, operation: Callable[["Connection", *Ts], T], *args: *Ts) -> Awaitable[T]:
        """Run a store operation, between the two points at which tests can inject a fault."""
        return self.runtime.commit(self.address, operation, *args)

    def stop(self) -> None:
        """Stop at once, with no report."""
        self.exit(None)

    def exit(self, error: BaseException | None) -> None:
        if not self.is_alive:
            return
        mailbox = self.actor_inbox
        unhandled, mailbox.actor, mailbox.queue = mailbox.queue or (), None, None
        for task in (self.handler, *(self._helpers or ())):
            if task is not None and task is not asyncio.current_task():
                task.cancel()
        for envelope in unhandled:
            self.on_dead_letter(envelope.message)
            if envelope.reply_to is not None:
                envelope.reply_to.set_exception()
        try:
            self.on_stop()
        finally:
            self.runtime.exited(self, error)

    async def _linked(self, work: Callable[..., Awaitable[None]], args: tuple[Any, ...]) -> None:
        task = asyncio.current_task()
        assert task is not None and self._helpers is not None
        try:
            await work(*args)
        except BaseException as error:
            self.exit(error)
        finally:
            del self._helpers[task]

    async def _drain(self) -> None:
        mailbox, runtime = self.actor_inbox, self.runtime
        handled, envelope = 0, None
        try:
            while mailbox.queue:
                envelope = mailbox.queue.popleft()
                runtime.began(self)
                if runtime.probe is not None:
                    await runtime.probe(self.address, "receive")
                answer = await self.receive(envelope.message)
                if envelope.reply_to is not None:
                    envelope.reply_to.set(answer)
                envelope = None
                handled += 1
                if handled % _HANDLED_AT_ONCE == 0:
                    await asyncio.sleep(0)
            mailbox.queue = self.handler = None
        except BaseException as error:
            if envelope is not None:
                self.on_dead_letter(envelope.message)
                if envelope.reply_to is not None:
                    envelope.reply_to.set_exception()
            self.exit(error)
        finally:
            runtime.handling.pop(self, None)
