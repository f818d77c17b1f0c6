"""What a follow-up needs to start on a fix: the jobs and steps that failed, and why."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from wakeon.adapters.contract import CouldNotLook
from wakeon.adapters.github.client import HOUR
from wakeon.adapters.github.payloads import PASSING, Check, Job, Status
from wakeon.adapters.github.repository import Repository
from wakeon.adapters.github.results import ACTIONS, Result
from wakeon.messages.text import inert

MAX_LISTED, MAX_WITH_LOGS = 20, 3
_EXCERPT_LINES, _EXCERPT_CHARACTERS, _LINE_CHARACTERS = 50, 3_000, 400
_TIMESTAMP = re.compile(r"^\d{4}-\d\d-\d\dT[\d:.]+Z ?", re.MULTILINE)


async def investigate(repo: Repository, failures: Iterable[Result]) -> dict[str, dict[str, Any]]:
    """Steps and log excerpts of the first failed jobs, by result key. It never holds up a wake."""
    found: dict[str, dict[str, Any]] = {}
    for failure in worst_first(failures):
        job = failure.source
        if isinstance(job, Check) and (failure.run or job.app_slug == ACTIONS):
            found[failure.key] = await _investigate(repo, job)
            if len(found) == MAX_WITH_LOGS:
                break
    return found


async def _investigate(repo: Repository, check: Check) -> dict[str, Any]:
    async def steps() -> list[str]:
        job = check if isinstance(check, Job) else await repo.job(check.id)
        return [step.name for step in job.steps if step.finished and step.state not in PASSING]

    async def log() -> str:
        return excerpt(await repo.log_tail(check.id))

    facts: dict[str, Any] = {}
    with suppress(CouldNotLook):
        facts["failedSteps"] = await repo.memory.recall(("steps", check.id), HOUR, steps)
        if not repo.client.anonymous:
            facts["logExcerpt"] = await repo.memory.recall(("log", check.id), HOUR, log)
    return facts


def worst_first(failures: Iterable[Result]) -> list[Result]:
    """One failed job of a matrix cancels the rest, and only its log has the cause."""
    return sorted(failures, key=lambda failure: failure.state == "cancelled")


def describe(failures: Iterable[Result], found: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    described = []
    for failure in worst_first(failures)[:MAX_LISTED]:
        source, message = failure.source, None
        if isinstance(source, Check):
            message = "\n".join(filter(None, (source.title, source.summary)))[:_LINE_CHARACTERS]
        elif isinstance(source, Status):
            message = source.description
        facts = {
            "name": failure.name,
            "conclusion": failure.state,
            "workflow": failure.run and failure.run.name,
            "runId": failure.run and failure.run.id,
            "url": failure.url,
            "message": message,
        } | found.get(failure.key, {})
        described.append({name: value for name, value in facts.items() if value})
    return described


def excerpt(log: str) -> str:
    """The lines that lead up to the error which ended the job. Clean-up steps come after it."""
    lines = _TIMESTAMP.sub("", log).splitlines()
    errors = [number for number, line in enumerate(lines) if line.startswith("##[error]")]
    exits = [number for number in errors if "Process completed with exit code" in lines[number]]
    end = (exits or errors or [len(lines)])[-1] + 1
    wanted = [line for line in lines[:end] if line.strip() and line != "##[endgroup]"]
    shown = (inert(line[:_LINE_CHARACTERS]) for line in wanted[-_EXCERPT_LINES:])
    return "\n".join(shown)[-_EXCERPT_CHARACTERS:]
