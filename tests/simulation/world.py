"""The provider and the Host of a simulation. Both keep their own account of what happened."""

from collections import Counter

from tests.simulation.inline import turns
from wakeon import Admitted, Busy, Refused
from wakeon.adapters.contract import Allowance, CouldNotLook
from wakeon.testing import FakeProvider, hang

LIMIT, WINDOW = 60, 600


class MeteredProvider(FakeProvider):
    """Counts reads against a limit of its own, and reports what is left as real providers do."""

    def __init__(self, violations):
        super().__init__()
        self.throttle_next = False
        self._used, self._resets_at = 0, 0
        provider, plain = self, self.adapter

        class Metered(plain):
            async def read(self, key, watches):
                quota = self.context.quota("fake", Allowance(LIMIT, WINDOW))
                await quota.spend()
                if self.context.now() >= provider._resets_at:
                    provider._used, provider._resets_at = 0, self.context.now() + WINDOW
                provider._used += 1
                if provider._used > LIMIT:
                    violations.append("the quota was exceeded")
                await quota.report(LIMIT - provider._used, LIMIT, provider._resets_at)
                if provider.throttle_next:
                    provider.throttle_next = False
                    await quota.pause("slow down", 40)
                return await super().read(key, watches)

        self.adapter = Metered

    def heal(self):
        self.errors.clear()
        self.hanging.clear()

    def go_down(self, name):
        self.errors[name] = CouldNotLook("HTTP 502")


class SuspiciousHost:
    """Answers as it is told to, and notes every offer that breaks the contract."""

    def __init__(self, rng, store, violations, highest_time):
        self.moods = {}
        self.latest_times = {}
        self._highest_time = highest_time
        self.turns = Counter()
        self.wakes = {}
        self.refused = set()
        self.has_given_up = False
        self._rng, self._store, self._violations = rng, store, violations
        self._in_flight = set()
        self._unanswered = {}

    def deduplicates(self, wake):
        return not wake.session_id.startswith("forgetful")

    def gave_up(self, reason):
        self.has_given_up = True

    async def admit(self, wake):
        return await self._admit([wake])

    async def _admit(self, wakes):
        session_id = wakes[0].session_id
        self._expect(session_id not in self._in_flight, "two offers in flight for one Session")
        for wake in wakes:
            self._check(wake, session_id)
        self._in_flight.add(session_id)
        try:
            await turns(self._rng.randrange(4))
            answer = await self._answer(wakes, self.moods.get(session_id))
        finally:
            self._in_flight.remove(session_id)
        if isinstance(answer, Busy):
            for wake in wakes:
                del self._unanswered[wake.id]
        return answer

    def _check(self, wake, session_id):
        self._expect(wake.session_id == session_id, "one offer mixes Sessions")
        row = self._store.db.execute(
            "SELECT delivery, payload FROM wakes WHERE subscription_id = ?", (wake.subscription_id,)
        ).fetchone()
        payload = wake.model_dump_json()
        self._expect(row == ("claimed", payload), "offered before its claim was committed")
        if wake.subscription_id in self.turns:
            earlier = self._unanswered.get(wake.id, payload)
            self._expect(earlier == payload, "offered again with other bytes")
        self._unanswered[wake.id] = payload

    async def _answer(self, wakes, mood):
        known = {wake.id for wake in self.wakes.values()}
        new = [wake for wake in wakes if not (self.deduplicates(wake) and wake.id in known)]
        if not new:
            return Admitted()
        if mood == "hanging":
            await hang()
        if mood == "raising":
            raise RuntimeError("before the Turn")
        # A Host that has recorded part of an offer owes it an acknowledgement.
        if mood == "busy" and len(new) == len(wakes):
            return Busy()
        if mood == "gone":
            self.refused.update(wake.subscription_id for wake in wakes)
            return Refused()
        for wake in new:
            self.turns[wake.subscription_id] += 1
            self.wakes[wake.subscription_id] = wake
            self.latest_times[wake.subscription_id] = self._highest_time()
        if mood == "mute":
            await hang()
        if mood == "fumbling":
            raise RuntimeError("after the Turn")
        return Admitted()

    def _expect(self, holds, violation):
        if not holds:
            self._violations.append(violation)


class BatchingHost(SuspiciousHost):
    async def admit_together(self, wakes):
        return await self._admit(wakes)
