"""How the results of a group's members combine into one."""

from collections.abc import Sequence

from wakeon.messages.base import freeze, thaw
from wakeon.messages.evaluation import Verdict
from wakeon.messages.subscription import GroupRule, Member, Outcome, Result
from wakeon.messages.text import MAX_EVIDENCE_CHARACTERS, bounded, one_line


def combine(
    rule: GroupRule, members: Sequence[Member], deadline: float, now: float
) -> Result | None:
    """The group's result, or None while it is undecided."""
    ended = [(each, each.result) for each in members if each.result is not None]
    # A member that ran into the group's own deadline decides nothing: the last look at another
    # member may yet find a result.
    decisive = [
        (member, result)
        for member, result in ended
        if result.outcome != "expired" or member.target.deadline < deadline
    ]
    results = [result for _, result in ended]

    def ending(outcome: Outcome, verdict: Verdict, summary: str) -> Result:
        return Result(outcome, one_line(summary), now, verdict, _evidence(rule, members))

    for member, result in decisive:
        if rule == "first" or (rule == "all_satisfied" and result.outcome != "satisfied"):
            return ending(
                result.outcome, result.verdict, f"{member.target.title}: {result.summary}"
            )
    if len(ended) < len(members):
        return None
    if len(decisive) < len(members):
        missing = [each.target.title for each, result in ended if result.outcome == "expired"]
        return ending("expired", "neutral", f"Deadline passed; still open: {', '.join(missing)}")
    unsuccessful = [member.target.title for member, result in ended if _went_wrong(result)]
    if unsuccessful:
        summary = f"All {len(members)} ended; not successful: {', '.join(unsuccessful)}"
        return ending("satisfied", "failure", summary)
    all_succeeded = all(result.verdict == "success" for result in results)
    return ending(
        "satisfied", "success" if all_succeeded else "neutral", f"All {len(members)} satisfied"
    )


def _went_wrong(result: Result) -> bool:
    return result.outcome != "satisfied" or result.verdict == "failure"


def _evidence(rule: GroupRule, members: Sequence[Member]) -> str:
    share = MAX_EVIDENCE_CHARACTERS // len(members)
    rows = []
    for member in members:
        result = member.result
        rows.append(
            {
                "source": member.target.source,
                "title": member.target.title,
                "outcome": result.outcome if result else "pending",
                "verdict": result.verdict if result else "neutral",
                "summary": result.summary if result else member.progress,
                "evidence": bounded(thaw(result.evidence), share) if result else {},
            }
        )
    return freeze({"rule": rule, "members": rows})
