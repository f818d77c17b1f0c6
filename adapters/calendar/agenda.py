"""Choose the occurrence that a request means, and look it up again. All of it blocks."""

import difflib
from typing import Literal

from wakeon.adapters.calendar.document import Document, plain
from wakeon.adapters.calendar.occurrence import Occurrence, Slot
from wakeon.adapters.calendar.series import HORIZON_DAYS, series
from wakeon.adapters.contract import CouldNotLook, RequestRefused
from wakeon.messages.text import one_line

Edge = Literal["start", "end"]

_MAX_NAMESAKES = 2_000


class Agenda:
    """One version of a calendar."""

    def __init__(self, data: bytes, zone: str | None) -> None:
        self._document = Document(data)
        self._zone = zone
        self._found: dict[Slot, Occurrence | CouldNotLook | None] = {}

    def find(self, slot: Slot) -> Occurrence | CouldNotLook | None:
        """None if the occurrence is gone."""
        if slot not in self._found and slot.uid in self._document:
            try:
                with series(self._document, slot.uid, self._zone) as events:
                    self._found[slot] = events.find(slot)
            except CouldNotLook as error:
                self._found[slot] = error
        return self._found.get(slot)

    def by_uid(self, uid: str, edge: Edge, now: float) -> Occurrence:
        if uid not in self._document:
            raise RequestRefused(
                f"The calendar has no meeting with the UID `{one_line(uid, 100)}`."
            )
        with series(self._document, uid, self._zone) as events:
            found = (
                (events.next(edge, now) or events.last(now)) if events.recurs else events.first()
            )
        if found is None or found.is_cancelled:
            raise _nothing_ahead(uid)
        return found

    def by_title(self, title: str, edge: Edge, now: float) -> Occurrence:
        titles = self._document.titles
        if not (uids := titles.get(plain(title))):
            wanted = plain(title)[:200]
            near = [each for each in titles if wanted in each][:3]
            near = near or difflib.get_close_matches(wanted, list(titles)[-5_000:], n=3)
            spelt = [f"`{one_line(next(iter(titles[each].values())), 80)}`" for each in near]
            guess = f" Did you mean {' or '.join(spelt)}?" if near else ""
            raise RequestRefused(f"The calendar has no meeting titled `{title}`.{guess}")
        if len(uids) > _MAX_NAMESAKES:
            raise RequestRefused(f"{len(uids):,} meetings are titled `{title}`. Give a `uid`.")

        ahead, behind = [], []
        for uid in uids:
            with series(self._document, uid, self._zone) as events:
                if found := events.next(edge, now, title):
                    ahead.append(found)
                elif found := events.last(now, title):
                    behind.append(found)
        candidates = sorted(ahead or behind, key=lambda each: each.start)
        if len(candidates) > 1:
            listed = "; ".join(f"{each.slot.uid} at {each.start_text}" for each in candidates[:5])
            raise RequestRefused(
                f"{len(candidates)} meetings are titled `{title}`. Give one's `uid`: {listed}."
            )
        if not candidates:
            raise _nothing_ahead(title)
        return candidates[0]


def _nothing_ahead(name: str) -> RequestRefused:
    return RequestRefused(
        f"`{one_line(name, 100)}` is cancelled or over: it has no occurrence in the next "
        f"{HORIZON_DAYS} days."
    )
