"""The daemon's Host for coding agents.

An offer only rings the Session's doorbell, and is answered "busy". When the doorbell reaches the
gate, the gate knocks, the wakes are offered again, and the gate records them with the Turn that
it then lets begin. So a wake stays fresh and cancellable up to that moment, and a doorbell that
is lost or repeated does no harm.
"""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from wakeon.hosts.agents import bell, codex
from wakeon.hosts.agents.clients import CLAUDE, CLIENTS, CODEX
from wakeon.hosts.agents.continuing import objection
from wakeon.hosts.agents.ledger import Ledger, Record, admitted, name_of
from wakeon.hosts.agents.settings import AgentSettings
from wakeon.messages.errors import WakeonError
from wakeon.messages.text import one_line
from wakeon.messages.views import Change
from wakeon.messages.wake import Admission, Admitted, Busy, Refused, Wake
from wakeon.rendering import render
from wakeon.system import WaitSystem

NAME = "agents"
KNOCK_SECONDS = 45
_FORGET_SECONDS = 30 * 86_400
_REOPENING_POLL_SECONDS = 1
_RECORDING_SECONDS = 10
_RECORDING_POLL_SECONDS = 0.01
_NOTHING_DUE = {"held": "nothing is due in this Session."}

T = TypeVar("T")


class _Knock:
    def __init__(self, turn: str, expected: set[str]) -> None:
        self.turn, self.expected = turn, expected
        self.offer: dict[str, Any] | None = None


class Door:
    """What the calls and offers in progress for one Session share."""

    def __init__(self) -> None:
        self.knock: _Knock | None = None
        self.is_due = False
        # Held while a wait is registered, so that the Session is not found to have none.
        self.registering = asyncio.Lock()
        self.changed = asyncio.Event()

    def poke(self) -> None:
        changed, self.changed = self.changed, asyncio.Event()
        changed.set()


