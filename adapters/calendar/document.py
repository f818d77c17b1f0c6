"""Index an iCalendar document by UID and title, and parse only the events that are asked for.

Years of meetings take seconds to parse, and some feeds differ at every fetch. This way a broken
event that no one waits for is harmless too.
"""

import re
import threading
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import icalendar
from icalendar.parser import Contentline
from icalendar.timezone import tzp

from wakeon.adapters.contract import CouldNotLook

# Stands in for the UID of events that have none, in front of their title.
NO_UID = "no UID: "

_BOUNDARY = re.compile(r"\n(BEGIN|END):(VCALENDAR|VEVENT|VALARM)[ \t]*(?=\n)", re.I)
_NAMING = re.compile(r"\n((?:UID|SUMMARY)[:;].*)", re.I)
_NESTING = {"VCALENDAR": [], "VEVENT": ["VCALENDAR"]}
_zones_lock = threading.Lock()


class Document:
    def __init__(self, data: bytes) -> None:
        # A fold may fall inside a character, so unfolding comes before decoding.
        lines = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        text = lines.replace(b"\n ", b"").replace(b"\n\t", b"").decode("utf-8-sig", "replace")
        self._frame, events = _split(f"\n{text.strip()}\n")
        self._events: dict[str, list[str]] = defaultdict(list)
        # For each title in its plain form, the UIDs that bear it and how they spell it.
        self.titles: dict[str, dict[str, str]] = defaultdict(dict)
        for event in events:
            names = dict(map(_property, _NAMING.findall(event)))
            title = names.get("SUMMARY", "")
            uid = names.get("UID") or NO_UID + plain(title)
            self._events[uid].append(event)
            self.titles[plain(title)][uid] = title

    def __contains__(self, uid: str) -> bool:
        return uid in self._events

    @contextmanager
    def only(self, uid: str) -> Iterator[icalendar.Calendar]:
        """The calendar with one meeting's events. Its times hold inside the block only."""
        lines = "".join([self._frame, *self._events[uid], "\nEND:VCALENDAR\n"]).split("\n")
        text = "\n".join(map(str.rstrip, lines))
        # icalendar remembers zones by name for the whole process, and Exchange gives every
        # custom zone the same name. Choosing the provider again is what makes it forget.
        with _zones_lock:
            tzp.use(tzp.name)
            try:
                yield icalendar.Calendar.from_ical(text.encode())
            finally:
                tzp.use(tzp.name)


def plain(title: str) -> str:
    composed = unicodedata.normalize("NFKC", title).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return " ".join(composed.casefold().split())


def _split(text: str) -> tuple[str, list[str]]:
    """What surrounds the events, up to the last line, and each event without its alarms."""
    if not text[:20].upper().startswith("\nBEGIN:VCALENDAR"):
        raise CouldNotLook("it is not iCalendar text in UTF-8, which begins with BEGIN:VCALENDAR")
    frame, events, event, position = ["BEGIN:VCALENDAR"], [], [], 0
    inside: list[str] = []
    for found in _BOUNDARY.finditer(text):
        begins, name = found[1].upper() == "BEGIN", found[2].upper()
        if inside == ["VCALENDAR"]:
            frame.append(text[position : found.start()])
        elif inside[-1:] == ["VEVENT"]:
            event.append(text[position : found.start()])
        position = found.end()
        if begins and inside == _NESTING.get(name, inside):
            inside.append(name)
        elif begins or not inside or inside.pop() != name:
            raise CouldNotLook(f"it has a {found[0].strip()} out of place")
        elif name == "VEVENT":
            events.append("".join(["\nBEGIN:VEVENT", *event, "\nEND:VEVENT"]))
            event = []
    if inside or not position or text[position:].strip():
        raise CouldNotLook("it is cut short: it does not end with END:VCALENDAR")
    return "".join(frame), events


def _property(line: str) -> tuple[str, str]:
    name, _, value = line.partition(":")
    if ";" in name or "\\" in value:
        try:
            name, _, value = Contentline(line).parts()  # type: ignore[no-untyped-call]
        except ValueError:
            raise CouldNotLook("it has a UID or SUMMARY line that is malformed") from None
    return name.upper(), value.strip()
