"""`required_ci`: pin a commit, read what was reported on it, and wake on the judge's verdict."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from wakeon.adapters.contract import (
    AccessDenied,
    CouldNotLook,
    Evaluation,
    Invalidated,
    Pending,
    Pin,
    RequestRefused,
    Watch,
)
from wakeon.adapters.github import ci_report, glance
from wakeon.adapters.github.checks import REPLACEMENT_SECONDS, Judgement, State, judge
from wakeon.adapters.github.client import HOUR, NoSuchCommit, NotFound, Pool
from wakeon.adapters.github.failures import investigate
from wakeon.adapters.github.kind import Kind, Watches, digest, held_for, label
from wakeon.adapters.github.payloads import Check, Pull
from wakeon.adapters.github.pulls import head_moved, one_commit, open_pull_at, pin_head, pull_named
from wakeon.adapters.github.references import Reference
from wakeon.adapters.github.repository import Repository
from wakeon.adapters.github.requests import GitHubResource, RequiredCi
from wakeon.adapters.github.requirements import Requirements
from wakeon.adapters.github.results import ACTIONS, Snapshot, current_runs

CiWatch = Watch[GitHubResource, RequiredCi]

GLANCE_ABOVE = 10
_RULES_SECONDS = 300
# On github.com. Elsewhere it differs, so a check bound to Actions stays unmet, which is safe.
_ACTIONS_APP_ID = 15368
# After a push, checks are about to appear even though nothing is running yet.
_STARTING_SECONDS = 120
_LOOK_DURING_HOLD_SECONDS = 10
_CLOCK_ERROR_SECONDS = 600
# GraphQL omits a few kinds of result, so REST reads a commit whose glance has stood still.
_VERIFY_IDLE_SECONDS, _VERIFY_SECONDS = 30, 900


@dataclass
class Reading:
    at: float
    snapshot: Snapshot
    # Of the pull request, if there is one.
    head: str | None = None
    closed: bool = False
    merged: bool = False
    # GitHub works out whether there is a conflict only once it is asked.
    computing: bool = False
    protection: Requirements = field(default_factory=lambda: Requirements("everything"))
    interval: float = 0
    findings: dict[str, dict[str, Any]] = field(default_factory=dict)
    _judged: dict[object, Judgement] = field(default_factory=dict, init=False)

    def requirements(self, condition: RequiredCi) -> Requirements:
        return Requirements.named(condition.checks) if condition.checks else self.protection

    def judge(self, watch: CiWatch) -> Judgement:
        condition, outdated = watch.condition, frozenset(watch.pinned.get("outdated", ()))
        if (key := (condition.checks, condition.settle_seconds, outdated)) not in self._judged:
            self._judged[key] = judge(
                self.snapshot,
                self.requirements(condition),
                outdated=outdated,
                settle=condition.settle_seconds,
            )
        return self._judged[key]


@dataclass
class Glimpse:
    """The last glance at a commit, and when REST should verify it if it stays the same."""

    mark: str
    verify_at: float


class Ci(Kind[RequiredCi, Reading]):
    name = "ci"

    async def pin(self, repo: Repository, reference: Reference, condition: RequiredCi) -> Pin:
        pinned: dict[str, Any]
        pull = None
        requirements = Requirements.named(condition.checks)
        if reference.number:
            pull = await pull_named(repo, reference.number)
            pinned = await pin_head(repo, pull, reference.sha, condition.sha)
            pinned |= {"number": pull.number, "url": pull.html_url}
            pinned |= {"base": pull.base_ref, "target": pull.target}
            if not condition.checks:
                requirements = await _protection(repo, pull.target)
        elif commit := one_commit(reference.sha, condition.sha):
            commit = await repo.full_sha(commit)
            if number := await open_pull_at(repo, commit):
                return await self.pin(repo, replace(reference, number=number), condition)
            pinned = {"sha": commit, "url": f"{repo.web_url}/commit/{commit}"}
        else:
            raise RequestRefused(
                "`required_ci` needs a pull request or a commit. For a run, use `run_terminal`."
            )
        sha, number = pinned["sha"], reference.number

        async def jobs_only() -> bool:
            return (await _snapshot(repo, sha)).jobs_only

        if condition.fresh:
            so_far = await _with_test_merge(repo, pull, await _snapshot(repo, sha))
            pinned["outdated"] = so_far.finished_keys()
        # This is what finds a missing permission. Without a token there is none to miss.
        partial = not repo.client.anonymous and await repo.memory.recall(
            (repo.id, "jobs only"), HOUR, jobs_only
        )
        notes = ci_report.notes_at_registration(requirements, condition, bool(number), partial)
        title = f"CI on {ci_report.subject(pinned | {'repo': repo.name})}"
        return self.make_pin(repo, f"{sha}/{number}" if number else sha, title, notes, **pinned)

    async def glance(self, batch: Mapping[str, Watches[RequiredCi]]) -> Mapping[str, Any]:
        if len(self.watched) <= GLANCE_ABOVE:
            return {}
        subjects = {
            key: {
                "repo": watch.pinned["repoNode"],
                "sha": watch.pinned["sha"],
                "number": watch.pinned.get("number", 0),
                "pull": "number" in watch.pinned,
            }
            for key, (watch, *_) in batch.items()
        }
        return await self.glances.ask(glance.CI, subjects)

    async def read(
        self, repo: Repository, key: str, watches: Watches[RequiredCi], glance: Any
    ) -> Reading:
        reading = await self._from_glance(repo, watches, glance) if glance else None
        pool: Pool = "graphql"
        if reading is None or not self._suffices(key, watches, reading, digest(glance)):
            reading, pool = await self._from_rest(repo, watches), "core"
            if glance:
                self.watched[key] = Glimpse(digest(glance), self.now() + _VERIFY_SECONDS)
        hurried = any(_hurried(watch, reading) for watch in watches)
        age = reading.at - max(watch.registered_at for watch in watches)
        reading.interval = self.pace.interval(key, pool, hurried=hurried, age=age)
        return reading

    def evaluate(self, watch: CiWatch, snapshot: Reading) -> Evaluation:
        judgement = _with_hold(watch, snapshot)
        if judgement.hold and snapshot.head in (None, watch.pinned["sha"]):
            deciding = judgement.failures or judgement.required
            claim = judgement.state, sorted((result.key, result.state) for result in deciding)
            held, cursor = held_for(watch, claim, snapshot.at)
            if held < judgement.hold:
                pause = min(judgement.hold - held, _LOOK_DURING_HOLD_SECONDS)
                pause = max(pause, snapshot.interval)
                pending = ci_report.pending(judgement, snapshot.requirements(watch.condition))
                return replace(pending, cursor=cursor, look_after=pause, look_within=pause)
        found = self.conclude(watch, snapshot)
        if not isinstance(found, Pending):
            return found
        within = snapshot.interval if _hurried(watch, snapshot) else None
        return replace(found, cursor={}, look_after=snapshot.interval, look_within=within)

    def conclude(self, watch: CiWatch, snapshot: Reading) -> Evaluation:
        if snapshot.head and (moved := head_moved(watch, snapshot.head, snapshot.at)):
            return moved
        judgement, requirements = snapshot.judge(watch), snapshot.requirements(watch.condition)
        if judgement.state is State.UNREADABLE:
            raise AccessDenied(ci_report.unreadable(judgement))
        if judgement.state is not State.PENDING:
            return ci_report.verdict(watch.pinned, judgement, requirements, snapshot.findings)
        pending = ci_report.pending(judgement, requirements)
        if snapshot.closed and not (snapshot.merged and judgement.running):
            ending = "merged" if snapshot.merged else "closed"
            return Invalidated(
                f"{label(watch.pinned)} was {ending} before CI finished: {pending.progress}",
                {"reason": ending, "sha": watch.pinned["sha"], "url": watch.pinned["url"]},
                version=ending,
            )
        return pending

    async def _from_glance(
        self, repo: Repository, watches: Watches[RequiredCi], answer: Mapping[str, Any]
    ) -> Reading | None:
        pinned, pull = watches[0].pinned, answer.get("pullRequest")
        snapshot = glance.snapshot_of(answer)
        if snapshot is None or ("number" in pinned and not pull):
            return None
        reading = Reading(self.now(), snapshot)
        if pull:
            reading.head, reading.closed = pull["headRefOid"], pull["closed"]
            base = pull["baseRefName"]
            if not all(watch.condition.checks for watch in watches):
                target = pinned["target"] if base == pinned["base"] else base
                reading.protection = await repo.requirements(target, _RULES_SECONDS)
        return reading

    def _suffices(
        self, key: str, watches: Watches[RequiredCi], reading: Reading, mark: str
    ) -> bool:
        """Whether a glance shows only progress. Whatever could end a wait is read through REST."""
        last: Glimpse | None = self.watched.get(key)
        if last is None or last.mark != mark:
            running = any(reading.judge(watch).running for watch in watches)
            patience = _VERIFY_SECONDS if running else _VERIFY_IDLE_SECONDS
            last = self.watched[key] = Glimpse(mark, reading.at + patience)
        return (
            reading.at < last.verify_at
            and not reading.closed
            and reading.head in (None, watches[0].pinned["sha"])
            and all(reading.judge(watch).state is State.PENDING for watch in watches)
            and not any(watch.cursor or watch.deadline <= reading.at for watch in watches)
        )

    async def _from_rest(self, repo: Repository, watches: Watches[RequiredCi]) -> Reading:
        sha, number = watches[0].pinned["sha"], watches[0].pinned.get("number")
        reading = Reading(self.now(), await _snapshot(repo, sha))
        if number:
            # Read after the checks, so that a verdict is never about a head that had moved.
            reading = await self._with_pull(repo, watches, reading, await repo.pull(number))
        if reading.head in (None, sha):
            for watch in watches:
                if failures := reading.judge(watch).failures:
                    reading.findings |= await investigate(repo, failures)
        return reading

    async def _with_pull(
        self, repo: Repository, watches: Watches[RequiredCi], reading: Reading, pull: Pull
    ) -> Reading:
        snapshot = replace(
            reading.snapshot,
            conflicted=pull.mergeable is False and not pull.closed,
            clean=pull.mergeable_state == "clean",
        )
        reading = Reading(reading.at, snapshot, pull.head_sha, pull.closed, bool(pull.merged_at))
        reading.computing = pull.mergeable is None and not pull.closed
        if pull.head_sha != watches[0].pinned["sha"]:
            return reading
        if uses_rules := not all(watch.condition.checks for watch in watches):
            reading.protection = await repo.requirements(pull.target, _RULES_SECONDS)
        if any(_head_is_not_all(reading.judge(watch)) for watch in watches):
            reading = replace(reading, snapshot=await _with_test_merge(repo, pull, snapshot))
        if uses_rules and any(reading.judge(each).state is not State.PENDING for each in watches):
            reading = replace(reading, protection=await repo.requirements(pull.target, 0))
        return reading


def _head_is_not_all(judgement: Judgement) -> bool:
    """Whether the test merge's statuses could change the verdict."""
    awaited = bool(judgement.missing) or not judgement.results
    return judgement.state is State.PASSED or (awaited and not judgement.running)


