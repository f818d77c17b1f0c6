"""`wait_for`, which runs inside a workflow. Its history, not the observer, owns the wait."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, is_cancelled_exception
from temporalio.exceptions import TimeoutError as TimedOut

from wakeon.hosts.modes import stricter
from wakeon.hosts.temporal import protocol
from wakeon.hosts.temporal.protocol import Order, Report
from wakeon.messages.errors import RequestRefused
from wakeon.messages.request import Caller, Mode, Request
from wakeon.messages.subscription import Outcome
from wakeon.messages.wake import Provenance, Wake

# A check adds about ten events to a history that may hold 51,200.
_MOST_CHECKS = 300
_ATTEMPT = timedelta(seconds=30)
_RETRIES = RetryPolicy(maximum_interval=timedelta(seconds=30))
_LAST_LOOK = timedelta(seconds=1)
_RENEWED = (
    "The observer lost its store and the wait was registered again. An event in between may have "
    "been missed, and this result may be about a later rollout, attempt or version."
)
_MOVED_ON = "The observer lost its store, and the request no longer names what it did at first."


async def wait_for(
    request: Request | Mapping[str, Any],
    *,
    mode: Mode = "analyze",
    workspace: str | None = None,
    person_spoke: bool = False,
    check_every: timedelta = timedelta(minutes=5),
    patience: timedelta = timedelta(minutes=10),
    queue_prefix: str = protocol.QUEUE_PREFIX,
) -> Wake:
    """Wait, holding no worker, and return the one wake.

    `check_every` is how soon a lost store is noticed. `patience` is how long an observer may be
    away when the wait begins, and after its deadline. `person_spoke` restarts the count of
    consecutive wakes. A wait that cannot begin raises an `ApplicationError`, whose `type` is
    `RequestRefused` or `Unavailable` and whose `message` can be shown to a model.
    """
    info, signal = workflow.info(), f"wakeon.wake.{workflow.uuid4()}"
    asked = request.model_dump(mode="json") if isinstance(request, Request) else dict(request)
    labels = {"run": info.run_id, "signal": signal}
    caller = Caller(session_id=info.workflow_id, workspace=workspace, mode=mode, labels=labels)
    order = Order(request=asked, caller=caller, key=signal, person_spoke=person_spoke)
    try:
        connection = protocol.connections_of(asked)[0]
    except RequestRefused as error:
        raise ApplicationError(str(error), type="RequestRefused", non_retryable=True) from None
    wait = _Wait(order, protocol.task_queue(queue_prefix, connection), check_every, patience)

    # Never removed: a `finally` also runs when a stopped worker's copy of this workflow is
    # collected as garbage, and could then take the handler from the copy that is running.
    workflow.set_signal_handler(signal, wait.receive)
    try:
        return await wait.run()
    except asyncio.CancelledError:
        await wait.cancel()
        raise


class _Wait:
    def __init__(
        self, order: Order, queue: str, check_every: timedelta, patience: timedelta
    ) -> None:
        self._order, self._queue = order, queue
        self._check_every, self._patience = check_every, patience
        self._began = workflow.now()
        self._received: dict[str, Wake] = {}
        # The subscriptions known to stand for this wait: one, unless a store was lost.
        self._trusted: list[str] = []

    def receive(self, sent: dict[str, Any]) -> None:
        wake = Wake.model_validate(sent)
        self._received.setdefault(wake.subscription_id, wake)

    async def run(self) -> Wake:
        # In a task, because awaiting an activity as it ends can swallow a cancellation.
        keeping = asyncio.create_task(self._keep())
        try:
            await workflow.wait_condition(lambda: self._wake() is not None or keeping.done())
            wake = self._wake() or keeping.result()
        finally:
            keeping.cancel()
        if wake.subscription_id != self._trusted[0]:
            return wake.model_copy(update={"notes": (*wake.notes, _RENEWED), "stale": True})
        return wake

    def _wake(self) -> Wake | None:
        return next(
            (self._received[each] for each in self._trusted if each in self._received), None
        )

    async def cancel(self) -> None:
        """The same order, so that it also stops a registration that is still on its way."""
        self._order = self._order.model_copy(update={"cancel": True})
        with suppress(ApplicationError):
            await self._send(min(_ATTEMPT, self._patience))

    async def _keep(self) -> Wake:
        report = first = await self._send(self._patience)
        self._trusted = [first.subscription_id, *self._received]
        deadline = first.deadline
        while report.wake is None:
            if report.dropped:
                return self._own_wake(first, "invalidated", report.dropped)
            pause = max(self._check_every, (deadline - self._began) / _MOST_CHECKS)
            if (left := deadline - workflow.now()) > timedelta():
                pause = min(pause, left + _LAST_LOOK)
            await workflow.sleep(pause)
            known = {"subscription_id": report.subscription_id, "deadline": deadline}
            self._order = self._order.model_copy(update=known)
            try:
                report = await self._send(_until(deadline) + self._patience)
            except ApplicationError as error:
                return self._own_wake(first, "failed", error.message)
            if report.subjects != first.subjects:
                # As when a pull request's head has moved: its result would be for other code.
                await self.cancel()
                return self._own_wake(first, "invalidated", _MOVED_ON)
            self._trusted.append(report.subscription_id)
        return report.wake

    async def _send(self, within: timedelta) -> Report:
        try:
            answer = await workflow.execute_activity(
                protocol.ACTIVITY,
                self._order.model_dump(mode="json"),
                task_queue=self._queue,
                schedule_to_close_timeout=within,
                start_to_close_timeout=_ATTEMPT,
                retry_policy=_RETRIES,
            )
        except ActivityError as error:
            if is_cancelled_exception(error):
                raise asyncio.CancelledError from None
            raise _explained(error, self._queue) from None
        return Report.model_validate(answer)

    def _own_wake(self, first: Report, outcome: Outcome, summary: str) -> Wake:
        """For an end that no observer will report."""
        request, caller = self._order.request, self._order.caller
        provenance = Provenance(
            source=str(request["source"]),
            connection=request.get("connection"),
            resource=None,
            condition=request["condition"].get("type"),
            title=first.title,
            caller=caller,
            registered_at=self._began,
            ended_at=workflow.now(),
        )
        return Wake(
            id=f"wake_{first.subscription_id}",
            subscription_id=first.subscription_id,
            session_id=caller.session_id,
            turn_id=str(workflow.uuid4()),
            mode=stricter(caller.mode, "analyze"),
            outcome=outcome,
            verdict="neutral",
            reason=request.get("reason", ""),
            summary=summary,
            evidence={},
            resource_version="",
            provenance=provenance,
        )


def _until(deadline: datetime) -> timedelta:
    return max(deadline - workflow.now(), _LAST_LOOK)


def _explained(error: ActivityError, queue: str) -> ApplicationError:
    cause = error.cause
    if isinstance(cause, ApplicationError) and cause.type == "RequestRefused":
        return ApplicationError(cause.message, type="RequestRefused", non_retryable=True)
    # A timeout holds the failure of the last attempt, if there was one.
    if isinstance(cause, TimedOut):
        cause = cause.cause
    problem = cause.message if isinstance(cause, ApplicationError) else "No observer answered."
    return ApplicationError(f"{problem} Its task queue is `{queue}`.", type="Unavailable")
