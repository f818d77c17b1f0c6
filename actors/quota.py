"""One actor per credential holds its budget, and commits each cost before it is spent."""

import contextvars
import math
from dataclasses import replace
from typing import NamedTuple, NoReturn

import pykka

from wakeon.actors.base import LoopActor
from wakeon.actors.runtime import Runtime
from wakeon.adapters.contract import CouldNotLook, Throttled
from wakeon.messages import backoff
from wakeon.messages.base import utc
from wakeon.messages.errors import StoreUnavailable
from wakeon.messages.quota import Allowance, QuotaState, available_at, current
from wakeon.persistence.quotas import load_quota, save_quota

# Set during a registration or a last look, which must not queue behind routine polling.
urgent = contextvars.ContextVar("urgent", default=False)

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 60, 3_600


class Spend(NamedTuple):
    allowance: Allowance
    cost: float
    urgent: bool


class Report(NamedTuple):
    allowance: Allowance
    remaining: float
    limit: float | None
    resets_at: float | None


class Hold(NamedTuple):
    allowance: Allowance
    reason: str
    seconds: float | None


class QuotaActor(LoopActor):
    def __init__(self, runtime: Runtime, name: str) -> None:
        super().__init__(runtime, f"quota:{name}")
        self._name = name
        self.state: QuotaState | None = None

    async def receive(self, message: Spend | Report | Hold) -> QuotaState | CouldNotLook:
        try:
            return await self._apply(message)
        except StoreUnavailable as error:
            return CouldNotLook(str(error))

    async def _apply(self, message: Spend | Report | Hold) -> QuotaState | Throttled:
        self.state = self.state or await self.runtime.query(load_quota, self._name)
        now = self.runtime.clock.now()
        quota = current(self.state, self._name, message.allowance, now)
        match message:
            case Spend(allowance, cost, is_urgent):
                when = available_at(quota, allowance, cost, now, urgent=is_urgent)
                if when > now:
                    return _throttled(f"the quota of {self._name} is paused or spent", when)
                forgiven = now > quota.paused_until + _LONGEST_PAUSE_SECONDS
                strikes = 0 if forgiven else quota.strikes
                quota = replace(quota, remaining=quota.remaining - cost, strikes=strikes)
            case Report(_, remaining, limit, resets_at):
                if not math.isfinite(remaining + (limit or 0) + (resets_at or 0)):
                    return quota
                latest = now + 2 * message.allowance.window_seconds
                resets_at = min(resets_at or quota.resets_at, latest)
                limit = limit or quota.limit
                quota = replace(quota, remaining=remaining, limit=limit, resets_at=resets_at)
            case Hold(_, _, seconds):
                if seconds is None:
                    level = quota.strikes
                    seconds = backoff.delay(level, _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
                # Requests that were in flight together count as one strike.
                strikes = quota.strikes + (quota.paused_until <= now)
                until = max(quota.paused_until, now + seconds)
                quota = replace(quota, paused_until=until, strikes=strikes)
                # A pause is obeyed even if it cannot be stored.
                self.state = quota
        if quota != self.state or isinstance(message, Hold):
            await self.commit(save_quota, quota)
            self.state = quota
        if isinstance(message, Hold):
            return _throttled(message.reason, quota.paused_until)
        return quota


class SharedQuota:
    """The `Quota` that adapters hold. It finds the actor by name, starting it when needed."""

    def __init__(self, runtime: Runtime, name: str, allowance: Allowance) -> None:
        self._runtime = runtime
        self._name = name
        self._allowance = allowance

    async def spend(self, cost: float = 1) -> QuotaState:
        return await self._ask(Spend(self._allowance, cost, urgent.get()))

    async def report(
        self, remaining: float, limit: float | None = None, resets_at: float | None = None
    ) -> None:
        await self._ask(Report(self._allowance, remaining, limit, resets_at))

    async def pause(self, reason: str, seconds: float | None = None) -> NoReturn:
        await self._ask(Hold(self._allowance, reason, seconds))
        raise AssertionError("a hold always ends in Throttled")

    async def _ask(self, message: Spend | Report | Hold) -> QuotaState:
        runtime, address = self._runtime, f"quota:{self._name}"
        if address not in runtime.services and address not in runtime.restarting:
            runtime.start(QuotaActor(runtime, self._name), runtime.services, address)
        try:
            answer: QuotaState | CouldNotLook = await runtime.services[address].ask(message)
        except (KeyError, pykka.ActorDeadError):
            answer = CouldNotLook(f"the quota of {self._name} is restarting")
        if isinstance(answer, CouldNotLook):
            if isinstance(message, Hold) and not isinstance(answer, Throttled):
                seconds = message.seconds or _FIRST_PAUSE_SECONDS
                raise _throttled(message.reason, runtime.clock.now() + seconds)
            raise answer
        return answer


def _throttled(reason: str, until: float) -> Throttled:
    return Throttled(f"{reason}; next try at {utc(until):%H:%M:%S} UTC", retry_at=until)
