"""One wait for CI on the reference Host, in one of four ways, with everything counted."""

import asyncio
import json
import math
import random
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from examples.reference_host.host import ReferenceHost
from examples.reference_host.model import Call, Tool, reply
from tests.github.simulator.server import TOKEN, GitHub
from wakeon.hosts.modes import WAIT_TOOLS
from wakeon.messages import backoff
from wakeon.testing import FakeClock, wait_until_idle

WAYS = {
    "model": "Model checks every 30 s",
    "script": "One call polls in a script",
    "timer": "Goal's blind timer",
    "wakeon": "wakeon",
}
TASK = "Report how CI ends for pull request 1 in acme/widgets."
CHARACTERS_PER_TOKEN = 4
SCRIPT_SECONDS = 10  # As `gh pr checks --watch` does.
DOWNTIME_SECONDS = 10
# A person who has had no report this long after CI ended asks for one.
PERSON_SECONDS = 600
# How long a run goes on after the result, so that a duplicate would show.
AFTERMATH_SECONDS = 1800
SESSION = "s1"


@dataclass
class Counts:
    model_calls: int = 0
    # Calls after the first that did not bring the model the result.
    waiting_calls: int = 0
    context_tokens: int = 0
    requests: int = 0
    # A 304 is free of GitHub's quota.
    charged_requests: int = 0
    slot_seconds: float = 0
    iterations: int = 0
    follow_ups: int = 0
    step_ins: int = 0
    delay_seconds: float = math.nan
    deliveries: list[float] = field(default_factory=list)

    @property
    def missed(self) -> bool:
        """The result did not come by itself."""
        return self.step_ins > 0 or not self.deliveries

    @property
    def duplicates(self) -> int:
        return max(len(self.deliveries) - 1, 0)


class MeteredHost(ReferenceHost):
    def __init__(self, run: "Run") -> None:
        tools = [Tool("check_ci", "Look at CI, after a pause in seconds.", run.check_ci)]
        tools.append(Tool("watch_ci", "Poll CI in a script until it ends.", run.watch_ci))
        settings = {"connections": {"github": {"api_url": run.github.url}}}
        options = {"clock": run.clock, "settings": settings, "environ": {"GH_TOKEN": TOKEN}}
        super().__init__(run.folder, run.model, tools, **options)
        self.run = run

    async def run_turn(self, turn):
        began = self.run.clock.now()
        try:
            await super().run_turn(turn)
        finally:
            self.run.counts.slot_seconds += self.run.clock.now() - began

    async def iterate(self, session_id):
        goal = self.records.goal(session_id)
        if self.run.way == "timer" and goal and goal.status == "active" and goal.iterations:
            await self.run.sleep(backoff.delay(goal.iterations - 1, 5, 300))
        return await super().iterate(session_id)

    async def come_to_rest(self) -> None:
        await wait_until_idle(self.waits)
        while len(self._drivers) > self.run.sleepers:
            await asyncio.sleep(0.0005)
            await wait_until_idle(self.waits)


