"""Linear's GraphQL API: its two quotas, its errors inside HTTP 200 and 400, and its cursors."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Any, TypeVar

import httpx

from wakeon.adapters.client import Reply, every_page
from wakeon.adapters.contract import AccessDenied, Allowance, CouldNotLook, Quota
from wakeon.adapters.linear.payloads import (
    Error,
    Errors,
    Issue,
    LinkedIssue,
    Page,
    Relation,
    ResolvedIssue,
    Span,
    User,
)
from wakeon.adapters.tokens import TokenClient, authorized

T = TypeVar("T")

# The lower of the figures for a personal key and an OAuth app, until headers say otherwise.
ALLOWANCES = {"requests": Allowance(2_500, 3_600), "complexity": Allowance(2_000_000, 3_600)}
# Complexity points, rounded up: for each issue in the first two, and for the whole in the rest.
COSTS = {
    "Issues": 7,
    "IssuesWithRelations": 50,
    "Resolve": 200,
    "AllRelations": 400,
    "StateHistory": 130,
    "Users": 10,
}
UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


class Hidden(AccessDenied):
    """Something that was asked for is missing or forbidden: Linear does not always say which."""


class Linear(TokenClient):
    async def resolve(self, reference: str) -> ResolvedIssue:
        reply = await self._ask("Resolve", {"id": reference})
        return reply.parse(ResolvedIssue, "data", "issue")

    async def issues(self, ids: Sequence[str], *, linked: bool) -> dict[str, Issue]:
        """Those that the token can see."""
        name, shape = ("IssuesWithRelations", LinkedIssue) if linked else ("Issues", Issue)
        try:
            found = await self._all(name, {"ids": ids, "first": len(ids)}, shape, "issues")
        except Hidden:
            # One forbidden field voids the whole answer, and must not blind the other waits.
            if (half := len(ids) // 2) == 0:
                return {}
            first = await self.issues(ids[:half], linked=linked)
            return first | await self.issues(ids[half:], linked=linked)
        return {issue.id: issue for issue in found}

    async def relations(self, issue: LinkedIssue) -> Sequence[Relation]:
        if not issue.inverse_relations.page_info.has_next_page:
            return issue.inverse_relations.nodes
        path = ("issue", "inverseRelations")
        return await self._all("AllRelations", {"id": issue.id}, Relation, *path)

    async def history(self, issue: Issue) -> Sequence[Span]:
        spans = await self._all("StateHistory", {"id": issue.id}, Span, "issue", "stateHistory")
        return sorted(spans, key=lambda span: span.started_at)

    async def users(self, wanted: str) -> Sequence[User]:
        """A few of those who go by this id, address or name."""
        criteria: dict[str, Any]
        if wanted.lower() == "me":
            criteria = {"isMe": {"eq": True}}
        elif re.fullmatch(UUID, wanted.lower()):
            criteria = {"id": {"eq": wanted.lower()}}
        else:
            fields = ("email", "displayName", "name")
            criteria = {"or": [{each: {"eqIgnoreCase": wanted.lstrip("@")}} for each in fields]}
        reply = await self._ask("Users", {"filter": criteria})
        return reply.parse(Page[User], "data", "users").nodes

    async def credentials(self, request: httpx.Request) -> Mapping[str, str]:
        is_oauth = re.fullmatch(r"lin_oauth_.*|[0-9a-f]{64}", self.token)
        return authorized(f"Bearer {self.token}" if is_oauth else self.token)

    def is_throttling(self, reply: Reply) -> bool:
        says_so = any("ratelimited" in error.kinds for error in _errors(reply))
        return says_so or super().is_throttling(reply)

    async def check(self, reply: Reply, quota: Quota | None) -> None:
        for pool in ALLOWANCES:
            with suppress(KeyError, ValueError):
                left, limit, reset = (
                    float(reply.headers[f"x-ratelimit-{pool}-{each}"])
                    for each in ("remaining", "limit", "reset")
                )
                await self._quota(pool).report(left, limit, reset / 1_000)
        errors = () if self.is_throttling(reply) else _errors(reply)
        kinds = {kind for error in errors for kind in error.kinds}
        if "authentication error" in kinds or reply.status == 401:
            raise AccessDenied(f"Linear rejected the token in {self.variable}")
        if "forbidden" in kinds or any(e.message.startswith("Entity not found") for e in errors):
            raise Hidden(f"Linear does not show this to the token in {self.variable}")
        await super().check(reply, quota)
        if errors:
            named = sorted(kind for kind in kinds if re.fullmatch(r"[a-z ]{1,40}", kind))
            raise CouldNotLook(f"Linear could not answer ({', '.join(named) or 'no cause given'})")

    def _quota(self, pool: str) -> Quota:
        return self.quota_of(pool, ALLOWANCES[pool])

    async def _ask(self, name: str, variables: Mapping[str, Any]) -> Reply:
        await self._quota("complexity").spend(COSTS[name] * variables.get("first", 1))
        body = {"query": documents()[name], "variables": variables, "operationName": name}
        quota = self._quota("requests")
        reply = await self.request("POST", self.base_url, json=body, quota=quota, redirects=False)
        return reply.ok()

    async def _all(
        self, name: str, variables: Mapping[str, Any], shape: type[T], *path: str
    ) -> list[T]:
        def page_of(reply: Reply) -> Page[T]:
            return reply.parse(Page[shape], "data", *path)  # type: ignore[valid-type]

        replies = await every_page(
            lambda cursor: self._ask(name, {**variables, "after": cursor}),
            lambda reply: _next_cursor(page_of(reply)),
        )
        return [node for reply in replies for node in page_of(reply).nodes]


def _next_cursor(page: Page[Any]) -> str | None:
    if page.page_info.has_next_page and not page.page_info.end_cursor:
        raise CouldNotLook("Linear has more of a list, and gave no cursor for it")
    return page.page_info.end_cursor if page.page_info.has_next_page else None


def _errors(reply: Reply) -> Sequence[Error]:
    try:
        return reply.parse(Errors).errors or ()
    except CouldNotLook:
        return ()


@cache
def documents() -> dict[str, str]:
    """Each query with the fragments that it uses, since GraphQL rejects an unused one."""
    text = files(__package__).joinpath("queries.graphql").read_text()
    parts = {re.split(r"\W", part)[1]: part for part in text.strip().split("\n\n")[1:]}

    def needed(name: str) -> list[str]:
        used = re.findall(r"\.\.\.(\w+)", parts[name])
        return [name, *(each for fragment in used for each in needed(fragment))]

    return {name: "\n".join(map(parts.__getitem__, dict.fromkeys(needed(name)))) for name in COSTS}
