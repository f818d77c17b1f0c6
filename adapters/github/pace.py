"""How often to look while a result is near: as often as the quota can keep up."""

import math

from wakeon.adapters.github.client import GitHubClient, Pool
from wakeon.adapters.github.glance import Glances

# Of the base interval. `gh` looks every 10 s, and this keeps the mean delay under half of its.
# Only REST is free while nothing changes.
_FASTEST_SHARE: dict[Pool, float] = {"core": 0.6, "graphql": 0.8}
# Guesses at what a look costs. A wrong one corrects itself, as the budget then falls faster.
_REQUESTS_WITH_ETAGS, _REQUESTS_WITHOUT_TOKEN, _POINTS_PER_BATCH = 0.4, 2.0, 1.5
_SECONDS_PER_REST_LOOK = 0.15
# What has been running for a day can be seen two minutes late.
_SHARE_OF_AGE = 1 / 720


class Pace:
    def __init__(self, client: GitHubClient, glances: Glances, base_seconds: float) -> None:
        self._client, self._glances = client, glances
        self._base_seconds = base_seconds
        self._hurried: dict[Pool, set[str]] = {"core": set(), "graphql": set()}

    def interval(self, key: str, pool: Pool, *, hurried: bool, age: float = 0) -> float:
        """The shortest pause after this look, given all the keys that are in a hurry."""
        self.forget(key)
        count = len(self._hurried[pool]) + 1
        if hurried:
            self._hurried[pool].add(key)
        if pool == "graphql":
            floor, cost = 0.0, math.ceil(count / self._glances.size) * _POINTS_PER_BATCH
        else:
            each = _REQUESTS_WITHOUT_TOKEN if self._client.anonymous else _REQUESTS_WITH_ETAGS
            floor, cost = (count - 1) * _SECONDS_PER_REST_LOOK, count * each
        affordable = self._client.affordable_interval(pool, cost)
        # A fresh budget affords one look far more often than any base interval asks for.
        affordable = affordable if affordable > 1 else 0
        return max(
            self._base_seconds * _FASTEST_SHARE[pool], floor, affordable, age * _SHARE_OF_AGE
        )

    def forget(self, key: str) -> None:
        for keys in self._hurried.values():
            keys.discard(key)
