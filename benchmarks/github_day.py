"""A thousand waits on one token for a simulated day, with default settings.

A thousand Sessions each wait for a reply, an approval or a merge, and wait again when woken. Every
eight hours a hundred more start CI together. The twenty repositories are pushed to every minute.
Its figures are counts and simulated times. Run it with `make bench-github-day`.
"""

import argparse
import asyncio
import random
import statistics
import sys
import tempfile
import time
from collections import defaultdict, deque
from pathlib import Path

from benchmarks.github_tools import open_system, request
from tests.github.simulator.server import TOKEN, GitHub
from wakeon import Caller, Unavailable
from wakeon.testing import FakeClock, RecordingHost, advance

HOUR = 3600
STEPS = ("required_ci", "maintainer_reply", "approved", "merged")
REPOSITORIES = 20
REGISTRATIONS_PER_SECOND = 1
TICK_SECONDS = 10


class Day:
    def __init__(self, github, waits):
        self.github, self.waits, self.chance = github, waits, random.Random(1)
        self.repos = [github.repo(f"acme/part{number}") for number in range(REPOSITORIES)]
        self.idle = deque()
        self.open = {}
        self.delays = defaultdict(list)
        self.deferred, self.began = 0, github.now()
        for repo in self.repos:
            repo.roles["maintainer"] = "admin"
            repo.protect("test")
        self.push_everywhere()

    def push_everywhere(self):
        for repo in self.repos:
            repo.pushed_at = self.github.now()
        self.github.after(60, self.push_everywhere)

    def begin(self, session, step):
        pull = self.chance.choice(self.repos).pull()
        pull.head.run().job("test")
        self.idle.append((session, step, pull))

    async def register_some(self):
        for _ in range(min(len(self.idle), REGISTRATIONS_PER_SECOND * TICK_SECONDS)):
            session, step, pull = self.idle[0]
            asked = request(pull.number, {"type": STEPS[step]}, pull.repo.name)
            try:
                await self.waits.register(asked, Caller(session_id=session))
            except Unavailable:
                self.deferred += 1
                return
            self.idle.popleft()
            seconds = self.chance.uniform(60, 24 * HOUR) if step else self.chance.uniform(300, 900)
            changes = (
                lambda pull=pull: pull.head.checks()[0].set("success"),
                lambda pull=pull: pull.comment("maintainer"),
                lambda pull=pull: pull.review("maintainer", "APPROVED"),
                pull.merge,
            )
            self.github.after(seconds, changes[step])
            self.open[session] = step, self.github.now() + seconds

    def woken(self, wake):
        step, result_at = self.open.pop(wake.session_id)
        delay = wake.provenance.ended_at.timestamp() - result_at
        assert wake.outcome == "satisfied" and delay > -0.001, wake
        # Registering everything takes most of the first hour's quota.
        when = "first hour" if result_at < self.began + HOUR else "later"
        self.delays[f"{STEPS[step]}, {when}"].append(delay)
        if step:
            self.begin(wake.session_id, step)


async def main(hours, sessions):
    clock, host, began = FakeClock(), RecordingHost(), time.process_time()
    with tempfile.TemporaryDirectory() as name, GitHub(clock.now) as github:
        async with open_system(Path(name), github, host, {"github": TOKEN}, clock=clock) as waits:
            day, fewest = Day(github, waits), sessions
            for number in range(sessions):
                day.begin(f"s{number}", 1 + number % 3)
            for second in range(0, int(hours * HOUR), TICK_SECONDS):
                if second % (8 * HOUR) == 0:
                    for number in range(sessions // 10):
                        day.begin(f"ci{second}-{number}", 0)
                await day.register_some()
                await advance(waits, TICK_SECONDS)
                while host.turns:
                    day.woken(host.turns.pop())
                if second >= 2 * HOUR:
                    fewest = min(fewest, len(day.open))
                if second % HOUR == 0:
                    so_far = f"{len(day.open)} open, {github.limits.refusals} refused"
                    print(f"hour {second // HOUR}: {so_far}", file=sys.stderr, flush=True)
        overdue = sum(clock.now() - at > HOUR / 4 for _, at in day.open.values())

    limits = github.limits
    print(f"requests refused for a limit: {limits.refusals}")
    for pool in ("core", "graphql"):
        print(f"busiest hour of {pool}: {limits.peak['agent', pool]} of {limits.hourly}")
    print(f"spent in all: {limits.spent['agent']}; registrations put off: {day.deferred}")
    print(f"fewest open waits after two hours: {fewest}; results over 15 min unseen: {overdue}")
    for step, delays in sorted(day.delays.items()):
        mean, worst = statistics.mean(delays), max(delays)
        print(f"{step}: {len(delays)} wakes, mean delay {mean:.1f} s, worst {worst:.0f} s")
    print(f"took {time.process_time() - began:.0f} s of processor time")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=24)
    parser.add_argument("--sessions", type=int, default=1000)
    asyncio.run(main(**vars(parser.parse_args())))
