"""Waits for a reply. One read of a conversation serves every wait on it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from wakeon.adapters.contract import (
    Adapter,
    Caller,
    Context,
    CouldNotLook,
    Evaluation,
    Invalidated,
    Pending,
    Pin,
    RequestRefused,
    Satisfied,
    Throttled,
    Watch,
)
from wakeon.adapters.first_looks import FirstLooks
from wakeon.adapters.memo import Memo
from wakeon.adapters.slack.api import Identity, Message, NoSuchThread, NoSuchUser, Slack
from wakeon.adapters.slack.requests import Conversation, Place, Reply, SlackConnection, micros
from wakeon.adapters.targets import check_allowed
from wakeon.messages.base import utc
from wakeon.messages.text import one_line

SlackWatch = Watch[Conversation, Reply]

# Each read goes back this far, in microseconds, in case a message shows up after a later one.
_OVERLAP = 60 * 10**6
# From this many threads in a channel, one read of their parents says which need reading.
_MANY_THREADS = 5
_MAX_REPLIES_SHOWN = 10
_NOT_YET = "no reply yet"


@dataclass(frozen=True)
class Transcript:
    """The messages from people, oldest first, and the time of the newest message of any kind."""

    messages: Sequence[Message] = ()
    newest: int = 0
    is_gone: bool = False


class SlackAdapter(Adapter[Conversation, Reply, SlackConnection]):
    """A Slack thread or channel."""

    source = "slack"
    resource = Conversation
    conditions = (Reply,)
    settings = SlackConnection
    example: ClassVar = {
        "resource": {"url": "https://acme.slack.com/archives/C0123ABCD/p1712345678000200"},
        "condition": {"type": "reply", "users": ["U0456EFGH"]},
    }
    concurrency = 2

    def __init__(self, context: Context[SlackConnection]) -> None:
        super().__init__(context)
        self._slack = Slack(context)
        self._heads = Memo[Message | None](context.now)
        self._threads: dict[str, set[str]] = {}
        self._latest_replies = Memo[dict[str, int]](context.now)
        self._first_looks = FirstLooks[Transcript](context)

    async def pin(self, resource: Conversation, condition: Reply, caller: Caller) -> Pin:
        place, began_at = resource.place, self.context.now()
        check_allowed(place.channel, self.context.settings.channels, "channels", caller)
        identity = await self._slack.identity()
        users = [await self._user_id(each, identity) for each in condition.users]
        notes: tuple[str, ...] = ()
        try:
            place, baseline = await self._baseline(place)
        except NoSuchThread:
            raise RequestRefused(
                f"There is no message {place.thread} in {place.channel}."
            ) from None
        except Throttled:
            # A refusal would lose the wait.
            baseline = None
            notes = ("Slack's quota was spent, so access to the conversation is checked later.",)
        if baseline is None:
            # A `ts` is a time, so Slack's clock will do.
            baseline = self._slack.time() - int((self.context.now() - began_at) * 10**6)
        self._first_looks.keep(place.key, began_at, Transcript())
        pinned = {
            "after": micros(condition.after) if condition.after else baseline,
            "users": users,
            **identity.model_dump(),
        }
        who = f" from {' or '.join(condition.users)}" if users else ""
        return Pin(
            place.key, f"a reply{who} in {_name(place)}", pinned, None, _NOT_YET, notes=notes
        )

    async def read(self, key: str, watches: Sequence[SlackWatch]) -> Transcript:
        looks_back = any(watch.condition.after for watch in watches)
        if not looks_back and (empty := self._first_looks.serving(key, watches)):
            return empty
        place = Place.of_key(key)
        if await self._is_quiet(place, watches):
            return Transcript()
        try:
            found = await self._slack.messages(place, min(map(_mark, watches)))
        except NoSuchThread:
            return Transcript(is_gone=True)
        newest = micros(found[-1].ts) if found else 0
        return Transcript([each for each in found if each.is_from_a_person], newest)

    def evaluate(self, watch: SlackWatch, snapshot: Transcript) -> Evaluation:
        place, pinned, mark = Place.of_key(watch.key), watch.pinned, _mark(watch)
        check_allowed(place.channel, self.context.settings.channels, "channels", watch.caller)
        if snapshot.is_gone:
            return Invalidated(f"There is no longer a {_name(place)}", place._asdict())
        replies = [
            each
            for each in snapshot.messages
            if micros(each.ts) > mark
            and each.user != pinned["user_id"]
            and (not pinned["users"] or each.user in pinned["users"])
        ]
        if not replies:
            newest = max(_newest(watch), snapshot.newest)
            return Pending(_NOT_YET, version=str(newest), cursor=newest)
        first = replies[0]
        shown = [_shown(each, place, pinned["url"]) for each in replies[:_MAX_REPLIES_SHOWN]]
        return Satisfied(
            # What they wrote stays in the evidence, which is fenced as untrusted.
            f"{one_line(first.user or '', 30)} replied in {_name(place)}",
            evidence={**place._asdict(), "count": len(replies), "replies": shown},
            version=first.ts,
            event_id=f"{pinned['team_id']}/{place.channel}/{first.ts}",
            occurred_at=micros(first.ts) / 10**6,
        )

    def attach(self, key: str) -> None:
        channel, thread = Place.of_key(key)
        if thread:
            self._threads.setdefault(channel, set()).add(thread)

    def detach(self, key: str) -> None:
        channel, thread = Place.of_key(key)
        self._threads.get(channel, set()).discard(thread or "")
        if not self._threads.get(channel):
            self._threads.pop(channel, None)

    async def close(self) -> None:
        await self._slack.close()

    async def _is_quiet(self, place: Place, watches: Sequence[SlackWatch]) -> bool:
        """Whether the channel shows nothing new in this thread. A last look does not rely on it."""
        threads, now = self._threads.get(place.channel, ()), self.context.now()
        if place.thread is None or len(threads) < _MANY_THREADS:
            return False
        if any(now >= watch.deadline for watch in watches):
            return False
        try:
            latest = await self._latest_replies.get(
                place.channel,
                lambda: self._slack.latest_replies(place.channel, threads),
                self.context.polling.base_seconds,
            )
        except CouldNotLook:
            return False
        settled = min(self._slack.time() - _OVERLAP, *map(_newest, watches))
        return latest.get(place.thread, math.inf) <= settled

    async def _baseline(self, place: Place) -> tuple[Place, int | None]:
        """The conversation, by its parent if a reply was named, and its newest time if known."""
        head = await self._heads.get(place, lambda: self._slack.head(place))
        if head is None:
            return place, None  # An empty page does not prove an empty channel.
        if place.thread is None:
            return place, micros(head.ts)
        return Place(place.channel, head.thread_ts or head.ts), head.last_written

    async def _user_id(self, user: str, identity: Identity) -> str:
        try:
            found = await self._slack.user_id(user) if "@" in user else user
        except NoSuchUser:
            raise RequestRefused(f"No one in this workspace has the address {user}.") from None
        if found == identity.user_id:
            raise RequestRefused(
                f"{user} is the token's own user, whose messages never count as replies. "
                "To wait for this person, use a bot token."
            )
        return found


def _mark(watch: SlackWatch) -> int:
    """Nothing up to this time is a reply for the wait."""
    return max(int(watch.pinned["after"]), _newest(watch) - _OVERLAP)


def _newest(watch: SlackWatch) -> int:
    """The time of the newest message that the wait has passed over."""
    return int(watch.cursor or watch.pinned["after"])


def _name(place: Place) -> str:
    where = f"thread {place.thread} of" if place.thread else "channel"
    return f"Slack {where} {place.channel}"


def _shown(message: Message, place: Place, workspace_url: str) -> dict[str, Any]:
    link = f"{workspace_url.rstrip('/')}/archives/{place.channel}/p{micros(message.ts)}"
    files = [each.name for each in message.files if each.name]
    return {
        "user": message.user,
        "text": message.text,
        **({"files": files} if files else {}),
        "ts": message.ts,
        "at": utc(micros(message.ts) // 10**6).isoformat(),
        "url": f"{link}?thread_ts={message.thread_ts}" if message.thread_ts else link,
    }
