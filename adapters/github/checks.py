"""The one judge of a commit's CI. Pure: REST and GraphQL both feed it a `Snapshot`."""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum

from wakeon.adapters.github.payloads import Check, Run, Status
from wakeon.adapters.github.requirements import Requirement, Requirements
from wakeon.adapters.github.results import Result, Snapshot, current_runs, results_of

# How long a verdict must stand unchanged before it counts.
REPLACEMENT_SECONDS = 10.0  # What replaces a cancelled or re-run job may not be listed yet.
RERUN_SECONDS = 20.0  # A new attempt's job list starts out partial.
STUCK_SECONDS = 60.0
SETTLE_SECONDS = 30.0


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
    reported = [_discounted(r, outdated) for r in results_of(snapshot, runs)]
    if requirements.rule == "everything":
        # A newer run takes an older one's place, but does not stop it.
        older = (run for run in snapshot.runs if run.status == "in_progress" and run not in runs)
        reported += (Result(run.title, run.state, False, run, run) for run in older)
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
        doubtful = all(each.state == "cancelled" or each.carried_over for each in failures)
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
    doubtful = any(r.carried_over for r in required if r.run and r.run.state != "success")
    return replace(judgement, state=State.PASSED, hold=RERUN_SECONDS * doubtful)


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