class Run:
    def __init__(self, way: str, folder: Path, clock: FakeClock, github: GitHub, earlier: int):
        self.way, self.folder, self.clock, self.github = way, folder, clock, github
        self.earlier_tokens = earlier
        self.counts, self.sleepers = Counts(), 0
        self.http = httpx.Client(headers={"authorization": f"Bearer {TOKEN}"}, trust_env=False)
        repo = github.repo("acme/widgets")
        repo.protect("test")
        self.commit = repo.pull().head
        self.workflow = self.commit.run()
        self.job = self.workflow.job("test")

    def finish_ci(self) -> None:
        self.job.set("success")
        self.workflow.finish()

    async def model(self, messages, tools):
        counts, last = self.counts, messages[-1]
        # The other ways are not charged for wakeon's tools.
        shown = [each for each in tools if self.way == "wakeon" or each.name not in WAIT_TOOLS]
        sent = [each.model_dump(exclude_defaults=True, exclude={"tokens"}) for each in messages]
        text = json.dumps([*sent, *(each.model_dump() for each in shown)])
        tokens = self.earlier_tokens + len(text) // CHARACTERS_PER_TOKEN
        counts.model_calls += 1
        counts.context_tokens += tokens

        if "Verdict: success" in last.text:
            counts.deliveries.append(self.clock.now())
            has_goal = any(each.name == "FinishGoal" for each in tools)
            return reply("CI is green.", *[Call(name="FinishGoal")] * has_goal, tokens=tokens)
        counts.waiting_calls += counts.model_calls > 1
        if self.way == "timer" and last.role == "tool":
            return reply("CI is still running.", tokens=tokens)
        return reply("", self.next_call(is_again=last.role == "tool"), tokens=tokens)

    def next_call(self, is_again: bool) -> Call:
        if self.way == "wakeon":
            pull = {"repo": "acme/widgets", "number": 1}
            request = {"source": "github", "resource": pull, "condition": {"type": "required_ci"}}
            return Call(name="WaitForEvent", arguments=request)
        if self.way == "script":
            return Call(name="watch_ci")
        return Call(name="check_ci", arguments={"pause": 30 if is_again else 0})

    async def check_ci(self, pause: float = 0) -> str:
        """The cheapest look there is: one request, and one line for the model."""
        if pause:
            await self.sleep(pause)
        url = f"{self.github.url}/repos/acme/widgets/commits/{self.commit.sha}/check-runs"
        (check,) = self.http.get(url).raise_for_status().json()["check_runs"]
        return f"Verdict: {check['conclusion']}" if check["conclusion"] else "test: running"

    async def watch_ci(self) -> str:
        seen = await self.check_ci()
        while not seen.startswith("Verdict"):
            seen = await self.check_ci(SCRIPT_SECONDS)
        return seen

    async def sleep(self, seconds: float) -> None:
        self.sleepers += 1
        try:
            await self.clock.sleep(seconds)
        finally:
            self.sleepers -= 1

    async def pass_time(self, host: MeteredHost, until: float) -> None:
        await host.come_to_rest()
        while self.clock.tick(until):
            await host.come_to_rest()
            self.count_requests()

    def count_requests(self) -> None:
        while self.github.exchanges:
            _, response = self.github.exchanges.popleft()
            self.counts.requests += 1
            self.counts.charged_requests += response.status != 304

    async def begin(self, host: MeteredHost) -> None:
        host.open_session(SESSION, wake_mode="continue")
        if self.way in ("timer", "wakeon"):
            await host.set_goal(SESSION, TASK)
        else:
            await host.say(SESSION, TASK)

    async def end(self, host: MeteredHost, ends_at: float) -> None:
        counts = self.counts
        await self.pass_time(host, ends_at + PERSON_SECONDS)
        if not counts.deliveries:
            counts.step_ins += 1
            await host.say(SESSION, "Has CI ended?")
        await self.pass_time(host, ends_at + PERSON_SECONDS + AFTERMATH_SECONDS)
        self.count_requests()
        origins = [turn.origin for turn in host.records.turns(SESSION)]
        counts.iterations, counts.follow_ups = origins.count("goal"), origins.count("wake")
        if counts.deliveries:
            counts.delay_seconds = counts.deliveries[0] - ends_at


async def measure(way: str, minutes: int, seed: int, *, restart: bool, earlier: int) -> Counts:
    """The seed and the minutes fix when CI ends and when the Host restarts, whatever the way."""
    chance, clock = random.Random(f"{minutes}:{seed}"), FakeClock()
    duration = minutes * 60 * chance.uniform(0.9, 1.1)
    restarts_at, ends_at = clock.now() + duration * chance.uniform(0.2, 0.8), clock.now() + duration
    with tempfile.TemporaryDirectory() as folder, GitHub(clock.now) as github:
        run = Run(way, Path(folder), clock, github, earlier)
        github.after(duration, run.finish_ci)
        with run.http:
            async with MeteredHost(run) as host:
                await run.begin(host)
                await (run.pass_time(host, restarts_at) if restart else run.end(host, ends_at))
            if restart:
                while clock.tick(restarts_at + DOWNTIME_SECONDS):
                    pass
                async with MeteredHost(run) as host:
                    await run.end(host, ends_at)
    return run.counts
