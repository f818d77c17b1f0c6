"""The one judge of a commit's CI. Pure: REST and GraphQL both feed it a `Snapshot`."""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal

from wakeon.adapters.github.payloads import (
    PASSING,
    Branch,
    Check,
    RequiredCheck,
    Rule,
    Run,
    Status,
)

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
NAMELESS_GATES = frozenset({"workflows", "code_scanning", "required_deployments"})

# How long a verdict must stand unchanged before it counts.
REPLACEMENT_SECONDS = 10.0  # What replaces a cancelled or re-run job may not be listed yet.
RERUN_SECONDS = 20.0  # A new attempt's job list starts out partial.
STUCK_SECONDS = 60.0
SETTLE_SECONDS = 30.0


@dataclass(frozen=True)
class Requirement:
    name: str
    app_id: int | None = None


@dataclass(frozen=True)
class Requirements:
    """What must pass. Under the rule `everything`, no name is known in advance."""

    rule: Literal["protection", "named", "everything"]
    checks: tuple[Requirement, ...] = ()
    uncovered: tuple[str, ...] = ()

    @classmethod
    def named(cls, names: Iterable[str]) -> "Requirements":
        checks = tuple(map(Requirement, dict.fromkeys(names)))
        return cls("named" if checks else "everything", checks)

    @classmethod
    def of_branch(cls, branch: Branch, rules: Iterable[Rule]) -> "Requirements":
        wanted: list[RequiredCheck] = []
        if (classic := branch.required) and classic.enforcement_level != "off":
            described = {check.context for check in classic.checks}
            wanted += classic.checks
            wanted += (RequiredCheck(context=c) for c in classic.contexts if c not in described)
        uncovered = set()
        for rule in rules:
            wanted += rule.checks
            uncovered |= {rule.type} & NAMELESS_GATES
        checks = tuple(dict.fromkeys(map(_requirement, wanted)))
        return cls("protection" if checks else "everything", checks, tuple(sorted(uncovered)))


def _requirement(check: RequiredCheck) -> Requirement:
    app_id = check.app_id or check.integration_id
    return Requirement(check.context, None if app_id == -1 else app_id)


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
        return [result.key for result in _results(self, self.runs) if result.finished]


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


class State(StrEnum):
    PENDING = "pending"
    PASSED = "passed"
    FAILED = "failed"
    CONFLICTED = "conflicted"
    UNREADABLE = "unreadable"


@dataclass(frozen=True)
class Judgement:
    state: State
    results: tuple[Result, ...]
    hold: float = 0.0
    obstacles: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def required(self) -> list[Result]:
        return [result for result in self.results if result.required]

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.required if result.failed]

    @property
    def missing(self) -> list[Result]:
        return [result for result in self.required if result.source is None]

    @property
    def running(self) -> bool:
        return any(r.source and not r.finished and not (r.run and r.run.held) for r in self.results)


def judge(
    snapshot: Snapshot,
    requirements: Requirements,
    *,
    outdated: frozenset[str] = frozenset(),
    settle: float = SETTLE_SECONDS,
) -> Judgement:
    """Judge a commit. `outdated` holds the keys of results that the caller expects to be redone."""
    runs = current_runs(snapshot.runs, requirements)
    reported = [_discounted(r, outdated) for r in _results(snapshot, runs)]
    if requirements.rule == "everything":
        results = [replace(result, required=True) for result in reported]
    else:
        results = _mark_required(reported, requirements, snapshot, runs)
    judgement = Judgement(State.PENDING, tuple(results))
    judgement = _decide(judgement, snapshot, requirements, runs, outdated, settle)
    return replace(
        judgement,
        obstacles=tuple(_obstacles(judgement, snapshot, requirements, runs)),
        notes=tuple(_notes(judgement, snapshot, requirements)),
    )


def current_runs(runs: Iterable[Run], requirements: Requirements) -> list[Run]:
    """The latest run of each workflow and event, and any older one that was re-run after it."""
    groups = defaultdict(list)
    for run in runs:
        if requirements.rule != "protection" or run.event in COUNTED_EVENTS:
            groups[run.workflow_id, run.event].append(run)
    current = []
    for group in groups.values():
        *older, latest = sorted(group, key=lambda run: (run.run_number, run.id))
        current.append(latest)
        if began := latest.run_started_at:
            current += (
                r for r in older if r.run_attempt > 1 and (r.run_started_at or began) > began
            )
    return current


def _results(snapshot: Snapshot, runs: Iterable[Run]) -> Iterator[Result]:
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


def _discounted(result: Result, outdated: frozenset[str]) -> Result:
    if result.failed and result.key in outdated:
        return replace(result, state="outdated", finished=False)
    return result


