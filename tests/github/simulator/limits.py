"""GitHub's primary and secondary rate limits, and a ledger of what each account has spent."""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass

from tests.github.simulator.exchange import Refusal

HOUR = 3600
SECONDARY = "You have exceeded a secondary rate limit. Please wait a few minutes."


@dataclass
class Window:
    limit: int
    reset: int
    used: int = 0


class Limits:
    """Accounts are logins, and None for requests that carry no token."""

    def __init__(self, clock):
        self.clock = clock
        self.enabled = True  # Enterprise Server has no limits by default, and sends no headers.
        self.hourly, self.anonymous_hourly = 5000, 60
        self.per_minute = {"core": 900, "graphql": 2000}
        self.spent = Counter()
        self.peak = Counter()
        self.refusals = 0
        self._windows = {}
        self._recent = defaultdict(deque)

    def window(self, account, pool):
        window = self._windows.get((account, pool))
        if window is None or window.reset <= self.clock():
            limit = self.hourly if account else self.anonymous_hourly
            window = self._windows[account, pool] = Window(limit, int(self.clock()) + HOUR)
        return window

    def exhausted(self, account, pool):
        window = self.window(account, pool)
        if refused := self.enabled and window.used >= window.limit:
            self.refusals += 1
        return refused

    def pace(self, account, pool, endpoint):
        """Count one request, a 304 included, against its endpoint's allowance for a minute."""
        recent, now = self._recent[account, endpoint], self.clock()
        while recent and recent[0] <= now - 60:
            recent.popleft()
        recent.append(now)
        if self.enabled and len(recent) > self.per_minute[pool]:
            self.refusals += 1
            raise Refusal(403, SECONDARY, {"retry-after": "60"})

    def charge(self, account, pool, points=1):
        window = self.window(account, pool)
        window.used += points
        self.spent[account] += points
        self.peak[account, pool] = max(self.peak[account, pool], window.used)

    def headers(self, account, pool):
        if not self.enabled:
            return {}
        window = self.window(account, pool)
        return {
            "x-ratelimit-limit": window.limit,
            "x-ratelimit-remaining": max(0, window.limit - window.used),
            "x-ratelimit-used": window.used,
            "x-ratelimit-reset": window.reset,
            "x-ratelimit-resource": pool,
        }
