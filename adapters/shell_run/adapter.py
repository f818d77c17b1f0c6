"""Observes commands: the built-in runner's, and those in a Host's own records."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import ClassVar, Literal

from pydantic import Field

from wakeon.adapters.contract import (
    Adapter,
    Caller,
    Condition,
    Connection,
    Context,
    CouldNotLook,
    Evaluation,
    Pending,
    Pin,
    RequestRefused,
    Resource,
    Satisfied,
    Watch,
)
from wakeon.adapters.shell_run.records import TaskRecord, Tasks
from wakeon.adapters.shell_run.runner import TAIL_BYTES, Runner
from wakeon.messages.text import one_line

# Each costs a file descriptor of the Host's. Commands beyond these are polled.
MAX_WATCHED_COMMANDS = 200

_RUNNING = Pending("running")


class Command(Resource):
    task_ref: str = Field(min_length=1, max_length=1_000)


class Terminal(Condition):
    """The command has ended, in any way."""

    type: Literal["terminal"] = "terminal"


class ShellRunConnection(Connection, arbitrary_types_allowed=True):
    tasks: Tasks | None = None


class ShellRunAdapter(Adapter[Command, Terminal, ShellRunConnection]):
    """A background command that this Session started."""

    source = "shell_run"
    resource = Command
    conditions = (Terminal,)
    settings = ShellRunConnection
    example: ClassVar = {"resource": {"taskRef": "task-123"}, "condition": {"type": "terminal"}}
    local = True
    lasting = True
    concurrency = 8

    def __init__(self, context: Context[ShellRunConnection]) -> None:
        super().__init__(context)
        self._runner = Runner(context.store_path)
        self._pipes: dict[str, int] = {}
        self._unwatched: set[str] = set()

    async def pin(self, resource: Command, condition: Terminal, caller: Caller) -> Pin:
        ref = resource.task_ref
        task = await self.read(ref, ())
        # One answer for both, so that a Session cannot probe for another's tasks.
        if task is None or (caller.role == "agent" and task.session_id != caller.session_id):
            raise RequestRefused(
                f"This Session has no task `{one_line(ref, 200)}`. Start the command in the "
                "background first, and pass the reference that this returns."
            )
        title = one_line(task.command or ref, 120)
        return Pin(ref, title, task.session_id, progress=_RUNNING.progress, resource_type="task")

    async def read(
        self, key: str, watches: Sequence[Watch[Command, Terminal]]
    ) -> TaskRecord | None:
        try:
            if task := self._runner.find(key):
                # A few small local files: quicker than a hand-over to a thread.
                fields = task.record()
                # A result that is seen long after the exit still needs its log.
                task.keep()
                return None if fields is None else TaskRecord.model_validate(fields)
            tasks = self.context.settings.tasks
            return None if tasks is None else await tasks.get(key)
        except Exception as error:
            raise CouldNotLook(f"the task could not be read ({type(error).__name__})") from error

    def evaluate(self, watch: Watch[Command, Terminal], snapshot: TaskRecord | None) -> Evaluation:
        task = snapshot
        if task is None or task.session_id != watch.pinned:
            task = TaskRecord(session_id=watch.pinned, status="orphaned")
        if task.status in ("starting", "running"):
            return _RUNNING
        succeeded = task.status == "completed" and task.exit_code in (0, None)
        evidence = task.model_dump(exclude={"session_id", "ended_at"}, exclude_none=True)
        return Satisfied(
            _summary(task),
            "success" if succeeded else "failure",
            evidence | {"exitCode": task.exit_code, "outputTail": task.output_tail[-TAIL_BYTES:]},
            version=task.status,
            event_id=f"{watch.key} ended",
            occurred_at=task.ended_at,
        )

    def attach(self, key: str) -> None:
        if (task := self._runner.find(key)) is None:
            return
        self._unwatched.add(key)
        if len(self._pipes) < MAX_WATCHED_COMMANDS:
            with suppress(OSError):
                self._pipes[key] = task.open_alive()
                asyncio.get_running_loop().add_reader(self._pipes[key], self._ended, key)
                self._unwatched.remove(key)

    def detach(self, key: str) -> None:
        self._unwatched.discard(key)
        if (pipe := self._pipes.pop(key, None)) is not None:
            asyncio.get_running_loop().remove_reader(pipe)
            os.close(pipe)

    def notes(self) -> Sequence[str]:
        return [f"polling only for {len(self._unwatched)} commands"] if self._unwatched else []

    async def prune(self, before: float) -> None:
        # A Host that runs no commands is spared the thread.
        if self._runner.folder.exists():
            await asyncio.to_thread(self._runner.prune, before)

    async def forget_session(self, session_id: str) -> None:
        await asyncio.to_thread(self._runner.forget_session, session_id)

    def _ended(self, key: str) -> None:
        self.detach(key)
        self.context.hint(key)


def _summary(task: TaskRecord) -> str:
    if task.status == "orphaned":
        return "The command's runner was lost, so its exit status is unknown. It was not rerun"
    how = {
        "completed": "completed",
        "failed": "failed",
        "timed_out": "was stopped at its time limit",
        "cancelled": "was cancelled",
    }[task.status]
    summary = f"The command {how}"
    if task.signal:
        summary += f" ({task.signal})"
    elif task.exit_code is not None:
        summary += f" with exit code {task.exit_code}"
    return summary + ("; processes that it started still run" if task.children_running else "")