def _mark_required(
    reported: list[Result], requirements: Requirements, snapshot: Snapshot, runs: list[Run]
) -> list[Result]:
    by_name = defaultdict(list)
    for index, result in enumerate(reported):
        by_name[result.name.casefold()].append(index)
    workflows = {run.check_suite_id: run.workflow_id for run in snapshot.runs}
    ever_reported = {(workflows.get(check.suite_id), check.name) for check in snapshot.checks}
    results = list(reported)
    for requirement in requirements.checks:
        name = requirement.name
        matches = [i for i in by_name[name.casefold()] if _meets(reported[i], requirement)]
        for index in matches:
            results[index] = replace(reported[index], required=True)
        answered = {run.id for index in matches if (run := reported[index].run)}
        owing = [
            run
            for run in runs
            if not run.finished and run.id not in answered
            if (run.workflow_id, name) in ever_reported
        ]
        results += (Result(name, "expected", run=run, required=True) for run in owing)
        if not matches and not owing:
            results.append(Result(name, "expected", required=True))
    return results


def _meets(result: Result, requirement: Requirement) -> bool:
    if isinstance(check := result.source, Check):
        return check.name == requirement.name and requirement.app_id in (None, check.app_id)
    return isinstance(result.source, Status)


def _decide(
    judgement: Judgement,
    snapshot: Snapshot,
    requirements: Requirements,
    runs: list[Run],
    outdated: frozenset[str],
    settle: float,
) -> Judgement:
    required, everything = judgement.required, requirements.rule == "everything"
    if failures := judgement.failures:
        doubtful = all(each.state == "cancelled" or _carried_over(each) for each in failures)
        return replace(judgement, state=State.FAILED, hold=REPLACEMENT_SECONDS * doubtful)
    idle = all(run.finished for run in runs)
    # A conflict keeps `pull_request` workflows from starting, so what did pass is not all of it.
    blocked = snapshot.conflicted and not any(run.event == "pull_request" for run in runs)
    if blocked and idle and (judgement.missing or (everything and not judgement.running)):
        return replace(judgement, state=State.CONFLICTED, hold=STUCK_SECONDS)
    if judgement.missing and idle and not judgement.running:
        if any(run.state == "startup_failure" for run in runs):
            return replace(judgement, state=State.FAILED, hold=STUCK_SECONDS)
        if snapshot.jobs_only and runs:
            return replace(judgement, state=State.UNREADABLE, hold=STUCK_SECONDS)
    if all(result.key in outdated for result in required):
        return judgement
    if not all(result.passed for result in required) or (everything and not idle):
        return judgement
    if everything:
        state = State.UNREADABLE if snapshot.jobs_only and not snapshot.clean else State.PASSED
        return replace(judgement, state=state, hold=settle)
    doubtful = any(_carried_over(r) for r in required if r.run and r.run.state != "success")
    return replace(judgement, state=State.PASSED, hold=RERUN_SECONDS * doubtful)


def _carried_over(result: Result) -> bool:
    check, run = result.source, result.run
    return isinstance(check, Check) and run is not None and _from_earlier_attempt(check, run)


def _obstacles(
    judgement: Judgement, snapshot: Snapshot, requirements: Requirements, runs: list[Run]
) -> Iterator[str]:
    """Why CI is not getting anywhere."""
    if judgement.state is State.PASSED or judgement.failures:
        return
    for run in runs:
        if run.held:
            yield f"workflow {run.title} is awaiting approval by a maintainer"
        elif run.status == "waiting":
            yield f"workflow {run.title} is waiting at a deployment gate"
        elif run.state == "startup_failure":
            yield f"workflow {run.title} failed to start"
    if snapshot.conflicted:
        yield "the pull request has a merge conflict, which keeps its workflows from starting"
    if not judgement.results:
        yield "no check has been reported on this commit"
    if any(result.state == "outdated" for result in judgement.required):
        yield "a result from before this wait has not been replaced"
    if any(not run.finished for run in runs):
        return
    bindings = {check.name: check.app_id for check in requirements.checks if check.app_id}
    others = {r.name: r.source for r in judgement.results if not r.required}
    for name in (result.name for result in judgement.missing):
        if isinstance(other := others.get(name), Check):
            yield f"{name} must come from App {bindings.get(name)}, not from App {other.app_id}"
        elif similar := difflib.get_close_matches(name, others, n=1, cutoff=0.7):
            yield f"{name} was never reported (the nearest name is {similar[0]})"
        else:
            yield f"{name} was never reported"


def _notes(judgement: Judgement, snapshot: Snapshot, requirements: Requirements) -> Iterator[str]:
    """What a reader of the bare verdict would not suspect."""
    if snapshot.jobs_only:
        yield "the token cannot read check runs, so only Actions jobs and statuses were read"
    if requirements.uncovered:
        yield f"other rules gate the merge and were not checked: {listed(requirements.uncovered)}"
    if judgement.state is not State.PASSED:
        return
    if skipped := [r.name for r in judgement.required if r.state == "skipped"]:
        yield f"skipped, which GitHub counts as passed: {listed(skipped)}"
    if optional := [r.name for r in judgement.results if r.failed and not r.required]:
        yield f"optional checks that failed: {listed(optional)}"
    bound = {check.name.casefold() for check in requirements.checks if check.app_id}
    statuses = [r.name for r in judgement.required if isinstance(r.source, Status)]
    if unconfirmed := [name for name in statuses if name.casefold() in bound]:
        yield f"met by a status, whose source App could not be confirmed: {listed(unconfirmed)}"


def listed(names: Iterable[str], limit: int = 5) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - limit} more" if len(distinct) > limit else ""
    return ", ".join(distinct[:limit]) + more
