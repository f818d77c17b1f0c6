"""Rings a Session's doorbell, or resumes a closed Session with it."""

import subprocess
import time
from collections.abc import Callable, Mapping

from wakeon.hosts.agents import codex
from wakeon.hosts.agents.clients import (
    CLIENTS,
    CODEX,
    DOORBELL,
    LOCATING_VARIABLES,
    Environment,
    is_alive,
)
from wakeon.hosts.agents.ledger import Ledger, Record, name_of, seconds_until_ring
from wakeon.hosts.agents.settings import AgentSettings, covers
from wakeon.hosts.agents.setup.probe import gate_problem

CLOSED = "the Session is closed; the wake runs when it is reopened"
# Only the Session's own listener can reach Claude Code and opencode.
FOR_THE_LISTENER = "the wake runs as soon as the Session is idle"
WITHHELD = (
    "a read-only Turn could type into a background terminal that is still running; "
    "ask for the result, or use /stop"
)
_QUEUED = "it is queued in Codex, which runs it after the current or the next Turn"
_RESUMING = "the Session is being resumed"
# The daemon may have been started from inside a Session, and a resumed one is not its child.
_SESSION_VARIABLES = (
    *("CLAUDECODE", "CLAUDE_PID", "CLAUDE_PROJECT_DIR", "CLAUDE_ENV_FILE", "CLAUDE_CODE_CHILD_"),
    *("CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_MESSAGING_", "CLAUDE_CODE_SESSION_"),
    *("CODEX_THREAD_ID", "OPENCODE_PID", "PWD"),
    # These would start it without hooks.
    *("CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE", "OPENCODE_PURE"),
)


class Bell:
    def __init__(
        self,
        ledger: Ledger,
        settings: Callable[[], AgentSettings],
        environ: Mapping[str, str],
        umask: int = -1,
    ) -> None:
        self._ledger, self._settings, self._environ, self._umask = ledger, settings, environ, umask
        self._resumed: dict[str, subprocess.Popen[bytes]] = {}

    def ring(self, record: Record) -> str:
        """Rings if the Session can be woken. Returns why the wake is not admitted yet. Blocks."""
        client, name = CLIENTS[record["client"]], name_of(record)
        if (run := self._resumed.get(name)) and run.poll() is None:
            return _RESUMING
        self._resumed.pop(name, None)
        is_open = client.is_open(record)
        if not is_open and not covers(self._settings().resume_in, record["workspace"]):
            return CLOSED
        if is_open and record["busy"] and not record["attended"]:
            return "the Session is in a headless run; the wake runs when it is reopened"
        if is_open and record["doorbell"] in ("queued", "withheld"):
            return _QUEUED if record["doorbell"] == "queued" else WITHHELD
        if seconds_until_ring(record) and (client is CODEX or not is_open):
            return "the last attempt started no Turn; run `wakeon doctor`"

        environment = {
            variable: text
            for variable, text in self._environ.items()
            if not variable.startswith((*_SESSION_VARIABLES, *LOCATING_VARIABLES))
        } | record["environment"]
        if problem := gate_problem(client, self._ledger, environment, record["workspace"]):
            return problem
        if not is_open:
            return self._resume(name, environment)
        if client is CODEX:
            return self._queue(record, environment)
        if record["busy"] or (record["listener"] and is_alive(record["listener"])):
            return FOR_THE_LISTENER
        return "no hook is listening in the Session; the wake runs after its next Turn"

    def give_way(self, record: Record) -> None:
        """A person has opened the Session, and a second writer would fork its history."""
        # Codex has a lock for that, and its headless runs cannot be told from a person's.
        if record["client"] != CODEX.name and (run := self._resumed.get(name_of(record))):
            run.terminate()

    def _queue(self, record: Record, environment: Environment) -> str:
        # A daemon that dies in between leaves "sending", and the next one rings again.
        self._ledger.update(name_of(record), doorbell="sending", rung_at=time.time())
        if not codex.ring(record["id"], environment):
            return "`codex queue` failed; run `wakeon doctor`"
        with self._ledger.edit(name_of(record)) as latest:
            if latest["doorbell"] == "sending":
                latest["doorbell"] = "queued"
        return _QUEUED

    def _resume(self, name: str, environment: Environment) -> str:
        with self._ledger.edit(name) as record:
            record.update({"misses": record["misses"] + 1, "rung_at": time.time()})
        client = CLIENTS[record["client"]]
        if client.is_open(record):
            return "the Session has just been reopened"
        try:
            self._resumed[name] = subprocess.Popen(
                [*client.resume, record["id"], DOORBELL],
                cwd=record["workspace"],
                env=environment,
                umask=self._umask,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError as error:
            return f"the Session could not be resumed: {error}"
        return _RESUMING
