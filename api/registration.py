"""From a request to a committed subscription: check, authorise, pin, insert."""

import hashlib
import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field
from pydantic_core import to_json

from wakeon.actors import quota
from wakeon.actors.runtime import SUPERVISOR, Adopt, Reload
from wakeon.adapters.catalog import parse_condition
from wakeon.adapters.contract import (
    AccessDenied,
    AnyAdapter,
    Condition,
    CouldNotLook,
    Pin,
    Resource,
    Watch,
)
from wakeon.messages.base import Model, freeze, utc
from wakeon.messages.errors import RequestRefused, Unavailable, WakeonError
from wakeon.messages.request import Caller, Request
from wakeon.messages.settings import DAY
from wakeon.messages.subscription import GroupRule, Member, Subscription, Target
from wakeon.messages.text import one_line
from wakeon.messages.validation import check_key, parse
from wakeon.messages.views import Registered
from wakeon.persistence import sessions, subscriptions
from wakeon.policy import Allow, Ask, Policy
from wakeon.supervisor.tree import Tree

MAX_REQUEST_BYTES = 256_000
MAX_GROUP_MEMBERS = 32

_HOST_ONLY = {"sessionid", "turnid", "goalid", "workspace", "mode", "userauthorized", "role"}


class Group(Model):
    of: list[dict[str, Any]] = Field(min_length=1, max_length=MAX_GROUP_MEMBERS)


class GroupCondition(Model):
    type: GroupRule
    version: Literal[1] = 1


@dataclass(slots=True)
class _Part:
    """One checked request: the whole wait, or a member of its group."""

    request: Request
    adapter: AnyAdapter
    resource: Resource
    condition: Condition
    question: str | None


class Registrar:
    def __init__(self, tree: Tree, policy: Policy) -> None:
        self._tree = tree
        self._runtime = tree.runtime
        self._policy = policy
        self._under_way = 0

    async def register(
        self, asked: Request | Mapping[str, Any], caller: Caller, key: str | None
    ) -> Registered:
        runtime = self._runtime
        request = _parse_request(asked)
        fingerprint = None
        if key is not None:
            fingerprint = _fingerprint(request)
            if earlier := await self.find(caller, key):
                return _reply(*earlier, fingerprint, created=False)

        limit = runtime.settings.limits.max_waits
        if len(runtime.subscriptions) + self._tree.ledger.parked + self._under_way >= limit:
            raise RequestRefused(f"There are {limit} open waits already (`limits.max_waits`).")
        self._under_way += 1
        try:
            new = await self._build(request, caller)
            stored = await self._insert(new, key, fingerprint)
        finally:
            self._under_way -= 1
        return _reply(*stored, fingerprint, created=stored[0] is new)

    async def find(self, caller: Caller, key: str) -> tuple[Subscription, str] | None:
        check_key(key)
        return await self._runtime.query(subscriptions.by_key, caller.session_id, key)

    async def _build(self, request: Request, caller: Caller) -> Subscription:
        rule, parts = None, []
        if request.source == "group":
            rule = parse(GroupCondition, request.condition, "condition").type
            for number, member in enumerate(parse(Group, request.resource, "resource").of):
                try:
                    parts.append(self._check(_parse_member(member), caller))
                except RequestRefused as error:
                    raise RequestRefused(f"In `resource.of.{number}`: {error}") from None
        else:
            parts.append(self._check(request, caller))

        # Members share the group's time limit, unless each of them sets its own.
        own = [self._timeout(part.request) for part in parts]
        timeout = self._timeout(request) if request.timeout_seconds else max(own)
        now = self._runtime.clock.now()
        pins = [await self._pin(part, caller) for part in parts]
        members = tuple(
            _member(part, pin, now + min(part.request.timeout_seconds or timeout, timeout))
            for part, pin in zip(parts, pins, strict=True)
        )
        question = " ".join(dict.fromkeys(part.question for part in parts if part.question))
        new = Subscription(
            # Time first keeps new rows together in the store. People type the random end.
            f"{int(now * 1000):011x}{secrets.randbits(52):013x}",
            caller,
            members,
            now,
            now + timeout,
            rule,
            one_line(request.reason, 2_000),
            tuple(dict.fromkeys(one_line(note) for pin in pins for note in pin.notes)),
            "paused" if question else "active",
            question or None,
        )
        for position, part in enumerate(parts):
            if denial := self._runtime.host.denies_observing(Watch(part.adapter, new, position)):
                raise RequestRefused(denial)
        return new

    def _check(self, request: Request, caller: Caller) -> _Part:
        adapter = self._tree.providers.adapter(
            request.source, request.connection or request.source, for_agent=caller.role == "agent"
        )
        resource = parse(adapter.resource, request.resource, "resource")
        condition = parse_condition(type(adapter), request.condition)
        decision = self._policy.may_register(request, caller)
        if not isinstance(decision, Allow | Ask):
            raise RequestRefused(f"This wait is not allowed: {decision.reason}")
        question = (decision.question or "Allow this wait?") if isinstance(decision, Ask) else None
        return _Part(request, adapter, resource, condition, question)

    def _timeout(self, request: Request) -> float:
        limits = self._runtime.settings.limits
        if (request.timeout_seconds or 0) > (longest := limits.max_timeout_seconds):
            days = f" ({longest / DAY:g} days)" if longest > DAY else ""
            raise RequestRefused(f"`timeoutSeconds` is at most {longest:.0f}{days}.")
        default = min(limits.default_timeout_seconds, limits.max_timeout_seconds)
        return request.timeout_seconds or default

    async def _pin(self, part: _Part, caller: Caller) -> Pin:
        adapter = part.adapter
        was_urgent = quota.urgent.set(True)
        try:
            pinning = adapter.pin(part.resource, part.condition, caller)
            return await self._runtime.bounded(adapter.read_seconds, pinning)
        except RequestRefused as error:
            raise type(error)(one_line(str(error), 2_000)) from None
        except AccessDenied as error:
            raise RequestRefused(one_line(str(error), 2_000)) from None
        except (CouldNotLook, TimeoutError) as error:
            cause = one_line(str(error)) or "it did not answer in time"
            raise Unavailable(f"Could not look at `{adapter.source}`: {cause}") from None
        except WakeonError:
            raise
        except Exception as error:
            # Its own message could quote a credential.
            raise WakeonError(f"`{adapter.source}` raised {type(error).__name__}.") from error
        finally:
            quota.urgent.reset(was_urgent)

    async def _insert(
        self, new: Subscription, key: str | None, fingerprint: str | None
    ) -> tuple[Subscription, str | None]:
        runtime = self._runtime
        try:
            stored = await runtime.commit(
                "api", sessions.register, new, key, fingerprint, runtime.settings.limits
            )
        except BaseException:
            runtime.tell(SUPERVISOR, Reload(new.id))
            raise
        if isinstance(stored, str):
            raise RequestRefused(stored)
        if stored[0] is new:
            runtime.tell(SUPERVISOR, Adopt(new))
            runtime.host.changed(new.id, new.caller.session_id, "registered")
        return stored


