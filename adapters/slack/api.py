"""Slack's Web API: its limits for each method, its errors inside HTTP 200, and its cursors."""

from collections.abc import Collection
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import httpx
from pydantic import Field

from wakeon.adapters.client import Payload, Reply
from wakeon.adapters.contract import AccessDenied, Allowance, Context, CouldNotLook, Quota
from wakeon.adapters.memo import Memo
from wakeon.adapters.slack.requests import TS, Place, as_ts, micros
from wakeon.adapters.tokens import TokenClient

T = TypeVar("T")

# Tier 3, for each method. `auth.test` allows more, and is asked once an hour.
# Slack's minute can span two of wakeon's, so each of those uses only half.
ALLOWANCE = Allowance(limit=50, window_seconds=60, reserve=0.5)
# The largest that Slack takes, so that a day's backlog fits in one minute's quota.
_PAGE_SIZE = 999
_HOUR = 3_600
_THROTTLED = ("ratelimited", "rate_limited")
_BAD_TOKEN = ("invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive")
_DENIALS = {
    "channel_not_found": "the channel does not exist in this token's workspace, or is private",
    "not_in_channel": "the app is not in the channel; add it there with /invite",
    "not_allowed_token_type": "this needs a user token (xoxp-)",
    "no_permission": "the token has no access to the channel",
    "access_denied": "the token has no access to the channel",
    "team_access_not_granted": "the token has no access to the workspace",
    "ekm_access_denied": "an administrator has suspended access",
}
_WRITTEN_BY_PEOPLE = (None, "thread_broadcast", "file_share", "me_message")


class NoSuchThread(CouldNotLook):
    pass


class NoSuchUser(CouldNotLook):
    pass


class File(Payload, frozen=True):
    name: str | None = None


class Message(Payload, frozen=True):
    ts: str = Field(pattern=f"^{TS}$")
    user: str | None = None
    bot_id: str | None = None
    subtype: str | None = None
    text: str = ""
    files: tuple[File, ...] = ()
    thread_ts: str | None = Field(None, pattern=f"^{TS}$")
    latest_reply: str | None = Field(None, pattern=f"^{TS}$")

    @property
    def last_written(self) -> int | None:
        """When its thread last grew. A reply does not tell, nor a parent that omits the time."""
        if self.thread_ts and not self.latest_reply:
            return None
        return micros(max(self.ts, self.latest_reply or ""))

    @property
    def is_from_a_person(self) -> bool:
        is_bot = self.bot_id is not None or self.user in (None, "USLACKBOT")
        return not is_bot and self.subtype in _WRITTEN_BY_PEOPLE


class Identity(Payload, frozen=True):
    user_id: str
    team_id: str
    url: str


class _Cursor(Payload, frozen=True):
    next_cursor: str = ""


class _Page(Payload, frozen=True):
    messages: tuple[Message, ...]
    has_more: bool = False
    response_metadata: _Cursor = _Cursor()


class _Verdict(Payload, frozen=True):
    ok: bool
    # Anything but a plain code is not repeated.
    error: str = Field("", pattern=r"^[a-z_]{0,60}$")
    needed: str = Field("", pattern=r"^[a-z_.:, ]{0,200}$")


class _User(Payload, frozen=True):
    id: str


class _Found(Payload, frozen=True):
    user: _User


