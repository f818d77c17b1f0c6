"""wakeon's side of `github_delay` on a simulated clock, so that its counts are exact.

Run it with `make bench-github-quota`.
"""

import argparse
import asyncio
import random
import statistics
import tempfile
from pathlib import Path

from benchmarks.github_tools import ARRIVAL_SECONDS, JOBS, draw_ci, open_system, request, start_ci
from benchmarks.tables import figure, table
from tests.github.simulator.server import TOKEN, GitHub
from wakeon import Caller
from wakeon.testing import FakeClock, RecordingHost, advance

HEADER = ("Running PRs", "Minutes of CI", "Mean delay", "Worst delay", "REST", "GraphQL")


async def measure(crowd, minutes):
    clock, host, chance, expected = FakeClock(), RecordingHost(), random.Random(1), {}
    with tempfile.TemporaryDirectory() as name, GitHub(clock.now) as github:
        repo = github.repo("acme/widgets")
        repo.protect(*JOBS)
        async with open_system(Path(name), github, host, {"github": TOKEN}, clock=clock) as waits:
            for session in map(str, range(crowd)):
                seconds, passes = draw_ci(chance, minutes)
                number, result_at = start_ci(github, repo, seconds, passes)
                expected[session] = result_at, "success" if passes else "failure"
                asked = request(number, {"type": "required_ci"})
                await waits.register(asked, Caller(session_id=session))
                await advance(waits, ARRIVAL_SECONDS)
            await advance(waits, 90 * minutes)
    verdicts = {wake.session_id: wake.verdict for wake in host.turns}
    assert verdicts == {session: verdict for session, (_, verdict) in expected.items()}
    delays = [w.provenance.ended_at.timestamp() - expected[w.session_id][0] for w in host.turns]
    spent = (figure(github.limits.peak["agent", pool]) for pool in ("core", "graphql"))
    seconds = (f"{each:.1f} s" for each in (statistics.mean(delays), max(delays)))
    return str(crowd), f"{minutes:g}", *seconds, *spent


async def main(minutes):
    rows = [await measure(crowd, each) for crowd in (1, 100) for each in minutes]
    print(table(HEADER, rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, nargs="+", default=[2, 10, 20])
    asyncio.run(main(**vars(parser.parse_args())))
