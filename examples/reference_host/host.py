"""A complete Host with Goals. Every Turn, whoever starts it, goes through one table."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal, Self

from examples.reference_host.model import Message, Model, Tool
from examples.reference_host.records import Records, Turn
from examples.reference_host.turns import TurnRunner
from wakeon import Admission, Admitted, Busy, Change, Refused, Unavailable, WaitSystem, Wake
from wakeon.hosts import goals
from wakeon.hosts.modes import Granted
from wakeon.messages.request import Mode

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1


class ReferenceHost:
    def __init__(
        self,
        folder: Path,
        model: Model,
        tools: Iterable[Tool] = (),
        *,
        slots: int = 4,
        notify: Callable[[str], object] = print,
        **options: Any,
    ) -> None:
        """`slots` bounds the Turns that run at once. `options` go to the `WaitSystem`."""
        (workspace := folder / "workspace").mkdir(parents=True, exist_ok=True)
        self.records = Records(folder / "host.db")
        # `admit` holds each wake to the mode that the user grants at that moment.
        self.waits = WaitSystem(folder / "waits.db", host=self, policy=Granted(), **options)
        self._runner = TurnRunner(self.records, self.waits, model, tools, workspace)
        self._slots = asyncio.Semaphore(slots)
        self._notify = notify
        self._drivers: dict[str, asyncio.Task[None]] = {}
        self._nudged: set[str] = set()
        self._is_open = False

    async def __aenter__(self) -> Self:
        await self.waits.open()
        self._is_open = True
        for session_id in self.records.session_ids():
            self._nudge(session_id)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._is_open = False
        for driver in self._drivers.values():
            driver.cancel()
        await self.until_idle()
        await self.waits.close()
        self.records.close()

    async def until_idle(self) -> None:
        """Return when no Turn is running or about to."""
        while self._drivers:
            await asyncio.wait(self._drivers.values())

    # What wakeon calls

    async def admit(self, wake: Wake) -> Admission:
        # Nothing here awaits, so no Turn or Goal can change between the checks and the commit.
        if self.records.is_admitted(wake.id):
            return Admitted()
        if (granted := self.records.wake_mode(wake.session_id)) is None:
            return Refused("the Session is gone")
        if obstacle := goals.obstacle(wake, self.records.goal(wake.session_id)):
            return obstacle
        if self.records.open_turn(wake.session_id):
            return Busy()
        wake = wake.model_copy(update={"mode": goals.stricter(granted, wake.mode)})
        self.records.add_admission(wake)
        if wake.mode == "notify":
            self._notify(wake.summary)
        self._nudge(wake.session_id)
        return Admitted()

    def changed(self, change: Change) -> None:
        if change.kind in ("cancelled", "delivery"):
            self._nudge(change.session_id)

    # What a person does

    def open_session(self, session_id: str, wake_mode: Mode = "analyze") -> None:
        """Create the Session, or change what its follow-ups may do."""
        self.records.save_session(session_id, wake_mode)

    async def say(self, session_id: str, text: str) -> None:
        goal = self._goal(session_id)
        is_working = goal and goal.status == "active" and not goal.is_over_budget
        await self.waits.person_spoke(session_id)
        goal_id = goal.id if goal and is_working else None
        self.records.add_turn(session_id, goal_id, Message(role="person", text=text))
        self._nudge(session_id)

    async def set_goal(
        self,
        session_id: str,
        objective: str,
        *,
        max_iterations: int = 50,
        token_budget: int | None = None,
    ) -> None:
        replaced = self._goal(session_id)
        self.records.replace_goal(session_id, objective, max_iterations, token_budget)
        await self.waits.person_spoke(session_id)
        if replaced:
            await goals.cancel_waits(self.waits, session_id, replaced.id)
        self._nudge(session_id)

    async def steer_goal(
        self, session_id: str, status: Literal["active", "paused", "cleared"]
    ) -> None:
        if (goal := self._goal(session_id)) is None:
            raise LookupError(f"The Session {session_id} has no Goal.")
        self.records.move_goal(goal.id, status)
        if status == "cleared":
            await goals.cancel_waits(self.waits, session_id, goal.id)
        await self.waits.session_idle(session_id)
        self._nudge(session_id)

    async def standing(self, session_id: str) -> goals.Standing | None:
        goal = self._goal(session_id)
        return await goals.standing(self.waits, session_id, goal) if goal else None

    def _goal(self, session_id: str) -> goals.Goal | None:
        if self.records.wake_mode(session_id) is None:
            raise LookupError(f"There is no Session {session_id}. Call `open_session` first.")
        return self.records.goal(session_id)

    # The loop

    def _nudge(self, session_id: str) -> None:
        """Have the Session's one task look at the records again."""
        self._nudged.add(session_id)
        if self._is_open and session_id not in self._drivers:
            self._drivers[session_id] = asyncio.create_task(self._drive(session_id))
            self._drivers[session_id].add_done_callback(lambda _: self._retire(session_id))

    def _retire(self, session_id: str) -> None:
        del self._drivers[session_id]
        if session_id in self._nudged:
            self._nudge(session_id)

    async def _drive(self, session_id: str) -> None:
        self._nudged.discard(session_id)
        try:
            while turn := self.records.open_turn(session_id) or await self.iterate(session_id):
                async with self._slots:
                    await self.run_turn(turn)
                await self.waits.session_idle(session_id)
        except Unavailable as error:
            log.warning("%s The Session %s will carry on later.", error, session_id)
            await asyncio.sleep(_RETRY_SECONDS)
            self._nudged.add(session_id)

    async def iterate(self, session_id: str) -> Turn | None:
        """The Goal's unconditioned continuation, which a wait blocks."""
        goal = self.records.goal(session_id)
        if goal is None or await goals.standing(self.waits, session_id, goal) != "ready":
            return None
        if self.records.goal(session_id) == goal and not self.records.open_turn(session_id):
            opening = Message(role="goal", text=self.records.objective(goal.id))
            self.records.add_turn(session_id, goal.id, opening)
        return self.records.open_turn(session_id)

    async def run_turn(self, turn: Turn) -> None:
        try:
            self.records.settle(turn, await self._runner.run(turn))
        except Unavailable:
            raise
        except Exception:
            log.exception("The Turn %s failed.", turn.id)
            # Or the Goal would spend every iteration on the same error.
            if turn.goal_id:
                self.records.move_goal(turn.goal_id, "paused")
            self.records.settle(turn, "failed")
