"""Registers the plan's waits and makes them come true, carrying on from the journal.

A call that was answered is never repeated, so whatever wakeon forgets stays lost.
"""

import asyncio

_CALLS_AT_ONCE = 24


class Workload:
    def __init__(self, plan, journal, systems):
        self._plan, self._journal, self._systems = plan, journal, systems
        self._slots = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._calm = asyncio.Event()

    async def run(self):
        """Return when the killing is over and wakeon has nothing left to do."""
        db, start = self._journal.db, 0
        async with asyncio.TaskGroup() as group:
            while not self._calm.is_set():
                [(allowed, calm)] = db.execute("SELECT allowed, calm FROM gate").fetchall()
                for number, *row in db.execute(
                    """SELECT number, pull, subscription_id FROM waits
                    WHERE NOT done AND number >= ? AND number < ?""",
                    (start, allowed),
                ).fetchall():
                    group.create_task(self._carry_out(self._plan.wait(number), *row))
                start = allowed
                if calm:
                    self._calm.set()
                await asyncio.sleep(0.05)
        await self._settle_doubts()

    async def _carry_out(self, wait, pull, subscription_id):
        system = self._systems[wait.number % len(self._systems)]
        if subscription_id is None:
            async with self._slots:
                subscription_id = await self._register(system, wait, pull)
            self._journal.note(wait.number, "subscription_id", subscription_id)
        await (self._calm.wait() if wait.fate == "parked" else asyncio.sleep(wait.delay))
        async with self._slots:
            steps = [] if wait.fate in ("early", "expires") else [self._cause(system, wait, pull)]
            if wait.fate == "cancelled":
                steps.append(self._cancel(system, wait, subscription_id))
            await asyncio.gather(*steps)
        self._journal.note(wait.number, "done")

    async def _register(self, system, wait, pull):
        plan, key = self._plan, str(wait.number)
        if wait.fate == "early" or wait.source == "shell_run":
            await self._cause(system, wait, pull)
        if wait.source == "shell_run":
            registered = await system.run(plan.command(wait), plan.caller(wait), key=key)
        else:
            registered = await system.register(plan.request(wait, pull), plan.caller(wait), key=key)
        if not registered.created:
            self._journal.remark("registered again", wait.number)
        return registered.subscription_id

    async def _cause(self, system, wait, pull):
        self._journal.note(wait.number, "caused")
        if wait.source == "signal":
            await system.signal(f"go-{wait.number}", wait.number, key="once")
        elif wait.source == "file":
            self._plan.file(wait).parent.mkdir(exist_ok=True)
            self._plan.file(wait).touch()
        elif wait.source == "github":
            self._journal.db.execute("INSERT INTO merges VALUES (?)", (pull,))

    async def _cancel(self, system, wait, subscription_id):
        await asyncio.sleep(wait.delay / 10)
        if (await system.cancel(subscription_id)).cancelled:
            self._journal.note(wait.number, "cancelled")

    async def _settle_doubts(self):
        """Play the person who looks whether an `uncertain` wake had its Turn."""
        system, journal = self._systems[0], self._journal
        while views := await system.list_waits(limit=200):
            for view in (each for each in views if each.delivery == "uncertain"):
                number = int(view.wake.provenance.caller.labels["number"])
                if journal.value("SELECT 1 FROM turns WHERE number = ?", number):
                    journal.remark("uncertain, had its Turn", number)
                    await system.collect(view.subscription_id)
                else:
                    journal.remark("uncertain, redelivered", number)
                    await system.redeliver(view.subscription_id)
            await asyncio.sleep(0.1)
