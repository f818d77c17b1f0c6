"""Pins one occurrence, follows it as it moves, and reads once more before it fires."""

import asyncio
import hashlib
import re
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, ClassVar, Literal, Self

from pydantic import Field, model_validator

from wakeon.adapters.calendar.occurrence import Occurrence, Slot
from wakeon.adapters.calendar.sources import (
    DEFAULT_VARIABLE,
    CalendarConnection,
    Feed,
    feed_address,
    read_file,
)
from wakeon.adapters.contract import (
    AccessDenied,
    Adapter,
    Caller,
    Condition,
    Context,
    CouldNotLook,
    Evaluation,
    Invalidated,
    Pending,
    Pin,
    RequestRefused,
    Resource,
    Satisfied,
    Watch,
)
from wakeon.adapters.first_looks import FirstLooks
from wakeon.adapters.memo import Memo
from wakeon.adapters.paths import Reach
from wakeon.adapters.tokens import fingerprint
from wakeon.adapters.values import Text
from wakeon.messages.settings import DAY

if TYPE_CHECKING:
    from wakeon.adapters.calendar.agenda import Agenda, Edge

FEED = "feed"
# A feed is fetched this many times less often than the base interval.
_FEED_SLOWDOWN = 12
_MAX_AGENDAS = 8


class Meeting(Resource):
    path: Text | None = Field(None, description="An .ics file. Default: the connection's feed.")
    uid: Text | None = None
    title: Text | None = None

    @model_validator(mode="after")
    def _one_name(self) -> Self:
        if bool(self.uid) == bool(self.title):
            raise ValueError("give either `uid` or `title`")
        if self.path and re.match(r"\w+://", self.path):
            raise ValueError(
                "a feed's address is a secret, and a request is stored; put it in "
                f"{DEFAULT_VARIABLE} or the connection's `url_env`, and leave `path` out"
            )
        return self


class Started(Condition):
    """Its next occurrence starts."""

    type: Literal["started"] = "started"


class Ended(Condition):
    """Its current or next occurrence reaches its scheduled end."""

    type: Literal["ended"] = "ended"


CalendarWatch = Watch[Meeting, Started | Ended]


@dataclass(frozen=True)
class Edition:
    agenda: "Agenda"
    # When its read began, and the fingerprint of the feed's address.
    began_at: float
    feed: str | None = None


@dataclass(frozen=True)
class Sighting:
    occurrence: Occurrence | None
    began_at: float


# By each wait's id, since what a path leads to depends on who asks.
Sightings = Mapping[str, Sighting | CouldNotLook]


