"""Which of the things reported on a commit still count, after re-runs and newer runs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from wakeon.adapters.github.payloads import PASSING, Check, Run, Status
from wakeon.adapters.github.requirements import Requirements

ACTIONS = "github-actions"
# GitHub counts a job towards a pull request's required checks only after one of these events.
COUNTED_EVENTS = frozenset(
    {
        "push",
        "pull_request",
        "pull_request_review",
        "pull_request_target",
        "deployment",
        "deployment_status",
    }
)


@dataclass(frozen=True)
class Snapshot:
    """Everything reported on one commit."""

    runs: tuple[Run, ...] = ()
    checks: tuple[Check, ...] = ()
    statuses: tuple[Status, ...] = ()
    conflicted: bool = False
    # The token cannot call the Checks API, so `checks` holds only the jobs of workflow runs.
    jobs_only: bool = False
    # GitHub's own word that every check has passed, which covers those that cannot be read.
    clean: bool = False

    def finished_keys(self) -> list[str]:
        return [result.key for result in results_of(self, self.runs) if result.finished]


@dataclass(frozen=True)
class Result:
    """One line of the table of checks: a check run, a status, a run, or a name with no report."""

    name: str
    state: str
    finished: bool = False
    source: Check | Status | Run | None = None
    run: Run | None = None
    required: bool = False

    @property
    def passed(self) -> bool:
        return self.finished and self.state in PASSING

    @property
    def failed(self) -> bool:
        return self.finished and self.state not in PASSING

    @property
    def carried_over(self) -> bool:
        check, run = self.source, self.run
        return isinstance(check, Check) and run is not None and _from_earlier_attempt(check, run)

    @property
    def url(self) -> str | None:
        if isinstance(self.source, Status):
            return self.source.target_url
        return self.source.html_url if self.source else None

    @property
    def ended_at(self) -> float | None:
        source = self.source
        at = source.completed_at if isinstance(source, Check) else source and source.updated_at
        return at.timestamp() if at else None

    @property
    def key(self) -> str:
        """Changes whenever this result is replaced, even by an equal one."""
        match self.source:
            case Check(id=number, completed_at=at):
                return f"check {number} {int(at.timestamp()) if at else ''}"
            case Run(id=number, run_attempt=attempt):
                return f"run {number} {attempt}"
            case Status(id=number):
                return f"status {number}"
        return f"missing {self.name}"


def current_runs(runs: Iterable[Run], requirements: Requirements) -> list[Run]:
    """The latest run of each workflow and event, and any older one that was re-run after it.

    That is GitHub's rule for required checks. Elsewhere no failure may hide behind a run that was
    skipped, or behind a push of the same commit to another branch or tag.
    """
    as_github = requirements.rule == "protection"
    groups = defaultdict(list)
    for run in runs:
        if not as_github or run.event in COUNTED_EVENTS:
            ref = run.head_branch if run.event == "push" and not as_github else None
            groups[run.workflow_id, run.event, ref].append(run)
    current = []
    for group in groups.values():
        *older, latest = sorted(
            group, key=lambda run: (as_github or run.state != "skipped", run.run_number, run.id)
        )
        current.append(latest)
        if began := latest.run_started_at:
            current += (
                r for r in older if r.run_attempt > 1 and (r.run_started_at or began) > began
            )
    return current


def results_of(snapshot: Snapshot, runs: Iterable[Run]) -> Iterator[Result]:
    current = {run.check_suite_id: run for run in runs}
    dropped = {run.check_suite_id for run in snapshot.runs} - current.keys()
    latest: dict[object, Check] = {}
    for check in sorted(snapshot.checks, key=lambda check: check.id):
        if check.suite_id in current or check.app_slug == ACTIONS:
            # Two jobs of one run may share a name, and each of them counts.
            latest[check.id] = check
        else:
            latest[check.app_id, check.name] = check
    by_suite = defaultdict(list)
    for check in latest.values():
        if check.suite_id not in dropped:
            by_suite[check.suite_id].append(check)
    for suite_id, run in current.items():
        jobs = list(_jobs(run, by_suite.pop(suite_id, [])))
        yield from jobs
        if _adds_to_its_jobs(run, jobs):
            yield Result(run.title, run.state, run.finished, run, run)
    for checks in by_suite.values():
        yield from (Result(check.name, check.state, check.finished, check) for check in checks)
    for status in snapshot.statuses:
        yield Result(
            status.context, status.state, status.state not in {"pending", "expected"}, status
        )


def _jobs(run: Run, checks: list[Check]) -> Iterator[Result]:
    redone = {check.name for check in checks if not _from_earlier_attempt(check, run)}
    for check in checks:
        earlier = _from_earlier_attempt(check, run)
        if earlier and check.name in redone:
            continue
        # An earlier attempt's pass is carried over, but only once the new attempt has begun.
        if earlier and not run.finished and not (redone and check.state in PASSING):
            yield Result(check.name, "rerunning", False, check, run)
        else:
            yield Result(check.name, check.state, check.finished, check, run)


def _from_earlier_attempt(check: Check, run: Run) -> bool:
    if run.run_attempt == 1 or check.completed_at is None or run.run_started_at is None:
        return False
    return check.completed_at <= run.run_started_at


def _adds_to_its_jobs(run: Run, jobs: list[Result]) -> bool:
    """Whether the run needs a line of its own: more jobs may come, or it failed and none did."""
    if not run.finished:
        return all(job.finished for job in jobs)
    return not jobs or (run.state not in PASSING and not any(job.failed for job in jobs))
