"""One meeting, as it is scheduled now. This module does without the extra."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Slot:
    """What identifies an occurrence, however it is moved."""

    uid: str
    # For a series, the original start in ISO form: a day, a time with no zone, or one in UTC.
    original: str | None = None
    # The day on which it was its series' only occurrence. If the whole series is given another
    # hour, every original start changes, and the day is what remains.
    day: str | None = None


@dataclass(frozen=True)
class Occurrence:
    slot: Slot
    title: str
    start: float
    end: float
    # The same two in the meeting's own zone, for people.
    start_text: str
    end_text: str
    is_cancelled: bool
    # It has no zone, and neither the calendar nor the connection gave one.
    in_machine_zone: bool