class CalendarAdapter(Adapter[Meeting, Started | Ended, CalendarConnection]):
    """A meeting in an iCalendar file or feed."""

    source = "calendar"
    resource = Meeting
    conditions = (Started, Ended)
    settings = CalendarConnection
    example: ClassVar = {
        "resource": {"path": "team.ics", "title": "Release review"},
        "condition": {"type": "ended"},
    }
    local = True
    requires = ("recurring_ical_events", "calendar")

    def __init__(self, context: Context[CalendarConnection]) -> None:
        super().__init__(context)
        self._feed: Feed | None = None
        self._fetches = Memo[Edition](context.now)
        self._first_looks = FirstLooks[Edition](context)
        self._agendas: OrderedDict[bytes, Agenda] = OrderedDict()
        self._indexing = asyncio.Lock()

    async def pin(self, resource: Meeting, condition: Started | Ended, caller: Caller) -> Pin:
        edge: Edge = "start" if isinstance(condition, Started) else "end"
        key, now = await self._key(resource, caller), self.context.now()
        try:
            recent = self._first_looks.recent(self._origin(key))
            edition = recent or await self._load(key, caller)
            try:
                found = await asyncio.to_thread(_choose, edition, resource, edge, now)
            except RequestRefused:
                if recent is None:
                    raise
                edition = await self._load(key, caller)  # It may have been added just now.
                found = await asyncio.to_thread(_choose, edition, resource, edge, now)
        except CouldNotLook as error:
            if key == FEED and not isinstance(error, AccessDenied):
                raise
            raise RequestRefused(f"The calendar cannot be used: {error}") from None

        instant, text = _moment(found, condition)
        notes = []
        if found.in_machine_zone:
            notes.append(
                f"The meeting has no time zone, so this machine's is used ({text}). "
                "The connection's `timezone` chooses another."
            )
        if instant - now > DAY:
            notes.append(f"The meeting {edge}s at {text}: the wait's timeout must reach that far.")
        pinned = {
            "slot": asdict(found.slot),
            "title": found.title,
            "at": text,
            "feed": edition.feed,
        }
        title = f"{found.title or 'the meeting'} to {edge}"
        return Pin(key, title, pinned, progress=f"{edge}s at {text}", notes=tuple(notes))

    async def read(self, key: str, watches: Sequence[CalendarWatch]) -> Sightings:
        by_reach: dict[tuple[str, str | None] | None, list[CalendarWatch]] = {}
        sightings: dict[str, Sighting | CouldNotLook] = {}
        for watch in watches:
            if key == FEED and not self._may_use_feed(watch.caller):
                sightings[watch.id] = AccessDenied("the connection no longer has a feed")
                continue
            reach = None if key == FEED else (watch.caller.role, watch.caller.workspace)
            by_reach.setdefault(reach, []).append(watch)
        for group in by_reach.values():
            try:
                edition = self._first_looks.serving(self._origin(key), group)
                edition = edition or await self._load(key, group[0].caller)
                sightings |= await asyncio.to_thread(_sight, edition, group)
            except CouldNotLook as error:
                sightings |= {watch.id: error for watch in group}
        return sightings

    def evaluate(self, watch: CalendarWatch, snapshot: Sightings) -> Evaluation:
        if isinstance(sighting := snapshot[watch.id], CouldNotLook):
            raise sighting.with_traceback(None)
        found, pinned = sighting.occurrence, watch.pinned
        evidence = {"title": pinned["title"], "uid": pinned["slot"]["uid"]}
        if found is None or found.is_cancelled:
            fate = "was cancelled" if found else "was cancelled, or is no longer in the calendar"
            return Invalidated(f"The meeting {fate}", evidence | {"wasDueAt": pinned["at"]})

        instant, text = _moment(found, watch.condition)
        has_moved = text != pinned["at"]
        # Only a read that began after the instant can rule out a move at the last moment.
        if sighting.began_at >= instant:
            evidence |= {"title": found.title, "start": found.start_text, "end": found.end_text}
            evidence |= {"movedFrom": pinned["at"]} if has_moved else {}
            summary = f"The meeting {watch.condition.type} at {text}"
            return Satisfied(summary, evidence=evidence, version=text, occurred_at=instant)

        verb = "starts" if isinstance(watch.condition, Started) else "ends"
        progress = f"{'moved: it now ' if has_moved else ''}{verb} at {text}"
        progress += ", after this wait's deadline" if instant > watch.deadline else ""
        rest = self.context.polling.base_seconds * _FEED_SLOWDOWN if watch.key == FEED else None
        # A timer's sum can round to just before its time.
        left = instant - self.context.now() + 0.01
        return Pending(progress, cursor={}, look_after=rest, look_within=left)

    async def _key(self, resource: Meeting, caller: Caller) -> str:
        if resource.path:
            reach = Reach(caller, self.context.store_path)
            return await asyncio.to_thread(reach.absolute, resource.path)
        if not self._may_use_feed(caller):
            raise RequestRefused(
                "The Host has configured no calendar feed. Give the `path` of an .ics file, or ask "
                "the user to set `url_env` in `[connections.calendar]`."
            )
        settings = self.context.settings
        if not (settings.url or settings.url_env or self.context.environ.get(DEFAULT_VARIABLE)):
            raise RequestRefused(
                f"Name an .ics file with `--file` or `path`, or put a feed in {DEFAULT_VARIABLE}."
            )
        return FEED

    def _may_use_feed(self, caller: Caller) -> bool:
        settings = self.context.settings
        return bool(settings.url or settings.url_env) or caller.role == "person"

    def _origin(self, key: str) -> str:
        """Each shell that uses a daemon can bring a feed of its own."""
        return fingerprint(feed_address(self.context)) if key == FEED else key

    async def _load(self, key: str, caller: Caller) -> Edition:
        if key == FEED:
            feed = Feed(feed_address(self.context), self.context)
            return await self._fetches.get(feed.fingerprint, lambda: self._fetch(feed))
        began_at = self.context.now()
        data = await asyncio.to_thread(read_file, key, caller, self.context.store_path)
        return Edition(await self._index(data), began_at)

    async def _fetch(self, feed: Feed) -> Edition:
        began_at = self.context.now()
        if self._feed and self._feed.fingerprint == feed.fingerprint:
            feed = self._feed  # It holds the ETag, and no open connection.
        self._feed = feed
        edition = Edition(await self._index(await feed.fetch()), began_at, feed.fingerprint)
        self._first_looks.keep(feed.fingerprint, began_at, edition)
        return edition

    async def _index(self, data: bytes) -> "Agenda":
        digest = (await asyncio.to_thread(hashlib.sha256, data)).digest()
        async with self._indexing:
            agenda = self._agendas.pop(digest, None)
            agenda = agenda or await asyncio.to_thread(
                _agenda, data, self.context.settings.timezone
            )
            self._agendas[digest] = agenda
            if len(self._agendas) > _MAX_AGENDAS:
                self._agendas.popitem(last=False)
        return agenda


def _agenda(data: bytes, zone: str | None) -> "Agenda":
    from wakeon.adapters.calendar.agenda import Agenda  # It needs the extra.

    return Agenda(data, zone)


def _choose(edition: Edition, meeting: Meeting, edge: "Edge", now: float) -> Occurrence:
    if meeting.uid:
        return edition.agenda.by_uid(meeting.uid, edge, now)
    return edition.agenda.by_title(meeting.title or "", edge, now)


def _sight(edition: Edition, watches: Sequence[CalendarWatch]) -> Sightings:
    def sight(watch: CalendarWatch) -> Sighting | CouldNotLook:
        found = edition.agenda.find(Slot(**watch.pinned["slot"]))
        if found is None and edition.feed != watch.pinned["feed"]:
            return AccessDenied(
                "the feed's address has changed, and the new feed lacks the meeting"
            )
        return found if isinstance(found, CouldNotLook) else Sighting(found, edition.began_at)

    return {watch.id: sight(watch) for watch in watches}


def _moment(occurrence: Occurrence, condition: Started | Ended) -> tuple[float, str]:
    if isinstance(condition, Started):
        return occurrence.start, occurrence.start_text
    return occurrence.end, occurrence.end_text
