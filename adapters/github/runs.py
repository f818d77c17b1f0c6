"""`run_terminal`: one workflow run, from a given attempt on."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from wakeon.adapters.contract import (
    CouldNotLook,
    Evaluation,
    Pending,
    Pin,
    RequestRefused,
    Satisfied,
    Verdict,
    Watch,
)
from wakeon.adapters.github.checks import listed
from wakeon.adapters.github.failures import describe, investigate
from wakeon.adapters.github.kind import Kind, Watches
from wakeon.adapters.github.payloads import PASSING, Run
from wakeon.adapters.github.references import Reference
from wakeon.adapters.github.repository import Repository
from wakeon.adapters.github.requests import GitHubResource, RunTerminal
from wakeon.adapters.github.results import Result


@dataclass(frozen=True)
class Reading:
    run: Run
    interval: float
    failed: list[dict[str, Any]] = field(default_factory=list)


class Runs(Kind[RunTerminal, Reading]):
    name = "run"

    async def pin(self, repo: Repository, reference: Reference, condition: RunTerminal) -> Pin:
        if reference.run_id is None:
            raise RequestRefused(
                "`run_terminal` needs a workflow run's URL, or `repo` with `runId`. "
                "For all of a commit's CI, use `required_ci`."
            )
        run = await repo.run(reference.run_id)
        # A minimum, because approving a fork's run continues it as its next attempt.
        attempt = condition.attempt or reference.attempt or run.run_attempt
        if condition.fresh and run.finished:
            attempt = max(attempt, run.run_attempt + 1)
        title = f"workflow run {run.id} of {repo.name}"
        return self.make_pin(repo, run.id, title, (), runId=run.id, attempt=attempt)

    async def read(
        self, repo: Repository, key: str, watches: Watches[RunTerminal], glance: Any
    ) -> Reading:
        run = await repo.run(watches[0].pinned["runId"])
        age = self.now() - max(watch.registered_at for watch in watches)
        interval = self.pace.interval(key, "core", hurried=not run.held, age=age)
        wakes = any(_is_over(run, watch) for watch in watches)
        with suppress(CouldNotLook):
            if wakes and run.state not in PASSING:
                jobs = [
                    Result(j.name, j.state, j.finished, j, run) for j in await repo.jobs(run.id)
                ]
                failures = [job for job in jobs if job.failed]
                return Reading(run, interval, describe(failures, await investigate(repo, failures)))
        return Reading(run, interval)

    def evaluate(self, watch: Watch[GitHubResource, RunTerminal], snapshot: Reading) -> Evaluation:
        run, wanted = snapshot.run, watch.pinned["attempt"]
        version = f"{run.id}/{run.run_attempt}"
        if not _is_over(run, watch):
            progress = f"attempt {run.run_attempt} of {run.title}: {run.state.replace('_', ' ')}"
            if run.run_attempt < wanted:
                progress += f"; waiting for attempt {wanted}"
            within = None if run.held else snapshot.interval
            return Pending(progress, None, version, None, within, look_after=snapshot.interval)
        verdict: Verdict = "neutral" if run.state in PASSING else "failure"
        culprits = listed(job["name"] for job in snapshot.failed)
        return Satisfied(
            f"Workflow {run.title} of {watch.pinned['repo']} ended as {run.state}"
            + (f": {culprits}" if culprits else ""),
            "success" if run.state == "success" else verdict,
            {
                "repo": watch.pinned["repo"],
                "runId": run.id,
                "attempt": run.run_attempt,
                "sha": run.head_sha,
                "conclusion": run.state,
                "url": run.html_url,
                "failed": snapshot.failed,
            },
            version,
            event_id=f"run:{version}",
        )


def _is_over(run: Run, watch: Watch[GitHubResource, RunTerminal]) -> bool:
    return run.finished and run.run_attempt >= int(watch.pinned["attempt"])