async def _with_test_merge(repo: Repository, pull: Pull | None, snapshot: Snapshot) -> Snapshot:
    """Some CI services report on the test merge, and not on the head."""
    with suppress(NoSuchCommit, NotFound):
        # Until GitHub has merged this head, it still shows the previous head's test merge.
        if pull and pull.mergeable and pull.merge_commit_sha and not pull.closed:
            statuses = await repo.statuses(pull.merge_commit_sha)
            return replace(snapshot, statuses=(*snapshot.statuses, *statuses))
    return snapshot


def _with_hold(watch: CiWatch, reading: Reading) -> Judgement:
    """The judgement, with the time that it must stand, given what only this wait knows."""
    judgement = reading.judge(watch)
    if judgement.state is State.PASSED and reading.head and not judgement.hold:
        # Opening a pull request starts again, a moment later, what the push has already passed.
        from_push = any(each.run and each.run.event == "push" for each in judgement.required)
        started = any(run.event == "pull_request" for run in reading.snapshot.runs)
        if from_push and not started and reading.at - watch.registered_at < REPLACEMENT_SECONDS:
            return replace(judgement, hold=REPLACEMENT_SECONDS)
    if (judgement.state is State.PASSED or judgement.failures) and not reading.computing:
        # After downtime, GitHub's own times show that nothing has changed for long enough.
        ends = [each.ended_at or reading.at for each in judgement.failures or judgement.required]
        if reading.at - max(watch.registered_at, *ends) > judgement.hold + _CLOCK_ERROR_SECONDS:
            return replace(judgement, hold=0)
    return judgement


