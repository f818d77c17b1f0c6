"""Find actors that hang in place of crashing, and make them crash."""

from wakeon.actors.base import LoopActor
from wakeon.actors.clock import Timer
from wakeon.actors.runtime import STORE, Runtime

# Rounds are counted and not seconds, so that a laptop's sleep makes no one look hung.
ROUND_SECONDS, ROUNDS = 15, 4


class Hung(Exception):
    """An actor spent too long on one message."""


class HangWatch:
    """It runs only while some actor has work, so an idle system pays nothing."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._seen: dict[LoopActor, tuple[int, int]] = {}
        self._timer: Timer | None = None
        runtime.on_activity = self._arm

    def stop(self) -> None:
        self._runtime.on_activity = None
        self._runtime.clock.cancel(self._timer)

    def _arm(self) -> None:
        self._runtime.on_activity = None
        self._timer = self._runtime.clock.call_later(ROUND_SECONDS, self._round, None)

    def _round(self, _argument: None) -> None:
        runtime, seen = self._runtime, {}
        for actor, message in runtime.handling.items():
            earlier, rounds = self._seen.get(actor, (message, 0))
            seen[actor] = (message, rounds + 1 if earlier == message else 1)
        # Actors that wait for a stuck store are not at fault.
        store = runtime.services.get(STORE)
        self._seen = {store: seen[store]} if store is not None and store in seen else seen
        if seen:
            self._arm()
        else:
            runtime.on_activity = self._arm
        for actor, (_, rounds) in self._seen.items():
            if rounds > ROUNDS:
                actor.exit(Hung())
