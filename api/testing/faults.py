"""Make any one actor crash, hang or fail at a named point."""

import asyncio
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal

from wakeon.messages.errors import StoreUnavailable
from wakeon.system import WaitSystem
from wakeon.testing.idle import hang


class InjectedCrash(Exception):
    """Raised inside an actor by `Faults.crash`."""


@dataclass
class Fault:
    kind: Literal["crash", "hang", "fail"]
    address: str
    point: str
    times: int
    skip: int
    hits: int = 0
    reached: asyncio.Event = field(default_factory=asyncio.Event)
    _released: asyncio.Event = field(default_factory=asyncio.Event)

    def release(self) -> None:
        """Strike no more, and let a hanging actor go on."""
        self.times = self.hits
        self._released.set()


class Faults:
    """Addresses and points may hold `*`. `seen` lists every point that was passed.

    Addresses: `supervisor`, `store`, `delivery`, `poller:CONNECTION`, `quota:NAME`,
    `subscription:ID`, and `api` for the calls that a Host makes.

    Points: `receive` before each message; `before:X` and `after:X` around each commit, where X is
    `register`, `add` (a signal), `save`, `save_quota`, `claim`, `settle` and so on, or `commit` in
    the store itself; around `read` in a poller; and around `admit` in delivery.
    """

    def __init__(self, waits: WaitSystem) -> None:
        self.seen: list[tuple[str, str]] = []
        self._faults: list[Fault] = []
        waits._opened().runtime.probe = self._probe

    def crash(self, address: str, point: str, *, times: int = 1, skip: int = 0) -> Fault:
        return self._add(Fault("crash", address, point, times, skip))

    def hang(self, address: str, point: str, *, times: int = 1, skip: int = 0) -> Fault:
        return self._add(Fault("hang", address, point, times, skip))

    def fail(self, address: str, point: str, *, times: int = 1, skip: int = 0) -> Fault:
        """Report a store error. After a commit, that is a write that landed and seems not to."""
        return self._add(Fault("fail", address, point, times, skip))

    def _add(self, fault: Fault) -> Fault:
        self._faults.append(fault)
        return fault

    async def _probe(self, address: str, point: str) -> None:
        self.seen.append((address, point))
        for fault in self._faults:
            matches = fnmatchcase(address, fault.address) and fnmatchcase(point, fault.point)
            if not matches or fault.hits >= fault.times:
                continue
            if fault.skip:
                fault.skip -= 1
                continue
            fault.hits += 1
            fault.reached.set()
            if fault.kind == "crash":
                raise InjectedCrash(f"{address} at {point}")
            if fault.kind == "fail":
                raise StoreUnavailable(f"An injected failure of {address} at {point}.")
            await hang(fault._released)