class AgentHost:
    waits: WaitSystem

    def __init__(
        self,
        ledger: Ledger,
        settings: Callable[[], AgentSettings],
        environ: Mapping[str, str],
        umask: int = -1,
    ) -> None:
        self.ledger, self.settings = ledger, settings
        self._bell = bell.Bell(ledger, settings, environ, umask)
        self._lookouts: dict[str, asyncio.Task[None]] = {}
        self._doors: WeakValueDictionary[str, Door] = WeakValueDictionary()

    def door(self, name: str) -> Door:
        return self._doors.setdefault(name, Door())

    async def edit(self, name: str, change: Callable[[Record], T]) -> T:
        def edited() -> T:
            with self.ledger.edit(name) as record:
                return change(record)

        return await asyncio.to_thread(edited)

    # The Host contract

    async def admit(self, wake: Wake) -> Admission:
        return await self.admit_together([wake])

    async def admit_together(self, wakes: Sequence[Wake]) -> Admission:
        name = wakes[0].session_id
        if (record := self.ledger.read(name)) is None:
            return Refused("wakeon has no record of the Session")
        if not (new := [wake for wake in wakes if wake.id not in admitted(record)]):
            return Admitted()
        door = self.door(name)
        if (knock := door.knock) is None or knock.offer is not None:
            return Busy(await self._summon(record, door))
        if knock.expected - {wake.subscription_id for wake in wakes}:
            # This offer set out before the knock. The next one has every wake that is due.
            knock.expected = set()
            await self.waits.session_idle(name)
            return Busy("the wakes that are due are being gathered")
        knock.offer = offer = await asyncio.to_thread(self._offer, new, record)
        door.poke()
        if "held" in offer:
            return Busy(offer["held"])
        if await self._is_recorded(name, knock.turn):
            return Admitted()
        return Busy("the Session's gate went away before the Turn began")

    def changed(self, change: Change) -> None:
        if change.kind != "progress" and (door := self._doors.get(change.session_id)):
            door.poke()

    # What hooks ask

    async def knock(self, name: str, turn: str) -> dict[str, Any]:
        """The wakes for a Turn that stands at the gate, or under "held" why there are none."""
        door = self.door(name)
        knock = door.knock = _Knock(turn, await self._due(name))
        await self.waits.session_idle(name)
        try:
            async with asyncio.timeout(KNOCK_SECONDS):
                while True:
                    changed = door.changed
                    is_due = await self._due(name)
                    if knock.offer or not is_due:
                        return knock.offer or _NOTHING_DUE
                    await changed.wait()
        except TimeoutError:
            return {"held": "the wake is not ready yet, and will ring again."}
        finally:
            if door.knock is knock:
                door.knock = None

    async def await_due(self, name: str, listener: int, seconds: float) -> bool:
        """True when the doorbell should ring; False if the listener is not needed or time is up."""
        if record := self.ledger.read(name):
            self._bell.give_way(record)
        door = self.door(name)
        door.poke()
        door.is_due = False
        await self.waits.session_idle(name)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while True:
                    changed, record = door.changed, self.ledger.read(name)
                    if not record or record["listener"] != listener:
                        break
                    if not await self.still_waits(name):
                        break
                    if door.is_due:
                        return True
                    await changed.wait()
        return False

    async def still_waits(self, name: str) -> bool:
        """Also tells the hooks, which do nothing for a Session that does not."""
        door = self.door(name)
        async with door.registering:
            if await self.waits.waiting(name):
                return True
            await asyncio.to_thread(self.ledger.update, name, waiting=False, worktrees={})
            return False

    async def take(self, wake: Wake) -> Wake:
        """The Session reads this result in a tool call, so the wake must start no Turn."""
        name = wake.session_id
        if collected := await self.waits.collect(wake.subscription_id):
            return collected
        # It is claimed by an offer. That one or the next finds it here, and is admitted.
        await self.edit(name, lambda record: record["read"].append(wake.id))
        await self.waits.session_idle(name)
        return wake

    async def tidy(self) -> None:
        """Forget the Sessions that have had nothing to wait for in a long time."""

        def unwatch(record: Record) -> None:
            # Every hook of every Session goes through these marks.
            if not record["waiting"] and not CLIENTS[record["client"]].is_open(record):
                self.ledger.unmark("watched", record["id"])

        for record in await asyncio.to_thread(lambda: [*self.ledger.records()]):
            if record["waiting"]:
                await self.still_waits(name_of(record))
            if self.ledger.is_marked("watched", record["id"]):
                await self.edit(name_of(record), unwatch)
        await asyncio.to_thread(self.ledger.prune, _FORGET_SECONDS)

    async def _due(self, name: str) -> set[str]:
        return {view.subscription_id for view in await self.waits.waiting(name) if view.wake}

    # Admission

    def _offer(self, wakes: list[Wake], record: Record) -> dict[str, Any]:
        settings = self.settings()
        objections = (objection(w, record, settings) for w in wakes if w.mode == "continue")
        why = next(filter(None, objections), None)
        if len({wake.mode for wake in wakes}) > 1:
            why = why or "it shares the Turn with a read-only wake"
        if why:
            wakes = [wake.model_copy(update={"mode": "analyze"}) for wake in wakes]
        mode = "continue" if wakes[0].mode == "continue" else "analyze"
        results = one_line("; ".join(wake.summary for wake in wakes), 300)
        if record["client"] == "claude" and not record["attended"]:
            if len(CLAUDE.statuses(record)) > 1:
                return {"held": "the Session is open elsewhere."}
        elif record["client"] == "codex" and mode == "analyze" and codex.has_terminal(record["id"]):
            self.ledger.update(name_of(record), doorbell="withheld")
            return {"held": f"{results}. The wake is held: {bell.WITHHELD}."}
        limited = f"It runs as analyze, not continue, because {why}." if why else ""
        return {
            "wakes": [wake.id for wake in wakes],
            "mode": mode,
            "context": f"{render(*wakes)} {limited}".rstrip(),
            "notice": f"wakeon ({mode}): {results}. {limited}".rstrip(),
        }

    async def _is_recorded(self, name: str, turn: str) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(_RECORDING_SECONDS):
                while (record := self.ledger.read(name)) and record["knock"] == turn:
                    await asyncio.sleep(_RECORDING_POLL_SECONDS)

        def take_back(record: Record) -> bool:
            if record["knock"] == turn:
                record["knock"] = None
            return turn in record["wake_turns"]

        return await self.edit(name, take_back)

    # Ringing

    async def _summon(self, record: Record, door: Door) -> str:
        reason, name = await asyncio.to_thread(self._bell.ring, record), name_of(record)
        if reason == bell.FOR_THE_LISTENER:
            door.is_due = True
            door.poke()
        elif reason == bell.CLOSED and record["client"] == "codex" and name not in self._lookouts:
            self._lookouts[name] = asyncio.create_task(self._await_reopening(record))
        return reason

    async def _await_reopening(self, record: Record) -> None:
        """Codex runs no hook on reopening a Session, only on its next Turn."""
        name = name_of(record)
        try:
            with suppress(WakeonError):
                while not CODEX.is_open(record) and await self._due(name):
                    await asyncio.sleep(_REOPENING_POLL_SECONDS)
                await self.waits.session_idle(name)
        finally:
            del self._lookouts[name]
