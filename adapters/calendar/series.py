"""Expand one meeting's events into occurrences, and find a pinned one again."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, date, datetime, time, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

import recurring_ical_events

from wakeon.adapters.calendar.checks import check
from wakeon.adapters.calendar.document import NO_UID, Document, plain
from wakeon.adapters.calendar.occurrence import Occurrence, Slot
from wakeon.adapters.contract import CouldNotLook
from wakeon.messages.text import one_line

DAY = 86_400
HORIZON_DAYS = 400

# Wider than any difference between two zones.
_MARGIN = 2 * DAY
_MAX_TITLE = 200


@contextmanager
def series(document: Document, uid: str, zone: str | None) -> Iterator["Series"]:
    try:
        with document.only(uid) as calendar:
            yield Series(calendar, uid, zone)
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        # The libraries' messages quote the event, which may be private.
        cause = f"the meeting's times or recurrence are malformed ({type(error).__name__})"
        raise CouldNotLook(cause) from None


class Series:
    """All events with one UID: a single meeting, or a rule and its exceptions."""

    def __init__(self, calendar: Any, uid: str, zone: str | None) -> None:
        self._uid = uid
        self._events = calendar.walk("VEVENT")
        for component in calendar.walk():
            check(component)
        masters = [each for each in self._events if "RECURRENCE-ID" not in each]
        self._master = max(masters, key=lambda each: each.get("SEQUENCE", -1), default=None)
        self._overrides = [each for each in self._events if "RECURRENCE-ID" in each]
        # Events with no UID share only a title, so each is known by its start.
        self._has_uid = not uid.startswith(NO_UID)
        self.recurs = (len(masters) > 1 and not self._has_uid) or any(
            name in each for each in self._events for name in ("RRULE", "RDATE", "RECURRENCE-ID")
        )
        self._is_cancelled = str(calendar.get("METHOD", "")).upper() == "CANCEL" or (
            self._has_uid and self._master is not None and _is_cancelled(self._master)
        )
        self._zone = ZoneInfo(zone) if zone else _declared_zone(calendar)
        self._query = recurring_ical_events.of(calendar)

    def first(self) -> Occurrence | None:
        """A single meeting, or where its series begins if it has become one."""
        if self._master is None:
            return None
        start = self._master["DTSTART"].dt
        found = self._around(start)
        found = [each for each in found if each.slot.original == self._key(start)] or found
        return replace(found[0], slot=Slot(self._uid)) if found else None

    def next(self, edge: str, now: float, title: str | None = None) -> Occurrence | None:
        """The first occurrence whose `start` or `end` is still to come."""
        for days in (8, HORIZON_DAYS):
            for each in self._between(now, now + days * DAY) if self.recurs else [self.first()]:
                if each and self._counts(each, title) and getattr(each, edge) > now:
                    return self._dated(each)
        return None

    def last(self, now: float, title: str | None = None) -> Occurrence | None:
        """The latest occurrence that has begun, and was not over a day ago."""
        found = self._between(now - DAY, now) if self.recurs else [self.first()]
        recent = [each for each in found if each and each.start <= now < each.end + DAY]
        counted = [each for each in recent if self._counts(each, title)]
        return self._dated(counted[-1]) if counted else None

    def find(self, slot: Slot) -> Occurrence | None:
        if slot.original is None:
            return self.first()
        original = datetime.fromisoformat(slot.original)
        nearby = self._around(original)
        # An occurrence that was moved has left its old window entirely.
        for override in self._overrides:
            was, now = override["RECURRENCE-ID"], override["DTSTART"].dt
            if "RANGE" in was.params:
                nearby += self._around(original + (self._aware(now) - self._aware(was.dt)))
            elif abs(self._aware(was.dt) - self._aware(original)).total_seconds() < _MARGIN:
                nearby += self._around(now)
        if exact := [each for each in nearby if each.slot.original == slot.original]:
            return exact[0]
        same_day = {each for each in nearby if slot.day and self._day(each.slot) == slot.day}
        return same_day.pop() if len(same_day) == 1 else None

    def _counts(self, occurrence: Occurrence, title: str | None) -> bool:
        """A series' title names all of it. The title of one occurrence names only that."""
        titles = (occurrence.title, _title(self._master or {}))
        is_named = title is None or plain(one_line(title, _MAX_TITLE)) in map(plain, titles)
        return is_named and not occurrence.is_cancelled

    def _dated(self, occurrence: Occurrence) -> Occurrence:
        if (slot := occurrence.slot).original is None:
            return occurrence
        day, nearby = self._day(slot), self._around(datetime.fromisoformat(slot.original))
        is_alone = all(each.slot == slot or self._day(each.slot) != day for each in nearby)
        return replace(occurrence, slot=replace(slot, day=day if is_alone else None))

    def _around(self, moment: date) -> list[Occurrence]:
        instant = self._aware(moment).timestamp()
        return self._between(instant - _MARGIN, instant + _MARGIN)

    def _between(self, start: float, end: float) -> list[Occurrence]:
        """By start. It includes a margin, as times with no zone are compared as if in UTC."""
        span = (datetime.fromtimestamp(each, UTC) for each in (start - DAY, end + DAY))
        return sorted(map(self._occurrence, self._query.between(*span)), key=lambda it: it.start)

    def _occurrence(self, event: Any) -> Occurrence:
        start, end = (self._aware(event[name].dt) for name in ("DTSTART", "DTEND"))
        return Occurrence(
            Slot(self._uid, self._key(event["RECURRENCE-ID"].dt)),
            _title(event),
            start.timestamp(),
            end.timestamp(),
            start.isoformat(" ", "minutes"),
            end.isoformat(" ", "minutes"),
            self._is_cancelled or _is_cancelled(event),
            self._zone is None and _zone_of(event["DTSTART"].dt) is None,
        )

    def _key(self, original: date) -> str:
        """One spelling for an original start. Exchange gives an all-day one as a midnight."""
        model = self._master["DTSTART"].dt if self._master and self._has_uid else original
        if not isinstance(model, datetime):
            return original.strftime("%Y-%m-%d")
        if not isinstance(original, datetime):
            original = datetime.combine(original, model.time())
        if model.tzinfo is None:
            return original.replace(tzinfo=None).isoformat()
        return original.replace(tzinfo=original.tzinfo or model.tzinfo).astimezone(UTC).isoformat()

    def _day(self, slot: Slot) -> str:
        original = datetime.fromisoformat(slot.original or "")
        if original.tzinfo is not None:
            zone = _zone_of((self._master or self._events[0])["DTSTART"].dt)
            original = original.astimezone(zone or self._zone)
        return original.date().isoformat()

    def _aware(self, moment: date) -> datetime:
        if not isinstance(moment, datetime):
            moment = datetime.combine(moment, time())
        if moment.tzinfo is not None:
            return moment
        return moment.replace(tzinfo=self._zone) if self._zone else moment.astimezone()


def _title(event: Any) -> str:
    return one_line(str(event.get("SUMMARY", "")), _MAX_TITLE)


def _is_cancelled(event: Any) -> bool:
    return str(event.get("STATUS", "")).strip().upper() in ("CANCELLED", "CANCELED")


def _zone_of(moment: date) -> tzinfo | None:
    return moment.tzinfo if isinstance(moment, datetime) else None


def _declared_zone(calendar: Any) -> tzinfo | None:
    try:
        return ZoneInfo(str(calendar["X-WR-TIMEZONE"]))
    except (LookupError, ValueError, OSError):
        return None
