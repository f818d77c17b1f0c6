"""What the GitHub benchmarks share."""

import asyncio
import os
from functools import partial

from wakeon import WaitSystem

GH_WATCH = ("pr", "checks", "--watch", "--required", "--fail-fast", "-R", "acme/widgets")
JOBS = ("lint", "build", "test")
ARRIVAL_SECONDS = 0.4


def open_system(folder, github, host, tokens, **options):
    """A system with default settings, and a connection to the simulator for each token."""
    connections = {
        name: {"source": "github", "api_url": github.url, "token_env": f"TOKEN_{name.upper()}"}
        for name in tokens
    }
    return WaitSystem(
        folder / "waits.db",
        host=host,
        settings={"connections": connections},
        environ={f"TOKEN_{name.upper()}": token for name, token in tokens.items()},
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


def draw_ci(chance, minutes):
    """How long one pull request's CI takes, and whether it passes."""
    return 60 * minutes * chance.uniform(0.8, 1.2), chance.random() < 0.8


def start_ci(github, repo, seconds, passes):
    """All jobs exist from the start, since `gh` would otherwise exit before the last appears."""
    pull = repo.pull()
    run = pull.head.run()
    jobs = [run.job(name, "queued", log="1 failed") for name in JOBS]
    for place, job in enumerate(jobs):
        ending = "success" if passes or job is not jobs[-1] else "failure"
        github.after(seconds * place / len(jobs) + 1, partial(job.set, "in_progress"))
        github.after(seconds * (place + 1) / len(jobs), partial(job.set, ending))
    github.after(seconds, run.finish)
    return pull.number, github.now() + seconds
