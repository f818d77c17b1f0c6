"""Puts a judgement of CI into words: for the registration, the live display and the wake."""

from collections.abc import Mapping
from typing import Any

from wakeon.adapters.contract import Invalidated, Pending, Satisfied, Verdict
from wakeon.adapters.github.checks import Judgement, State, listed
from wakeon.adapters.github.failures import describe, worst_first
from wakeon.adapters.github.kind import digest, label
from wakeon.adapters.github.payloads import PASSING
from wakeon.adapters.github.requests import RequiredCi
from wakeon.adapters.github.requirements import Requirements
from wakeon.adapters.github.results import Result

_MAX_ROWS = 60
_FAILING = ("failure", "error", "cancelled", "timed_out", "startup_failure", "stale")
_NOUNS = {"protection": "required check", "named": "named check", "everything": "check"}


def notes_at_registration(
    requirements: Requirements, condition: RequiredCi, for_pull: bool, jobs_only: bool
) -> list[str]:
    notes = []
    if requirements.rule == "everything":
        why = "The base branch requires no checks" if for_pull else "This is no pull request's head"
        notes.append(
            f"{why}, so every workflow run and check on the commit counts: all must pass, "
            f"and nothing new may appear for {condition.settle_seconds:g} s."
        )
    if requirements.uncovered:
        notes.append(
            f"These rules also gate the merge, unchecked: {listed(requirements.uncovered)}."
        )
    if jobs_only:
        notes.append(
            "The token cannot read check runs, so only Actions jobs and commit statuses are seen. "
            "A classic token or `gh auth login` would show other Apps' checks too."
        )
    return notes


def subject(pinned: Mapping[str, Any]) -> str:
    return label(pinned) + (f" at {pinned['sha'][:7]}" if "number" in pinned else "")


def pending(judgement: Judgement, requirements: Requirements) -> Pending:
    required = judgement.required
    parts = list(judgement.obstacles[:3])
    if required:
        passed = sum(result.passed for result in required)
        parts.insert(0, f"{passed} of {_counted(required, requirements)} passed")
    if failures := judgement.failures:
        parts.append(f"{_named(failures)}; confirming that nothing replaces it")
    elif judgement.state is not State.PENDING:
        parts.append(f"making sure that nothing changes for {judgement.hold:g} s")
    elif not judgement.obstacles:
        parts.append(f"waiting for {listed(r.name for r in required if not r.passed)}")
    rows = _rows(judgement)
    table = [{"mark": _mark(row["state"])} | row for row in rows[:_MAX_ROWS]]
    detail = {"table": table, "total": len(rows), "obstacles": judgement.obstacles}
    return Pending("; ".join(parts), detail, version=digest(rows))


def verdict(
    pinned: Mapping[str, Any],
    judgement: Judgement,
    requirements: Requirements,
    findings: dict[str, dict[str, Any]],
) -> Satisfied | Invalidated:
    sha, required = pinned["sha"], judgement.required
    name = subject(pinned)
    facts = {
        "repo": pinned["repo"],
        "number": pinned.get("number"),
        "sha": sha,
        "url": pinned["url"],
        "rule": requirements.rule,
        "obstacles": judgement.obstacles,
        "notes": judgement.notes,
    }
    evidence = {key: value for key, value in facts.items() if value}
    remarks = [*judgement.obstacles[:3], *judgement.notes]
    if requirements.rule == "everything":
        remarks.insert(0, "no check is required, so all of them count")
    if judgement.state is State.CONFLICTED:
        summary = "; ".join([f"CI cannot run on {name}", *judgement.obstacles[:3]])
        return Invalidated(summary, evidence | {"reason": "conflict"}, version=sha)

    outcome: Verdict
    if judgement.state is State.FAILED:
        unstarted = [result for result in judgement.results if result.state == "startup_failure"]
        deciding = judgement.failures or unstarted
        outcome, headline = "failure", f"CI failed on {name}: {_named(deciding)}"
        evidence["failed"] = describe(deciding, findings)
        evidence["unfinished"] = [r.name for r in required if not r.finished][:_MAX_ROWS]
    else:
        deciding = required
        outcome, headline = "success", f"CI passed on {name}: {_counted(required, requirements)}"
        if requirements.rule == "everything" and all(r.state == "skipped" for r in required):
            outcome, headline = "neutral", f"CI ran nothing on {name}"
    evidence["checks"] = _rows(judgement)[:_MAX_ROWS]
    return Satisfied(
        "; ".join([headline, *remarks]),
        outcome,
        evidence,
        version=sha,
        event_id=f"ci:{sha}:{digest(sorted(result.key for result in deciding))}",
        occurred_at=max((result.ended_at or 0 for result in deciding), default=0) or None,
    )


def unreadable(judgement: Judgement) -> str:
    missing = listed(result.name for result in judgement.missing)
    seen = f"{missing} is no job or status" if missing else "all jobs and statuses passed"
    return (
        f"{seen}, but the token cannot read other Apps' check runs; use a classic token or "
        "`gh auth login`, or name jobs in `checks`"
    )


def _counted(results: list[Result], requirements: Requirements) -> str:
    return f"{len(results)} {_NOUNS[requirements.rule]}{'' if len(results) == 1 else 's'}"


def _named(failures: list[Result]) -> str:
    return listed(f"{failure.name} ({failure.state})" for failure in worst_first(failures))


def _mark(state: str) -> str:
    return "✓" if state in PASSING else "✗" if state in _FAILING else "·"


def _rows(judgement: Judgement) -> list[dict[str, Any]]:
    """The table of checks, with what matters most on top."""
    ordered = sorted(
        judgement.results, key=lambda r: (not r.required, not r.failed, r.finished, r.name, r.state)
    )
    return [
        {
            "check": result.name,
            "workflow": result.run.title if result.run else "",
            "state": result.state,
            "need": "required" if result.required else "optional",
        }
        for result in ordered
    ]
