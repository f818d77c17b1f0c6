"""The receiving side, run by a client's hooks: admits each wake once and limits its Turn.

Only a doorbell and a call of a wakeon tool involve the daemon. A person's own work never does.
"""

import json
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from wakeon.hosts.agents.clients import CLIENTS, DOORBELL, LOCATING_VARIABLES, RUN, WAIT, Client
from wakeon.hosts.agents.ledger import (
    Ledger,
    Record,
    WakeTurn,
    admitted,
    is_plain,
    new_record,
    session_name,
)

# A client lets a call through when its hook times out, so the gate must give up first.
GIVE_UP_SECONDS = 90
_REMEMBERED_TURNS = 200
_NOTIFICATION = "<task-notification>"

Answer = dict[str, Any] | None


class Gate:
    def __init__(self, ledger: Ledger, client: Client, event: dict[str, Any]) -> None:
        self.ledger, self.client, self.event = ledger, client, event
        self.session: str = event["session_id"]
        self.name = session_name(client.name, self.session)
        self.turn: str = event.get("turn_id") or event.get("prompt_id") or ""
        # A restricted Turn cannot start a subagent, so any that runs is an earlier Turn's.
        self.is_subagent = bool(event.get("agent_id"))

    def answer(self, hook: str) -> Answer:
        if hook == "PreToolUse":
            return self._tool_call()
        if self.is_subagent:
            return None
        if hook == "UserPromptSubmit" and self._is_doorbell():
            return self._doorbell()
        if self.ledger.is_marked("watched", self.session):
            with self.ledger.edit(self.name) as record:
                if hook == "UserPromptSubmit":
                    self._begin_turn(record)
                elif hook == "SessionEnd":
                    record.update({"busy": False, "listener": None, "doorbell": None})
                else:
                    self._end_turn(record, completed=hook == "Stop")
        return None

    def refresh(self, record: Record) -> None:
        """Notes which process has the Session now."""
        record["attended"] = self.client.is_attended(self.event)
        record["process"] = self.event.get("pid")
        record["environment"] = {
            name: os.environ[name] for name in LOCATING_VARIABLES if name in os.environ
        }

    def _is_doorbell(self) -> bool:
        prompt: str = self.event.get("prompt", "").strip()
        if DOORBELL not in prompt:
            return False
        # A person may quote it. But however a client wraps it, one on its way is never a person's.
        is_on_its_way = (record := self.ledger.read(self.name)) and record["doorbell"] == "sending"
        return bool(prompt == DOORBELL or prompt.startswith(_NOTIFICATION) or is_on_its_way)

    def _begin_turn(self, record: Record) -> None:
        self.refresh(record)
        # A prompt can come during a wake's Turn, whose tool calls must still reach the gate.
        is_needed = record["waiting"] or record["busy"]
        record.update({"turn": self.turn, "busy": True})
        if self.event.get("prompt", "").startswith(_NOTIFICATION):
            return
        record.update({"spoke": True, "doorbell": None, "misses": 0})
        if not is_needed and not self.ledger.is_marked("restricted", self.turn):
            self.ledger.unmark("watched", self.session)

    def _end_turn(self, record: Record, completed: bool) -> None:
        # opencode also reports an end after a person's `!command`, whose changes are not the
        # Turn's. A Turn really ends twice only if another hook has made it go on.
        was_running = record["busy"] or self.event.get("stop_hook_active")
        record["busy"] = False
        if not completed:
            return
        if woken := record["wake_turns"].get(self.turn):
            woken["ended"] = time.time()
        if was_running and self.turn in record["worktrees"]:
            from wakeon.hosts.agents import worktree

            with suppress(worktree.NoCheckout):
                record["worktrees"][self.turn] = worktree.fingerprint(Path(record["workspace"]))

    def _doorbell(self) -> Answer:
        if self.ledger.read(self.name) is None:
            return _block("nothing is due in this Session.")
        if not is_plain(self.turn):
            return _block("this client names no Turn, so none can be limited. Run: wakeon doctor")
        with self.ledger.edit(self.name) as record:
            self.refresh(record)
            record.update({"doorbell": None, "misses": record["misses"] + 1})
            # A client folds a message that comes during a Turn into that Turn.
            if self.turn == record["turn"]:
                return _block("a wake will follow this Turn.")
            record["knock"] = self.turn
            self.ledger.mark("watched", self.session)
            self.ledger.mark("restricted", self.turn)

        from wakeon.hosts.agents.link import knock

        offer = knock(self.name, self.turn)
        with self.ledger.edit(self.name) as record:
            # The daemon takes the knock back before it tells anyone that no Turn began.
            stands, record["knock"] = record["knock"] == self.turn, None
            if not stands or "held" in offer or admitted(record) & {*offer["wakes"]}:
                self.ledger.unmark("restricted", self.turn)
                return _block(offer.get("held", "nothing is due in this Session."))
            record.update({"turn": self.turn, "busy": True, "misses": 0})
            record["wake_turns"][self.turn] = WakeTurn(
                wakes=offer["wakes"], mode=offer["mode"], began=time.time(), ended=None
            )
            record["wake_turns"] = dict([*record["wake_turns"].items()][-_REMEMBERED_TURNS:])
        if offer["mode"] == "continue":
            self.ledger.unmark("restricted", self.turn)
        output = {"hookEventName": "UserPromptSubmit", "additionalContext": offer["context"]}
        return {"systemMessage": offer["notice"], "hookSpecificOutput": output}

    def _tool_call(self) -> Answer:
        tool, prefix = self.event["tool_name"], self.client.tool_prefix
        restricted = not self.is_subagent and self.ledger.is_marked("restricted", self.turn)
        if restricted and not self.client.may_use_when_restricted(tool):
            output = {
                "hookEventName": "PreToolUse",
                "permissionDecision": "deny",
                "permissionDecisionReason": (
                    "wakeon started this Turn in analyze mode, which only reads. Open files with "
                    f"{self.client.reading_tools[0]}, then tell the user what you would do next."
                ),
            }
            return {"hookSpecificOutput": output}
        if tool.startswith(prefix) and is_plain(self.session) and is_plain(self.turn):
            # A subagent cannot be woken, and a result that it read would never reach the Session.
            if not self.is_subagent:
                self._issue_ticket(restricted)
            if tool.endswith((WAIT, RUN)):
                from wakeon.hosts.agents.link import start_daemon

                # A hook has the person's whole environment, tokens included; a server may not.
                start_daemon(os.environ)
        return None

    def _issue_ticket(self, restricted: bool) -> None:
        workspace = os.environ.get("CLAUDE_PROJECT_DIR") if self.client.name == "claude" else None
        new = new_record(self.client.name, self.session, workspace or self.event["cwd"])
        with self.ledger.edit(self.name, new) as record:
            self.refresh(record)
            record.update({"workspace": new["workspace"], "turn": self.turn, "busy": True})
            self.ledger.mark("watched", self.session)
        ticket = {
            "session": self.name,
            "turn": self.turn,
            "restricted": restricted,
            "workspace": new["workspace"],
        }
        self.ledger.issue(self.event["tool_use_id"], ticket)


def _block(reason: str) -> Answer:
    return {"decision": "block", "reason": f"wakeon: {reason}"}


def main(folder: str, client: str, hook: str, seconds: str = "1e9") -> int:
    gate = Gate(Ledger(Path(folder).parent), CLIENTS[client], json.load(sys.stdin.buffer))
    if hook == "listen":
        from wakeon.hosts.agents.listener import listen

        return listen(gate, float(seconds))
    signal.alarm(GIVE_UP_SECONDS)
    if answer := gate.answer(hook):
        print(json.dumps(answer))
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
