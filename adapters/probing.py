"""What `http` and `tcp` share: the allowlist, a quota for each host, and runs of good looks.

For them a refusal or a timeout is an answer, "not yet", because it must break a run.
"""

from abc import abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from wakeon.adapters.allowlist import Allowlist, Unresolved, is_loopback, resolve
from wakeon.adapters.contract import (
    Adapter,
    Allowance,
    C,
    Caller,
    Connection,
    Context,
    CouldNotLook,
    Evaluation,
    Pending,
    R,
    Result,
    Satisfied,
    Throttled,
    Watch,
)
from wakeon.adapters.first_looks import are_new

PROBE_SECONDS = 10
# These limits are wakeon's own, for each host.
REMOTE, LOOPBACK = Allowance(600, 60, reserve=0), Allowance(3_000, 60, reserve=0)
# While quota allows, a wait looks again within this share of its age.
_LATENESS = 0.1
_AMPLE_QUOTA = 0.75


class ProbeConnection(Connection):
    allow: Allowlist = ()


P = TypeVar("P", bound=ProbeConnection)


@dataclass(frozen=True)
class Probe:
    """What one attempt found: a `failure`, or `facts` for the adapter to judge."""

    failure: str | None = None
    facts: Mapping[str, Any] = field(default_factory=dict)
    # Seconds for which the server asked to be left alone.
    rest: float = 0
    began_at: float = 0
    has_ample_quota: bool = True


ByLane = Mapping[Hashable, Probe | CouldNotLook]


class ProbingAdapter(Adapter[R, C, P]):
    concurrency = 32

    def __init__(self, context: Context[P]) -> None:
        super().__init__(context)
        self._latest: dict[str, dict[Hashable, Probe]] = {}

    @abstractmethod
    def target(self, resource: R) -> tuple[str, int]:
        """The host and the port."""

    @abstractmethod
    async def probe(self, watches: Sequence[Watch[R, C]], addresses: list[str] | None) -> Probe:
        """Try once. With no addresses given, the host's name may be used."""

    @abstractmethod
    def judge(self, watch: Watch[R, C], facts: Mapping[str, Any]) -> Satisfied | str:
        """The result if this one look decided, or what is lacking."""

    def looks_needed(self, condition: C) -> int:
        return 1

    def lane(self, watch: Watch[R, C]) -> Hashable:
        """Waits share a probe only within a lane. An agent's reaches only allowed addresses."""
        return watch.caller.role

    async def authorise(self, resource: R, caller: Caller) -> None:
        if caller.role == "agent":
            # A listed name may be what is being waited for. Each look checks it again.
            with suppress(Unresolved):
                await resolve(*self.target(resource), self.context.settings.allow)

    async def read(self, key: str, watches: Sequence[Watch[R, C]]) -> ByLane:
        found: dict[Hashable, Probe | CouldNotLook] = {}
        for lane in set(map(self.lane, watches)):
            try:
                found[lane] = await self._look(key, [w for w in watches if self.lane(w) == lane])
            except Throttled as error:
                # One host's quota must not pause the waits on other hosts.
                found[lane] = CouldNotLook(str(error), retry_at=error.retry_at)
            except CouldNotLook as error:
                found[lane] = error
        return found

    def evaluate(self, watch: Watch[R, C], snapshot: ByLane) -> Evaluation:
        probe, interval = _raised(snapshot[self.lane(watch)]), self._interval(watch)
        found = probe.failure or self.judge(watch, probe.facts)
        if probe.began_at < watch.registered_at:
            found = found if isinstance(found, str) else "waiting for the next look"
        if isinstance(found, str):
            age = self.context.now() - watch.registered_at
            soon = max(interval, age * _LATENESS) if probe.has_ample_quota else None
            return self._pending(found, probe, [0, 0], soon)

        count, counted_at = watch.cursor or (0, 0)
        gap = probe.began_at - counted_at
        if not 0 <= gap <= 2 * self.context.polling.max_seconds:
            count = 0  # Looks from before a long break say nothing about now.
        if count == 0 or gap >= interval / 2:
            count, counted_at = count + 1, probe.began_at
        needed = self.looks_needed(watch.condition)
        if count >= needed:
            return found
        progress = f"ready on {count} of {needed} looks in a row"
        return self._pending(progress, probe, [count, counted_at], interval)

    def moved_on(self, watch: Watch[R, C], snapshot: ByLane, result: Result) -> str | None:
        probe = _raised(snapshot[self.lane(watch)])
        found = probe.failure or self.judge(watch, probe.facts)
        return found if isinstance(found, str) else None

    def detach(self, key: str) -> None:
        self._latest.pop(key, None)

    async def _look(self, key: str, watches: Sequence[Watch[R, C]]) -> Probe:
        role, lane, now = watches[0].caller.role, self.lane(watches[0]), self.context.now()
        latest = self._latest.setdefault(key, {})
        if (probe := latest.get(lane)) and all(now < watch.deadline for watch in watches):
            # New waits join the next look, or n of them would cost n probes.
            interval = self._interval(watches[0])
            pause = interval if are_new(watches, now, interval) else 0
            if 0 <= now - probe.began_at < max(probe.rest, pause):
                return probe

        host, port = self.target(watches[0].resource)
        allowance = LOOPBACK if is_loopback(host) else REMOTE
        quota = await self.context.quota(f"probes of {host}", allowance).spend()
        try:
            addresses = None
            if role == "agent" or is_loopback(host):
                allow = self.context.settings.allow if role == "agent" else None
                addresses = await resolve(host, port, allow)
            probe = await self.probe(watches, addresses)
        except Unresolved as error:
            probe = Probe(str(error))
        is_ample = quota.remaining > quota.limit * _AMPLE_QUOTA
        latest[lane] = replace(probe, began_at=now, has_ample_quota=is_ample)
        return latest[lane]

    def _interval(self, watch: Watch[R, C]) -> float:
        base = self.context.polling.base_seconds
        return base / 5 if is_loopback(self.target(watch.resource)[0]) else base

    def _pending(
        self, progress: str, probe: Probe, run: list[float], soon: float | None
    ) -> Pending:
        rest = probe.began_at + probe.rest - self.context.now()
        if probe.rest and rest > (soon or 0):
            return Pending(progress, cursor=run, look_after=rest, look_within=rest)
        return Pending(progress, cursor=run, look_within=soon)


def _raised(probe: Probe | CouldNotLook) -> Probe:
    if isinstance(probe, CouldNotLook):
        # One error serves many waits, and would gather all their tracebacks.
        raise probe.with_traceback(None)
    return probe
