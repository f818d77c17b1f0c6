"""How the results of a group's members combine into one.

The outcome says whether the rule was met. The verdict says how it went, and is the worst among
the members: `failure`, then `neutral`, then `success`.
"""

from collections.abc import Sequence
from typing import Any

from wakeon.messages.base import freeze, thaw
from wakeon.messages.evaluation import Verdict
from wakeon.messages.subscription import GroupRule, Member, Outcome, Result
from wakeon.messages.text import MAX_EVIDENCE_CHARACTERS, bounded, one_line

# A row's field names and fixed words.
_ROW_CHARACTERS = 140
_NAMED = 3


def combine(
    rule: GroupRule, members: Sequence[Member], deadline: float, now: float
) -> Result | None:
    """The group's result, or None while it is undecided."""
    results = [each.result for each in members if each.result is not None]
    # A member that ran into the group's own deadline decides nothing: the last look at another
    # member may yet find a result.
    overdue = [
        each
        for each in members
        if each.result and each.result.outcome == "expired" and each.target.deadline >= deadline
    ]
    any_failure: Verdict = "failure" if any(r.verdict == "failure" for r in results) else "neutral"

    def ending(outcome: Outcome, verdict: Verdict, summary: str, **facts: Any) -> Result:
        share = MAX_EVIDENCE_CHARACTERS // len(members) - _ROW_CHARACTERS
        evidence = {"rule": rule, **facts, "members": [_row(each, share) for each in members]}
        return Result(outcome, one_line(summary), now, verdict, freeze(evidence))

    for position, member in enumerate(members):
        result = member.result
        if result is None or member in overdue:
            continue
        if rule == "first" or (rule == "all_satisfied" and result.outcome != "satisfied"):
            verdict = result.verdict if rule == "first" else any_failure
            return ending(result.outcome, verdict, _news([member]), decidedBy=position)
    if len(results) < len(members):
        return None
    if overdue:
        summary = f"Deadline passed with {len(overdue)} of {len(members)} still open. "
        seen = _news(overdue).replace(": Deadline passed: ", ": ")
        verified = all(thaw(each.result.evidence)["verified"] for each in overdue if each.result)
        return ending("expired", any_failure, summary + seen, verified=verified)
    if unsuccessful := [each for each in members if _went_wrong(each.result)]:
        summary = f"All {len(members)} ended, {len(unsuccessful)} without success. "
        return ending("satisfied", "failure", summary + _news(unsuccessful))
    verdict = "success" if all(each.verdict == "success" for each in results) else "neutral"
    return ending("satisfied", verdict, f"All {len(members)} satisfied")


def _went_wrong(result: Result | None) -> bool:
    return result is None or result.outcome != "satisfied" or result.verdict == "failure"


def _summary(member: Member) -> str:
    return member.result.summary if member.result else member.error or member.progress


def _news(members: Sequence[Member]) -> str:
    named = [f"{each.target.title}: {_summary(each)}" for each in members[:_NAMED]]
    rest = [f"and {len(members) - _NAMED} more"] if len(members) > _NAMED else []
    return "; ".join(named + rest)


def _row(member: Member, share: int) -> dict[str, Any]:
    """One member's result, in about `share` characters of text."""
    result = member.result
    title, summary = (
        one_line(member.target.title, share // 4),
        one_line(_summary(member), share // 3),
    )
    evidence = thaw(result.evidence) if result else thaw(member.detail)
    return {
        "source": member.target.source,
        "title": title,
        "outcome": result.outcome if result else "pending",
        "verdict": result.verdict if result else "neutral",
        "summary": summary,
        "evidence": bounded(evidence or {}, share - len(title) - len(summary)),
    }
