"""The store actor: the only writer. Operations that arrive together share one commit."""

import asyncio
from typing import Any

from wakeon.actors.base import LoopActor
from wakeon.actors.log import warn
from wakeon.actors.runtime import STORE, Operation, Runtime
from wakeon.messages.errors import StoreUnavailable
from wakeon.persistence.database import Database

# Bounds how many actors resume in one turn of the Host's loop.
_MAX_GROUP = 128


class StoreActor(LoopActor):
    """The connection outlives this actor, so a successor's work queues behind any still running."""

    def __init__(self, runtime: Runtime, database: Database) -> None:
        super().__init__(runtime, STORE)
        self._database = database
        self._group: list[Operation] = []
        self.problem: str | None = None

    async def receive(self, message: Operation) -> None:
        self._group.append(message)
        if self.mailbox_depth and len(self._group) < _MAX_GROUP:
            return
        runtime = self.runtime
        await runtime.point(STORE, "before:commit")
        runtime.outside[self] = asyncio.current_task()
        try:
            results, wrote = await self._database.commit(self._group)
        finally:
            del runtime.outside[self]
        await runtime.point(STORE, "after:commit")
        self._note_health(results, wrote)
        for operation, result in zip(self._group, results, strict=True):
            _settle(operation, result)
        self._group = []

    def on_dead_letter(self, message: Operation) -> None:
        _settle(message, StoreUnavailable("The store restarted, and may not have committed this."))

    def on_stop(self) -> None:
        for operation in self._group:
            self.on_dead_letter(operation)

    def describe(self) -> tuple[str, ...]:
        return (self.problem,) if self.problem else ()

    def _note_health(self, results: list[Any], wrote: bool) -> None:
        failure = next((each for each in results if isinstance(each, StoreUnavailable)), None)
        if failure is not None:
            if self.problem is None:
                warn("store_unavailable", cause=str(failure))
            self.problem = str(failure)
        elif wrote:
            self.problem = None


def _settle(operation: Operation, result: Any) -> None:
    if operation.done.done():
        return
    if isinstance(result, Exception):
        operation.done.set_exception(result)
    else:
        operation.done.set_result(result)
