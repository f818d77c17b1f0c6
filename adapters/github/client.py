"""GitHub's side of HTTP: its headers, its limits, its errors and its lists."""

import asyncio
import re
from collections import defaultdict, deque
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, Literal, NoReturn, TypeVar

import httpx

from wakeon.adapters.client import Client, Reply
from wakeon.adapters.contract import (
    AccessDenied,
    Allowance,
    Context,
    CouldNotLook,
    Quota,
    Throttled,
)
from wakeon.adapters.github.connection import GitHubConnection
from wakeon.adapters.github.payloads import Listing
from wakeon.adapters.github.references import web_host
from wakeon.adapters.github.tokens import Tokens
from wakeon.adapters.tokens import fingerprint
from wakeon.messages.text import one_line

T = TypeVar("T")
Pool = Literal["core", "graphql"]

HEADERS = {"accept": "application/vnd.github+json", "x-github-api-version": "2022-11-28"}
PAGE_SIZE = 100
HOUR = 3600
WITH_TOKEN, WITHOUT_TOKEN = Allowance(5000, HOUR), Allowance(60, HOUR)
# GitHub allows 900 a minute on each endpoint, and no header says how many are left.
_PER_ENDPOINT_AND_MINUTE = 700

# Kept for each task, so that an answer is charged to the token that its request carried.
_token: ContextVar[str | None] = ContextVar("token", default=None)


class NotFound(AccessDenied):
    """Missing, or private to this token: GitHub does not say which."""


class Forbidden(AccessDenied):
    """The token lacks a permission that this one endpoint needs."""


class NotOnThisPlan(AccessDenied):
    """The repository's plan has no such feature."""


class NoSuchCommit(CouldNotLook):
    pass


class Deleted(CouldNotLook):
    pass


@dataclass(frozen=True)
class Budget:
    spare: float
    resets_at: float


