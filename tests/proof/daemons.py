"""The real daemon and socket, inside the test's own process."""

import asyncio
from contextlib import asynccontextmanager

from tests.adapters.loopback import closed_port
from wakeon.hosts.daemon.home import Home
from wakeon.hosts.daemon.server import Daemon


@asynccontextmanager
async def daemon_on_this_loop(folder):
    home, ready = Home(folder / "home"), asyncio.Event()
    home.prepare()
    with closed_port() as nowhere:
        # The daemon lets agents use GitHub, so give it one that is here and answers nothing.
        url = f"http://127.0.0.1:{nowhere.getsockname()[1]}"
        home.config.write_text(f'[connections.github]\napi_url = "{url}"\n')
        daemon = Daemon(home, leaves_when_idle=False)
        async with asyncio.TaskGroup() as group:
            group.create_task(daemon.run(ready.set))
            await ready.wait()
            try:
                yield home
            finally:
                await daemon.stop()
