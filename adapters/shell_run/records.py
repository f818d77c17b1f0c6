"""What wakeon needs to know about a command, whoever runs it."""

from typing import Literal, Protocol, runtime_checkable

from wakeon.messages.base import Model

TaskStatus = Literal[
    "starting", "running", "completed", "failed", "timed_out", "cancelled", "orphaned"
]


class TaskRecord(Model):
    # The Session that started it. No other Session's agent may wait on it.
    session_id: str
    status: TaskStatus
    command: str = ""
    exit_code: int | None = None
    # The name of the signal that ended it.
    signal: str | None = None
    output_tail: str = ""
    log_path: str | None = None
    # The command's own process ended, but others that it started have not.
    children_running: bool | None = None
    ended_at: float | None = None


@runtime_checkable
class Tasks(Protocol):
    """A Host's own task records. Call `look_again` when one ends, or polling will find it."""

    async def get(self, task_ref: str) -> TaskRecord | None:
        """None if there is no such task. Any exception means "could not look"."""
