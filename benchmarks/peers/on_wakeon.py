"""wakeon through its public API, with default settings: one Session and one signal per wait."""

import time
from pathlib import Path

from benchmarks.peers import workload
from wakeon import Admitted, Caller, WaitSystem, Wake


class Host:
    async def admit(self, wake: Wake) -> Admitted:
        workload.follow_up(wake.session_id)
        return Admitted()


class Wakeon(workload.Peer):
    respawns = True

    async def start(self, folder: Path, waits: int) -> None:
        self.cpu_seconds = 0.0
        self.waits = WaitSystem(folder / "waits.db", host=Host())
        await self.waits.open()

    async def register(self, wait_id: str) -> None:
        request = {
            "source": "signal",
            "resource": {"name": wait_id},
            "condition": {"type": "received"},
            "timeoutSeconds": workload.DEADLINE_SECONDS,
        }
        await self.waits.register(request, Caller(session_id=wait_id))

    async def signal(self, wait_id: str) -> None:
        await self.waits.signal(wait_id)

    async def holds(self, waits: int) -> bool:
        """Waiting for the process to go quiet also counts each wait's first look."""
        before, self.cpu_seconds = self.cpu_seconds, time.process_time()
        if self.cpu_seconds - before > 0.003:
            return False
        status = await self.waits.status()
        return status.health == "ok" and status.subscription_count >= waits


if __name__ == "__main__":
    workload.main(Wakeon())
