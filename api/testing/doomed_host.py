"""The process that `KilledHostContract` starts: it admits one wake and dies unacknowledged."""

import asyncio
import os
import pickle
import signal
import sys
from pathlib import Path

from wakeon.testing.faults import Faults
from wakeon.testing.host_contract import HostRig

_PATIENCE_SECONDS = 60


async def admit_and_die(rig: HostRig, store: Path) -> None:
    async with asyncio.timeout(_PATIENCE_SECONDS), rig.open(store) as (_, waits):
        admitted = Faults(waits).hang("delivery", "after:admit")
        await waits.signal("a")
        await admitted.reached.wait()
        os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    asyncio.run(admit_and_die(*pickle.load(sys.stdin.buffer)))