class GitHubClient(Client):
    def __init__(self, context: Context[GitHubConnection]) -> None:
        api_url = context.settings.api_url
        super().__init__(api_url, context.now)
        self.host = web_host(api_url)
        self.tokens = Tokens(context)
        self._context = context
        self._graphql_url = api_url.removesuffix("/v3") + "/graphql"
        self._budgets: dict[tuple[str, Pool], Budget] = {}
        self._recent: defaultdict[str, deque[float]] = defaultdict(deque)
        # GitHub asks for serial requests. Two lanes keep a slow query from holding up REST.
        self._lanes = {"core": asyncio.Lock(), "graphql": asyncio.Lock()}

    async def identify(self) -> str | None:
        """Name the credential that the next request will carry. None if there is no token."""
        _token.set(await self.tokens.current())
        return self._credential if self._token else None

    @property
    def anonymous(self) -> bool:
        return self._token is None

    def affordable_interval(self, pool: Pool, cost: float) -> float:
        """How often `cost` can be spent from now until the reset, reserve apart."""
        budget = self._budgets.get((self._credential, pool))
        if budget is None:
            return 0
        return cost * max(budget.resets_at - self.now(), 0) / max(budget.spare, cost, 1)

    async def get(self, url: str | httpx.URL, **options: Any) -> Reply:
        async with self._lanes["core"]:
            await self.identify()
            self._pace(url)
            options = {"conditional": True, "headers": HEADERS} | options
            return (await super().get(url, quota=self._quota("core"), **options)).ok()

    async def get_all(self, path: str, shape: type[T], **params: str) -> list[T]:
        """Every item of a list, each page under its own ETag."""
        query = httpx.QueryParams(params | {"per_page": str(PAGE_SIZE)})
        pages = await self.pages(f"{path}?{query}", following=_next_page)
        if _is_bare(pages[0]):
            return [item for page in pages for item in page.parse(list[shape])]  # type: ignore[valid-type]
        listings = [page.parse(Listing[shape]) for page in pages]  # type: ignore[valid-type]
        if len({listing.total_count for listing in listings}) > 1:
            raise CouldNotLook("a list changed while its pages were being read")
        return [item for listing in listings for item in listing.items]

    async def query(self, text: str, variables: Mapping[str, Any]) -> dict[str, Any]:
        """The aliases of a GraphQL query that were answered in full."""
        async with self._lanes["graphql"]:
            await self.identify()
            quota, asked = self._quota("graphql"), {"query": text, "variables": variables}
            reply = await self.request("POST", self._graphql_url, json=asked, quota=quota)
        try:
            body = reply.ok().json()
            errors = body.get("errors") or ()
            for error in errors:
                if "secondary rate limit" in str(error.get("message")).lower():
                    await self._pause_all(reply)
                if str(error.get("type")).startswith("RATE_LIMIT"):
                    await self._pause_until_reset(reply, quota)
            voided = {error["path"][0] for error in errors}
            return {alias: part for alias, part in body["data"].items() if alias not in voided}
        except (AttributeError, LookupError, TypeError):
            raise CouldNotLook(f"{self.host} could not answer a GraphQL query") from None

    async def credentials(self, request: httpx.Request) -> Mapping[str, str]:
        return {"authorization": f"Bearer {self._token}"} if self._token else {}

    async def check(self, reply: Reply, quota: Quota | None) -> None:
        if quota is None:  # Log storage, on another origin.
            return
        await self._report(reply, quota)
        if reply.status < 400:
            return
        message = self._message(reply)
        if reply.status in (403, 429):
            if "secondary rate limit" in message.lower() or "retry-after" in reply.headers:
                await self._pause_all(reply)
            if reply.headers.get("x-ratelimit-remaining") == "0":
                await self._pause_until_reset(reply, quota)
            if reply.status == 429 or "rate limit" in message.lower():
                await self._pause_all(reply)
        if error := self._error(reply, message):
            raise error
        await super().check(reply, quota)

    @property
    def _token(self) -> str | None:
        return _token.get()

    @property
    def _credential(self) -> str:
        token = self._token
        return (
            f"{self.host} token {fingerprint(token)}" if token else f"{self.host} without a token"
        )

    def _quota(self, pool: Pool) -> Quota:
        return self._context.quota(f"{self._credential} ({pool})", self._allowance)

    @property
    def _allowance(self) -> Allowance:
        return WITH_TOKEN if self._token else WITHOUT_TOKEN

    def _pace(self, url: str | httpx.URL) -> None:
        path = re.sub(r"^.*?/(repos/[^/]+/[^/]+|repositories/\d+)", "", str(url).partition("?")[0])
        # Names and numbers alternate in a path, and the names make up the endpoint.
        recent, now = (
            self._recent["/".join(path.split("/")[1:4:2]).rstrip("0123456789")],
            self.now(),
        )
        while recent and not now - 60 < recent[0] <= now:
            recent.popleft()
        if len(recent) >= _PER_ENDPOINT_AND_MINUTE:
            reason = f"pausing to stay inside the limit of {self.host} for one minute"
            raise Throttled(reason, retry_at=recent[len(recent) // 10] + 60)
        recent.append(now)

    async def _report(self, reply: Reply, quota: Quota) -> None:
        headers = reply.headers
        if "x-ratelimit-limit" not in headers and reply.status < 400:
            # Enterprise Server has no limits unless an administrator turns them on.
            await quota.report(self._allowance.limit)
            return
        with suppress(KeyError, ValueError):
            limit, left = int(headers["x-ratelimit-limit"]), int(headers["x-ratelimit-remaining"])
            resets_at = self.now() + self._seconds_to_reset(reply)
            pool: Pool = "graphql" if reply.url.path.endswith("/graphql") else "core"
            spare = left - limit * self._allowance.reserve
            self._budgets[self._credential, pool] = Budget(spare, resets_at)
            await quota.report(left, limit, resets_at)

    def _seconds_to_reset(self, reply: Reply) -> float:
        """Measured on GitHub's own clock, which this machine's may not match."""
        there = self.now()
        with suppress(KeyError, ValueError):
            there = parsedate_to_datetime(reply.headers["date"]).timestamp()
        return min(max(int(reply.headers["x-ratelimit-reset"]) - there, 0), HOUR) + 1

    async def _pause_until_reset(self, reply: Reply, quota: Quota) -> NoReturn:
        seconds = None
        with suppress(KeyError, ValueError):
            seconds = self._seconds_to_reset(reply)
        hint = "" if self._token else f" (for a far larger one, {self.tokens.remedy})"
        await quota.pause(f"the hourly limit of {self.host} is used up{hint}", seconds)

    async def _pause_all(self, reply: Reply) -> NoReturn:
        reason, seconds = f"{self.host} asks for fewer requests", self.retry_after(reply)
        with suppress(Throttled):
            await self._quota("graphql").pause(reason, seconds)
        await self._quota("core").pause(reason, seconds)

    def _message(self, reply: Reply) -> str:
        with suppress(CouldNotLook, LookupError, TypeError):
            message = str(reply.json()["message"])
            return one_line(message.replace(self._token, "…") if self._token else message, 200)
        return ""

    def _error(self, reply: Reply, message: str) -> CouldNotLook | None:
        status, path = reply.status, reply.url.path.removeprefix(self.base_url.path.rstrip("/"))
        if self._token:
            who = f"the token from {self.tokens.source}"
        else:
            who = f"requests with no token ({self.tokens.remedy})"
        if status == 401 and self._token:
            return self.tokens.reject(self._token)
        if status in (403, 404) and "x-github-sso" in reply.headers:
            return AccessDenied(
                f"{who} is not authorised for this organisation's single sign-on; "
                "authorise it under Settings, Developer settings, or run `gh auth refresh`"
            )
        if status == 403 and message.startswith("Upgrade to GitHub"):
            return NotOnThisPlan(message)
        if status in (401, 403):
            needed = one_line(reply.headers.get("x-accepted-github-permissions", ""), 100)
            remedy = f"; grant it {needed}" if needed else ""
            return Forbidden(f"{path} is closed to {who}: {message or status}{remedy}")
        if status == 404:
            remedy = "; a private repository needs the scope `repo`, or access granted to the token"
            missing = f"{path} does not exist on {self.host}, or is hidden from {who}"
            return NotFound(missing + (remedy if self._token else ""))
        if status == 410 and "deleted" in message.lower():
            return Deleted(message)
        if status in (400, 410, 451):
            return AccessDenied(f"{self.host} refuses {path}: {message or status}")
        if status == 422 and message.startswith("No commit found"):
            return NoSuchCommit(message)
        return None


def _is_bare(reply: Reply) -> bool:
    """A bare list, unlike one that is wrapped in an object, comes with no total."""
    return reply.body.lstrip().startswith(b"[")


def _next_page(reply: Reply) -> httpx.URL | None:
    with suppress(ValueError):
        if reply.next_page is None and _is_bare(reply) and len(reply.json()) == PAGE_SIZE:
            # A full last page still answers 304, with no Link, after it gains a successor.
            return reply.url.copy_set_param("page", int(reply.url.params.get("page", 1)) + 1)
    return reply.next_page
