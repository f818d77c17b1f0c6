"""The delay from a CI result to the answer, and the quota spent: `gh pr checks --watch` and wakeon.

Both watch the same pull requests at the same time, with default settings, in real time. Each pull
request runs three required jobs in turn. Run it with `make bench-github-delay`.
"""

import argparse
import asyncio
import random
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.github_tools import (
    ARRIVAL_SECONDS,
    GH_WATCH,
    JOBS,
    draw_ci,
    gh_exit,
    open_system,
    request,
    start_ci,
)
from tests.github.simulator.server import GitHub
from tests.oracles.tools import GRAPHQL_SCHEMA, start_gh
from wakeon import Caller
from wakeon.testing import RecordingHost

LONE_TRIALS = 30


async def compare(github, folder, waits, host, account, ci):
    """Both tools' delays on one pull request."""
    seconds, passes = ci
    with github.lock:
        number, result_at = start_ci(github, github.repos["acme/widgets"], seconds, passes)

    async def with_gh():
        code = await gh_exit(start_gh(github, folder, *GH_WATCH, number, token=f"gh_{account}"))
        assert code == (0 if passes else 1)
        return time.time() - result_at

    async def with_wakeon():
        asked = request(number, {"type": "required_ci"}, connection=account)
        session = f"s{number}"
        await waits.register(asked, Caller(session_id=session))
        wake, at = await host.woken(session)
        assert wake.verdict == ("success" if passes else "failure")
        return at - result_at

    return await asyncio.gather(with_gh(), with_wakeon())


class TimingHost(RecordingHost):
    def __init__(self):
        super().__init__()
        self.futures = {}

    def woken(self, session):
        return self.futures.setdefault(session, asyncio.get_running_loop().create_future())

    async def admit(self, wake):
        self.woken(wake.session_id).set_result((wake, time.time()))
        return await super().admit(wake)


async def main(minutes, crowd):
    chance, host = random.Random(1), TimingHost()
    lone = [f"lone{number}" for number in range(LONE_TRIALS)]
    accounts = [*lone, *["crowd"] * crowd]
    with tempfile.TemporaryDirectory() as name, GitHub(schema=GRAPHQL_SCHEMA) as github:
        github.repo("acme/widgets").protect(*JOBS)
        for account in accounts:
            for tool in ("gh", "wakeon"):
                github.token(f"{tool}_{account}", login=f"{tool}_{account}")
            # Lifted for `gh` alone, so that what it needs can be counted to the end.
            github.limits.window(f"gh_{account}", "graphql").limit = 10**6
        tokens = {account: f"wakeon_{account}" for account in accounts}
        async with open_system(Path(name), github, host, tokens) as waits:
            tasks = []
            for account in accounts:
                ci = draw_ci(chance, minutes)
                comparing = compare(github, Path(name), waits, host, account, ci)
                tasks.append(asyncio.create_task(comparing))
                await asyncio.sleep(ARRIVAL_SECONDS)
            delays = await asyncio.gather(*tasks)

    print("| Running PRs | Tool | Mean delay | Worst delay | Quota spent |\n|---|---|---|---|---|")
    groups = (1, lone, delays[:LONE_TRIALS]), (crowd, ["crowd"], delays[LONE_TRIALS:])
    for count, names, pairs in groups:
        for tool, found in zip(("gh", "wakeon"), zip(*pairs, strict=True), strict=True):
            spent = statistics.mean(github.limits.spent[f"{tool}_{name}"] for name in names)
            mean, worst = statistics.mean(found), max(found)
            print(f"| {count} | {tool} | {mean:.1f} s | {worst:.1f} s | {spent:,.0f} |")
    print(f"requests refused for a limit: {github.limits.refusals}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="the mean length of CI")
    parser.add_argument("--crowd", type=int, default=100)
    asyncio.run(main(**vars(parser.parse_args())))
