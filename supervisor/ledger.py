"""What the tree remembers about crashes. Subscriptions keep their own count in the store."""

from dataclasses import dataclass, field

from wakeon.messages import backoff

_FIRST_RESTART_SECONDS, _LAST_RESTART_SECONDS = 0.1, 30
# An actor that has run this long starts again from the shortest delay.
_STABLE_SECONDS = 60


def restart_delay(recent_crashes: int) -> float:
    return backoff.delay(recent_crashes - 1, _FIRST_RESTART_SECONDS, _LAST_RESTART_SECONDS)


@dataclass
class Crashes:
    total: int = 0
    recent: int = 0
    last_at: float = 0
    last_cause: str | None = None

    def count(self, cause: str, now: float) -> None:
        self.recent = self.recent + 1 if now - self.last_at < _STABLE_SECONDS else 1
        self.total, self.last_at, self.last_cause = self.total + 1, now, cause


@dataclass
class Ledger:
    services: dict[str, Crashes] = field(default_factory=dict)
    parked: int = 0
    quarantined: int = 0
    is_recovering: bool = True
    # Why the root gave up.
    failure: str | None = None

    def of(self, address: str) -> Crashes:
        return self.services.setdefault(address, Crashes())
