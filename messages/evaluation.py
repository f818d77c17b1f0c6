"""What an adapter concludes from a read. "Could not look" is an exception, never one of these."""

from typing import Any, Literal

from wakeon.messages.base import record

Verdict = Literal["success", "failure", "neutral"]


@record
class Pending:
    """Not yet. A change of `progress` or `version` resets the polling backoff."""

    progress: str
    # JSON data for a live display, and for the wake if the wait expires: what is still missing.
    detail: Any = None
    version: str = ""
    # JSON data that the next evaluation finds in `watch.cursor`. None keeps the current one.
    cursor: Any = None
    # Bounds, in seconds, on the time to the next look. The backoff decides between them.
    look_within: float | None = None
    look_after: float | None = None


@record
class Satisfied:
    """The condition holds. Red CI is satisfied too, with the verdict `failure`."""

    summary: str
    verdict: Verdict = "neutral"
    evidence: dict[str, Any] | None = None
    version: str = ""
    # The provider's id for the deciding event, which is kept as a receipt, and its time.
    event_id: str | None = None
    occurred_at: float | None = None


@record
class Invalidated:
    """The condition can no longer come true, as when a commit is superseded."""

    summary: str
    evidence: dict[str, Any] | None = None
    version: str = ""
    event_id: str | None = None
    occurred_at: float | None = None


Evaluation = Pending | Satisfied | Invalidated
