"""Who gets each case right: `gh pr checks --watch --required --fail-fast`, or wakeon.

Both run with default settings, in real time, each case on a simulator of its own.
Run it with `make bench-github-cases`.
"""

import asyncio
import tempfile
import time
from pathlib import Path

from benchmarks.github_tools import GH_WATCH, gh_exit, open_system, request
from tests.github.cases import CASES, Stage, answer_of
from tests.github.simulator.server import TOKEN, GitHub
from tests.oracles.tools import GRAPHQL_SCHEMA, start_gh
from wakeon import Caller
from wakeon.testing import RecordingHost

# Long enough for either tool to see every step at least twice.
STEP_SECONDS = 30
PATIENCE_SECONDS = 100


async def play(steps, answering):
    """The answer, and whether it came before the last step. No answer counts as `expired`."""
    task, done_early = asyncio.ensure_future(answering), False
    while True:
        await asyncio.sleep(STEP_SECONDS)
        done_early = task.done()
        if next(steps, StopIteration) is StopIteration:
            break
    try:
        return await asyncio.wait_for(task, PATIENCE_SECONDS), done_early
    except TimeoutError:
        return "expired", False


async def with_gh(case, folder):
    if case.condition["type"] != "required_ci":
        return None
    with GitHub(schema=GRAPHQL_SCHEMA) as github:
        steps = case.timeline(Stage(github))
        next(steps)

        async def answer():
            code = await gh_exit(start_gh(github, folder, *GH_WATCH, 1))
            return "success" if code == 0 else "failure"

        return await play(steps, answer())


async def with_wakeon(case, folder):
    with GitHub(schema=GRAPHQL_SCHEMA) as github:
        steps, host = case.timeline(Stage(github)), RecordingHost()
        next(steps)
        async with open_system(folder / case.number, github, host, {"github": TOKEN}) as waits:
            await waits.register(request(1, case.condition), Caller(session_id="s1"))

            async def answer():
                return answer_of((await host.wait_for_turns(1, timeout=600))[0])

            return await play(steps, answer())


def grade(case, found, words):
    if found is None:
        return "n/a"
    answer, early = found
    # `gh` has one exit code for everything but success.
    right = answer == case.answer or (case.answer == "invalidated" and answer == "failure")
    if right and not early:
        return "right"
    return f"**wrong**: {words.get(answer, answer)}{' too early' if early else ''}"


async def main():
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as name:
        runs = [tool(case, Path(name)) for case in CASES for tool in (with_gh, with_wakeon)]
        # Staggered, so that starting sixty at once does not delay a first look past a step.
        found = await asyncio.gather(*(later(n / 2, run) for n, run in enumerate(runs)))
    words = {"success": "exits 0", "failure": "exits 1", "expired": "waits for good"}
    rows = [
        (f"{case.number}. {case.title}", grade(case, gh, words), grade(case, wakeon, {}))
        for case, gh, wakeon in zip(CASES, found[::2], found[1::2], strict=True)
    ]
    print("| Case | gh | wakeon |\n|---|---|---|")
    for row in rows:
        print(f"| {' | '.join(row)} |")
    for column, tool in ((1, "gh"), (2, "wakeon")):
        grades = [row[column] for row in rows if row[column] != "n/a"]
        print(f"{tool}: {grades.count('right')} of {len(grades)} right")
    print(f"took {time.monotonic() - began:.0f} s")


async def later(seconds, run):
    await asyncio.sleep(seconds)
    return await run


if __name__ == "__main__":
    asyncio.run(main())
