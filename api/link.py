"""Joins a Host and its policy to the actors, and keeps the Host's faults out of them."""

import asyncio
import inspect
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from wakeon.actors.log import warn
from wakeon.adapters.contract import AnyWatch, CouldNotLook
from wakeon.host import Host
from wakeon.messages.text import one_line
from wakeon.messages.views import Change
from wakeon.messages.wake import Admission, Busy, Refused, Wake
from wakeon.policy import Allow, Policy

MAX_WAKES_PER_TURN = 20
_ASYNC_OFFERS, _THREADED_OFFERS = 10_000, 32
# Threads in a blocking `admit`, with those that timed out and never came back.
MAX_THREADS = 256

Notify = Callable[[Callable[[Any], object], Any], None]


class Link:
    def __init__(self, host: Host, policy: Policy) -> None:
        together = getattr(host, "admit_together", None)
        self._admit: Callable[[Any], Any] = together or host.admit
        self._is_async = inspect.iscoroutinefunction(self._admit)
        self._host = host
        self._policy = policy
        self._on_change = getattr(host, "changed", None)
        self.notify: Notify = self.notify_on_loop
        self._threads: dict[str, Future[Any]] = {}
        self._notifications: set[asyncio.Future[Any]] = set()
        self.wakes_per_turn = MAX_WAKES_PER_TURN if together else 1
        self.offers_at_once = _ASYNC_OFFERS if self._is_async else _THREADED_OFFERS
        # Set for whoever follows a subscription, when it changes.
        self.followers: dict[str, set[asyncio.Event]] = {}

    async def offer(self, wakes: Sequence[Wake]) -> Admission:
        offered = list(wakes) if self.wakes_per_turn > 1 else wakes[0]
        if self._is_async:
            answer = await self._admit(offered)
        else:
            answer = await self._offer_in_thread(wakes[0].session_id, offered)
            if inspect.isawaitable(answer):
                answer = await answer
        if not isinstance(answer, Admission):
            raise TypeError("admit must return Admitted(), Busy() or Refused()")
        return answer

    def deduplicates(self, wake: Wake) -> bool:
        return self._can("deduplicates", wake)

    def takes_together(self, wake: Wake) -> bool:
        return self._can("takes_together", wake)

    def denies_observing(self, watch: AnyWatch) -> str | None:
        try:
            decision = self._policy.may_observe(watch)
        except Exception as error:
            raise CouldNotLook(f"the policy raised {type(error).__name__}") from error
        if isinstance(decision, Allow):
            return None
        return f"Observing this is not allowed: {decision.reason}"

    def authorise(self, wake: Wake) -> Wake | Refused:
        if not isinstance(decision := self._policy.may_follow_up(wake), Allow):
            return Refused(decision.reason)
        if wake.mode == "continue" and not isinstance(acting := self._policy.may_act(wake), Allow):
            note = one_line(f"This Turn may only analyze: {acting.reason}")
            return wake.model_copy(update={"mode": "analyze", "notes": (*wake.notes, note)})
        return wake

    def changed(self, subscription_id: str, session_id: str, kind: Any) -> None:
        for follower in self.followers.get(subscription_id, ()):
            follower.set()
        if self._on_change is not None:
            change = Change(subscription_id=subscription_id, session_id=session_id, kind=kind)
            self.notify(self._on_change, change)

    def gave_up(self, reason: str) -> None:
        self.release_followers()
        if callback := getattr(self._host, "gave_up", None):
            self.notify(callback, reason)

    def release_followers(self) -> None:
        for followers in self.followers.values():
            for follower in followers:
                follower.set()

    def _can(self, ability: str, wake: Wake) -> bool:
        ask = getattr(self._host, ability, True)
        try:
            return bool(ask(wake) if callable(ask) else ask)
        except Exception as error:
            warn("host_callback_failed", error, callback=ability)
            return False

    async def _offer_in_thread(self, session_id: str, offered: Any) -> Any:
        """A thread cannot be cancelled, so one that overran holds up its own Session alone."""
        if session_id in self._threads:
            return Busy("the Host's last admit for this Session has not returned")
        if len(self._threads) >= MAX_THREADS:
            return Busy(f"{MAX_THREADS} calls of the Host's admit have not returned")
        answer = self._threads[session_id] = Future()
        answer.set_running_or_notify_cancel()

        def call() -> None:
            try:
                try:
                    result = self._admit(offered)
                finally:
                    del self._threads[session_id]
            except BaseException as error:
                answer.set_exception(error if isinstance(error, Exception) else RuntimeError())
            else:
                answer.set_result(result)

        threading.Thread(target=call, name="wakeon-admit", daemon=True).start()
        return await asyncio.wrap_future(answer)

    def notify_on_loop(self, callback: Callable[[Any], object], news: Any) -> None:
        try:
            if inspect.isawaitable(result := callback(news)):
                task = asyncio.ensure_future(result)
                self._notifications.add(task)
                task.add_done_callback(self._notifications.discard)
        except Exception as error:
            warn("host_callback_failed", error)
