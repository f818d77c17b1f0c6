"""The process that watches for workflows: a `WaitSystem` whose Host is the Temporal service."""

import os
from collections.abc import Iterable
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime
from typing import Any, Self

from temporalio import activity
from temporalio.client import Client, WorkflowHandle
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Worker

from wakeon.hosts.temporal import protocol
from wakeon.hosts.temporal.protocol import Order, Report
from wakeon.messages.errors import BadSettings, RequestRefused, UnknownWait
from wakeon.messages.request import Request
from wakeon.messages.validation import parse
from wakeon.messages.views import WaitView
from wakeon.messages.wake import Admission, Admitted, Refused, Wake
from wakeon.system import WaitSystem

_RUN_IS_OVER = Refused("the workflow run is over")
_LAST_LOOK_SECONDS = 1


class Observer:
    """Serves the task queue of each of its `connections`. Give a connection to one observer only.

    `options` go to the `WaitSystem`.
    """

    def __init__(
        self,
        client: Client,
        path: str | os.PathLike[str],
        *,
        connections: Iterable[str],
        queue_prefix: str = protocol.QUEUE_PREFIX,
        **options: Any,
    ) -> None:
        self._connections = sorted(
            {connections} if isinstance(connections, str) else {*connections}
        )
        if not self._connections:
            raise BadSettings('An observer needs `connections`, such as ["github", "signal"].')
        self.waits = WaitSystem(path, host=self, **options)
        self._client = client
        self._queue_prefix = queue_prefix

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self.waits)
            for connection in self._connections:
                queue = protocol.task_queue(self._queue_prefix, connection)
                worker = Worker(self._client, task_queue=queue, activities=[self._keep_wait])
                await stack.enter_async_context(worker)
            self._resources = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._resources.aclose()

    async def admit(self, wake: Wake) -> Admission:
        """Each wait has a signal of its own name, of which the workflow takes only the first."""
        labels = wake.provenance.caller.labels or {}
        if "signal" not in labels:
            return Refused("no workflow registered this wait")
        run = self._client.get_workflow_handle(wake.session_id, run_id=labels["run"])
        try:
            await run.signal(labels["signal"], wake.model_dump(mode="json"))
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            # An earlier offer may be what let the run finish.
            return Admitted() if await _has_received(run, labels["signal"]) else _RUN_IS_OVER
        return Admitted()

    @activity.defn(name=protocol.ACTIVITY)
    async def _keep_wait(self, sent: dict[str, Any]) -> dict[str, Any]:
        order = Order.model_validate(sent)
        try:
            view = await self._find_or_register(order)
        except RequestRefused as error:
            raise ApplicationError(str(error), type="RequestRefused", non_retryable=True) from None
        if order.cancel:
            await self.waits.cancel(view.subscription_id)
        return _report(view).model_dump(mode="json")

    async def _find_or_register(self, order: Order) -> WaitView:
        if order.subscription_id is not None:
            with suppress(UnknownWait):
                return await self.waits.show(order.subscription_id, order.caller)
        # By key first, since the time that is left makes each renewal a different request.
        if earlier := await self.waits.find(order.key, order.caller):
            return earlier
        if foreign := sorted({*protocol.connections_of(order.request)} - {*self._connections}):
            raise RequestRefused(
                "One observer must own every member of a group, and this one does not own "
                f"`{foreign[0]}`. Call `wait_for` once for each, and gather the results."
            )
        request = order.request
        if order.deadline is not None:
            left = max((order.deadline - datetime.now(UTC)).total_seconds(), _LAST_LOOK_SECONDS)
            request = {**parse(Request, request).model_dump(), "timeoutSeconds": left}
        elif order.person_spoke:
            await self.waits.person_spoke(order.caller.session_id)
        try:
            registered = await self.waits.register(request, order.caller, key=order.key)
        except RequestRefused:
            # An attempt that timed out may have gone on, and taken the key first.
            if earlier := await self.waits.find(order.key, order.caller):
                return earlier
            raise
        return await self.waits.show(registered.subscription_id)


def _report(view: WaitView) -> Report:
    wake = dropped = None
    if view.status == "cancelled":
        dropped = "The wait was cancelled on its observer."
    elif view.delivery in ("admitted", "read") or view.held == _RUN_IS_OVER.reason:
        wake = view.wake
    elif view.delivery == "refused":
        dropped = f"The observer's policy withheld the result: {view.held}"
    return Report(
        subscription_id=view.subscription_id,
        title=view.title,
        subjects=tuple(member.title for member in view.members),
        deadline=view.deadline,
        wake=wake,
        dropped=dropped,
    )


async def _has_received(run: WorkflowHandle[Any, Any], signal: str) -> bool:
    try:
        async for event in run.fetch_history_events():
            if event.workflow_execution_signaled_event_attributes.signal_name == signal:
                return True
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
    return False
