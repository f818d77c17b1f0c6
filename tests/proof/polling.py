"""For changes in another process, which bring no event to wait on."""

import asyncio


async def until(holds, seconds=60):
    async with asyncio.timeout(seconds):
        while not holds():
            await asyncio.sleep(0.005)