def receipt(state: Subscription, *, created: bool) -> Registered:
    return Registered(
        subscription_id=state.id,
        status=state.status,
        title=state.title,
        deadline=utc(state.deadline),
        created=created,
        question=state.question,
        notes=state.notes,
    )


def _reply(
    state: Subscription, stored: str | None, fingerprint: str | None, *, created: bool
) -> Registered:
    if stored != fingerprint:
        raise RequestRefused(f"This key belongs to a different request ({state.title}).")
    return receipt(state, created=created)


def _parse_request(asked: Request | Mapping[str, Any]) -> Request:
    try:
        size = len(to_json(asked))
    except ValueError:
        raise RequestRefused("A request must be plain JSON data, with valid Unicode.") from None
    if size > MAX_REQUEST_BYTES:
        raise RequestRefused(f"A request has at most {MAX_REQUEST_BYTES:,} bytes of JSON.")
    try:
        return parse(Request, asked)
    except RequestRefused:
        for name in asked if isinstance(asked, Mapping) else ():
            if str(name).lower().replace("_", "") in _HOST_ONLY:
                raise RequestRefused(
                    f"`{name}` comes from the Host and cannot be part of a request. Leave it out."
                ) from None
        raise


def _parse_member(asked: Mapping[str, Any]) -> Request:
    request = _parse_request(asked)
    if request.source == "group":
        raise RequestRefused("Groups do not nest. List every member in one group.")
    return request


def _fingerprint(request: Request) -> str:
    text = json.dumps(request.model_dump(mode="json"), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _member(part: _Part, pin: Pin, deadline: float) -> Member:
    adapter = part.adapter
    target = Target(
        adapter.source,
        adapter.context.connection,
        pin.resource_type or adapter.source,
        pin.key,
        part.resource.model_dump_json(),
        part.condition.type,
        part.condition.version,
        part.condition.model_dump_json(),
        freeze(pin.pinned),
        one_line(pin.title, 200),
        deadline,
    )
    return Member(target, freeze(pin.cursor), one_line(pin.progress))