def _hurried(watch: CiWatch, reading: Reading) -> bool:
    return reading.judge(watch).running or reading.at - watch.registered_at < _STARTING_SECONDS


async def _protection(repo: Repository, branch: str) -> Requirements:
    try:
        return await repo.requirements(branch, 60)
    except AccessDenied as error:
        raise RequestRefused(
            f"The checks that {branch} requires cannot be read: {error}. "
            "Or name the checks to wait for in `checks`."
        ) from None


async def _snapshot(repo: Repository, sha: str) -> Snapshot:
    try:
        # Runs come last, so that every check's run is among them.
        checks, statuses = await repo.checks(sha), await repo.statuses(sha)
    except NoSuchCommit:
        return Snapshot()  # A push to a fork takes a moment to reach the base repository.
    if (runs := await repo.runs(sha)) is None:
        if any(check.app_slug == ACTIONS for check in checks or ()):
            # Only its run shows whether a job still counts, and whether more are to come.
            raise CouldNotLook("the commit's workflow runs could not be listed")
        runs = []
    if checks is not None:
        return Snapshot(tuple(runs), tuple(checks), tuple(statuses))
    jobs: list[Check] = []
    for run in current_runs(runs, Requirements("everything")):
        origin = {"suite_id": run.check_suite_id, "app_slug": ACTIONS, "app_id": _ACTIONS_APP_ID}
        jobs += (job.model_copy(update=origin) for job in await repo.jobs(run.id))
    return Snapshot(tuple(runs), tuple(jobs), tuple(statuses), jobs_only=True)