class Slack(TokenClient):
    def __init__(self, context: Context[Any]) -> None:
        super().__init__(context)
        self._identities = Memo[Identity](context.now)
        self._users = Memo[_Found](context.now)
        self._clock_offset = 0.0

    def time(self) -> int:
        """Slack's clock in microseconds: never ahead of it, and about a second behind at most."""
        return int((self.now() + self._clock_offset) * 10**6)

    async def identity(self) -> Identity:
        return await self._identities.get(
            self.credential, lambda: self._call("auth.test", Identity), _HOUR
        )

    async def user_id(self, email: str) -> str:
        found = await self._users.get(
            (self.credential, email),
            lambda: self._call("users.lookupByEmail", _Found, email=email),
            _HOUR,
        )
        return found.user.id

    async def head(self, place: Place) -> Message | None:
        """A thread's parent, or a channel's newest message."""
        method, params = _listing(place)
        messages = (await self._call(method, _Page, **params, limit=1)).messages
        if place.thread is None:
            return messages[0] if messages else None
        first = min(messages, key=lambda each: micros(each.ts), default=None)
        if first is None:
            raise CouldNotLook("Slack answered with an empty thread")
        if first.thread_ts not in (None, first.ts, place.thread):
            return await self.head(Place(place.channel, first.thread_ts))
        return first

    async def latest_replies(self, channel: str, threads: Collection[str]) -> dict[str, int]:
        """When each thread was last written in, for those whose parents fit on one page."""
        span = {"oldest": min(threads), "latest": max(threads), "inclusive": "true"}
        page = await self._call(
            "conversations.history", _Page, channel=channel, limit=_PAGE_SIZE, **span
        )
        return {each.ts: each.last_written for each in page.messages if each.last_written}

    async def messages(self, place: Place, after: int) -> list[Message]:
        """All that is newer than `after`, oldest first, without a thread's parent."""
        method, params = _listing(place)
        replies = await self.pages(
            f"/{method}",
            params={**params, "oldest": as_ts(after) if after else 0, "limit": _PAGE_SIZE},
            following=_next_page,
            quota=self.quota_of(method, ALLOWANCE),
            redirects=False,
        )
        found = {each.ts: each for reply in replies for each in reply.parse(_Page).messages}
        named = found.pop(place.thread or "", None)
        if named and named.thread_ts not in (None, named.ts):
            return await self.messages(Place(place.channel, named.thread_ts), after)
        return sorted(found.values(), key=lambda each: micros(each.ts))

    def is_throttling(self, reply: Reply) -> bool:
        if super().is_throttling(reply):
            return True
        return reply.status == 200 and reply.parse(_Verdict).error in _THROTTLED

    async def check(self, reply: Reply, quota: Quota | None) -> None:
        with suppress(KeyError, ValueError, OverflowError):
            self._clock_offset = (
                parsedate_to_datetime(reply.headers["date"]).timestamp() - self.now()
            )
        await super().check(reply, quota)
        verdict = reply.ok().parse(_Verdict)
        if not verdict.ok:
            raise self._error(verdict)

    async def _call(self, method: str, shape: type[T], **params: str | int) -> T:
        quota = self.quota_of(method, ALLOWANCE)
        reply = await self.get(f"/{method}", params=params, quota=quota, redirects=False)
        return reply.parse(shape)

    def _error(self, verdict: _Verdict) -> CouldNotLook:
        code = verdict.error
        if code in _BAD_TOKEN:
            return AccessDenied(f"Slack rejected the token in {self.variable} ({code})")
        if code == "missing_scope":
            scope = verdict.needed or "to read this conversation's history"
            return AccessDenied(f"the token in {self.variable} lacks the scope {scope}")
        if code in _DENIALS:
            return AccessDenied(f"Slack refused: {_DENIALS[code]} ({code})")
        kind = {"thread_not_found": NoSuchThread, "users_not_found": NoSuchUser}.get(code)
        return (kind or CouldNotLook)(f"Slack answered with the error {code or 'unknown'}")


def _listing(place: Place) -> tuple[str, dict[str, str]]:
    if place.thread is None:
        return "conversations.history", {"channel": place.channel}
    return "conversations.replies", {"channel": place.channel, "ts": place.thread}


def _next_page(reply: Reply) -> httpx.URL | None:
    page = reply.parse(_Page)
    if cursor := page.response_metadata.next_cursor:
        return reply.url.copy_set_param("cursor", cursor)
    if page.has_more:
        raise CouldNotLook("Slack has more messages, and gave no cursor for them")
    return None
