"""`BlockingWaitSystem`: the same calls, for a Host with no event loop."""

import asyncio
import functools
import inspect
import os
import queue
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from wakeon.actors.log import warn
from wakeon.host import Host
from wakeon.messages.errors import Unavailable
from wakeon.system import WaitSystem

P = ParamSpec("P")
T = TypeVar("T")

_NOT_OPEN = "This BlockingWaitSystem is not open. Use it in a `with` block."


def _blocking(
    method: Callable[Concatenate[WaitSystem, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["BlockingWaitSystem", P], T]:
    def call(self: "BlockingWaitSystem", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._await(lambda: method(self._system, *args, **kwargs))

    functools.update_wrapper(call, method)
    return call


class BlockingWaitSystem:
    """Runs a `WaitSystem` on a thread of its own. Any thread may call it, also from `admit`."""

    def __init__(self, path: str | os.PathLike[str], *, host: Host, **options: Any) -> None:
        """The options are those of `WaitSystem`."""
        self._system = WaitSystem(path, host=host, **options)
        self._loop: asyncio.AbstractEventLoop | None = None
        # Held to hand the loop a call and to stop it, so that no call is left on a stopped loop.
        self._handover = threading.Lock()

    register = _blocking(WaitSystem.register)
    run = _blocking(WaitSystem.run)
    signal = _blocking(WaitSystem.signal)
    look_again = _blocking(WaitSystem.look_again)
    cancel = _blocking(WaitSystem.cancel)
    pause = _blocking(WaitSystem.pause)
    resume = _blocking(WaitSystem.resume)
    confirm = _blocking(WaitSystem.confirm)
    collect = _blocking(WaitSystem.collect)
    redeliver = _blocking(WaitSystem.redeliver)
    session_idle = _blocking(WaitSystem.session_idle)
    person_spoke = _blocking(WaitSystem.person_spoke)
    waiting = _blocking(WaitSystem.waiting)
    delete_session = _blocking(WaitSystem.delete_session)
    find = _blocking(WaitSystem.find)
    show = _blocking(WaitSystem.show)
    list_waits = _blocking(WaitSystem.list_waits)
    result = _blocking(WaitSystem.result)
    status = _blocking(WaitSystem.status)
    tool_definitions = _blocking(WaitSystem.tool_definitions)
    call_tool = _blocking(WaitSystem.call_tool)

    def __enter__(self) -> Self:
        self.open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def open(self) -> None:
        if self._loop is not None:
            raise Unavailable("This BlockingWaitSystem is open already.")
        self._loop, self._pid = asyncio.new_event_loop(), os.getpid()
        self._stopping = asyncio.Event()
        self._news: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._system._link.notify = self._notify
        self._thread = threading.Thread(target=self._serve, name="wakeon", daemon=True)
        self._thread.start()
        threading.Thread(target=_relay, args=[self._news], name="wakeon-news", daemon=True).start()
        try:
            self._await(self._system.open)
        except BaseException:
            self.close()
            raise

    def close(self, drain_seconds: float = 5) -> None:
        if self._loop is None or os.getpid() != self._pid:
            return
        self._refuse_own_thread()
        try:
            with suppress(Unavailable):  # Another thread has closed it.
                self._await(lambda: self._system.close(drain_seconds))
        finally:
            with self._handover:
                if (loop := self._loop) is not None:
                    self._loop = None
                    self._news.put(None)
                    loop.call_soon_threadsafe(self._stopping.set)
            self._thread.join()

    def _notify(self, callback: Callable[[Any], object], news: Any) -> None:
        if inspect.iscoroutinefunction(callback):
            self._system._link.notify_on_loop(callback, news)
        else:
            # Plain callbacks get a thread of their own, from which they may call back in.
            self._news.put(lambda: callback(news))

    def _serve(self) -> None:
        loop = self._loop
        assert loop is not None
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(self._stopping.wait())

    def _await(self, call: Callable[[], Coroutine[Any, Any, T]]) -> T:
        if self._loop is None:
            raise Unavailable(_NOT_OPEN)
        if os.getpid() != self._pid:
            raise Unavailable("A WaitSystem does not survive fork(). Open it after forking.")
        self._refuse_own_thread()
        with self._handover:
            if (loop := self._loop) is None:
                raise Unavailable(_NOT_OPEN)
            answer = asyncio.run_coroutine_threadsafe(call(), loop)
        try:
            return answer.result()
        except CancelledError:
            raise Unavailable("This BlockingWaitSystem was closed during the call.") from None

    def _refuse_own_thread(self) -> None:
        if threading.current_thread() is self._thread:
            raise RuntimeError("A policy or an async admit cannot make a blocking call to wakeon.")


def _relay(news: "queue.SimpleQueue[Callable[[], object] | None]") -> None:
    while (callback := news.get()) is not None:
        try:
            callback()
        except Exception as error:
            warn("host_callback_failed", error)
