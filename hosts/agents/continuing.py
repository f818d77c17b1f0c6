"""The checks that stand between a wake and a Turn with the Session's usual rights."""

from pathlib import Path

from wakeon.hosts.agents import worktree
from wakeon.hosts.agents.ledger import Record
from wakeon.hosts.agents.settings import AgentSettings, covers
from wakeon.messages.wake import Wake


def objection(wake: Wake, record: Record, settings: AgentSettings) -> str | None:
    """Why this wake may not continue the work, if it may not. It runs git, so it blocks."""
    caller = wake.provenance.caller
    if caller.workspace is None or not covers(settings.continue_in, caller.workspace):
        return "`continue` is no longer granted for this workspace"
    if wake.stale:
        return "the result may be out of date"
    workspace, registered = Path(caller.workspace), caller.labels or {}
    try:
        for name, now in worktree.position(workspace).items():
            if registered.get(name) != now:
                return f"the {name} is not the one at registration"
        left = record["worktrees"].get(caller.turn_id or "")
        if left is None:
            return "the Turn that began the wait did not end normally"
        if left != worktree.fingerprint(workspace):
            return "the worktree has changed since the Turn that began the wait"
    except worktree.NoCheckout:
        return "the workspace is not a git checkout with a commit"
    return None
