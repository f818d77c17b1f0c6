"""What the GitHub benchmarks share."""

import asyncio
import os

from wakeon import WaitSystem

GH_WATCH = ("pr", "checks", "--watch", "--required", "--fail-fast", "-R", "acme/widgets")


def open_system(folder, github, host, tokens, **options):
    """A system with default settings, and a connection to the simulator for each token."""
    connections = {
        name: {"source": "github", "api_url": github.url, "token_env": f"TOKEN_{name}"}
        for name in tokens
    }
    return WaitSystem(
        folder / "waits.db",
        host=host,
        settings={"connections": connections},
        environ={f"TOKEN_{name}": token for name, token in tokens.items()},
        **options,
    )


def request(number, condition, repo="acme/widgets", **fields):
    resource = {"repo": repo, "number": number}
    return {"source": "github", "resource": resource, "condition": condition, **fields}


async def gh_exit(process):
    """Wait for the end of the process's output, which is its exit, and kill it if cancelled."""
    loop, closed, pipe = asyncio.get_running_loop(), asyncio.Event(), process.stdout.fileno()
    loop.add_reader(pipe, lambda: os.read(pipe, 65_536) or closed.set())
    with process:
        try:
            await closed.wait()
        finally:
            loop.remove_reader(pipe)
            if not closed.is_set():
                process.kill()
    return process.returncode
