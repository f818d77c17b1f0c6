"""One GraphQL query that looks at dozens of resources. It spots change, and decides nothing."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from wakeon.adapters.contract import CouldNotLook, Throttled
from wakeon.adapters.github.client import GitHubClient
from wakeon.adapters.github.payloads import Check, Run, Status
from wakeon.adapters.github.results import Snapshot

# Fifty resources with two connections each cost one point.
LARGEST_BATCH, _SMALLEST_BATCH = 50, 6
_FAILURES_BEFORE_REST, _REST_SECONDS = 3, 600


@dataclass(frozen=True)
class Question:
    """What to ask of each repository. `@` in a variable's name stands for its place in a batch."""

    variables: str
    selection: str
    fragments: str


CI = Question(
    "$sha@: GitObjectID!, $number@: Int!, $pull@: Boolean!",
    "object(oid: $sha@) { ...ci } pullRequest(number: $number@) @include(if: $pull@) { ...pull }",
    """
    fragment pull on PullRequest { closed headRefOid baseRefName mergeable }
    fragment ci on Commit {
      checkSuites(first: 50) {
        pageInfo { hasNextPage }
        nodes {
          databaseId status conclusion
          workflowRun { databaseId event runNumber runAttempt workflow { databaseId name } }
        }
      }
      statusCheckRollup {
        contexts(first: 100) {
          pageInfo { hasNextPage }
          nodes {
            ... on CheckRun {
              databaseId name status conclusion checkSuite { databaseId app { databaseId slug } }
            }
            ... on StatusContext { context state }
          }
        }
      }
    }""",
)
THREAD = Question(
    "$number@: Int!",
    "issueOrPullRequest(number: $number@) { ...issue ...pull }",
    """
    fragment issue on Issue { closed updatedAt comments { totalCount } }
    fragment pull on PullRequest {
      closed updatedAt headRefOid isInMergeQueue comments { totalCount } reviews { totalCount }
    }""",
)


@lru_cache(maxsize=2 * LARGEST_BATCH)
def query_text(question: Question, size: int) -> str:
    def each(template: str) -> str:
        return " ".join(template.replace("@:", f"{n}:").replace("@)", f"{n})") for n in range(size))

    variables = each(f"$repo@: ID!, {question.variables},")
    aliases = each(f"r@: node(id: $repo@) {{ ... on Repository {{ {question.selection} }} }}")
    return f"query({variables}) {{ {aliases} }} {question.fragments}"


class Glances:
    def __init__(self, client: GitHubClient) -> None:
        self._client = client
        self._failures = 0
        self._resting_until = 0.0
        self.size = LARGEST_BATCH

    async def ask(
        self, question: Question, subjects: Mapping[str, Mapping[str, Any]]
    ) -> dict[str, Any]:
        """An answer or a `CouldNotLook` for each key. A key with neither is left to REST."""
        answers: dict[str, Any] = {}
        keys = list(subjects)
        while keys and self._client.now() >= self._resting_until and await self._client.identify():
            batch, keys = keys[: self.size], keys[self.size :]
            variables = {
                f"{name}{place}": value
                for place, key in enumerate(batch)
                for name, value in subjects[key].items()
            }
            try:
                data = await self._client.query(query_text(question, len(batch)), variables)
            except Throttled:
                break
            except CouldNotLook as error:
                if self._failed():
                    answers |= dict.fromkeys(batch, error)
            else:
                self._failures, self.size = 0, min(self.size + 1, LARGEST_BATCH)
                answers |= {key: data[f"r{n}"] for n, key in enumerate(batch) if data.get(f"r{n}")}
        return answers

    def _failed(self) -> bool:
        """Ask for less, since heavy queries time out. False once it is time to use REST."""
        self._failures += 1
        self.size = max(self.size // 2, _SMALLEST_BATCH)
        if self._failures >= _FAILURES_BEFORE_REST:
            self._resting_until = self._client.now() + _REST_SECONDS
        return self._failures < _FAILURES_BEFORE_REST


def snapshot_of(answer: Mapping[str, Any]) -> Snapshot | None:
    """An answer to `CI` in the judge's terms. None if any part of it is missing."""
    try:
        commit, pull = answer["object"], answer.get("pullRequest") or {}
        suites = _whole(commit["checkSuites"])
        rollup = commit["statusCheckRollup"]
        nodes = _whole(rollup["contexts"]) if rollup else []
        return Snapshot(
            runs=tuple(_run(suite) for suite in suites if suite["workflowRun"]),
            checks=tuple(_check(node) for node in nodes if "context" not in node),
            statuses=tuple(
                Status(context=node["context"], state=node["state"].lower())
                for node in nodes
                if "context" in node
            ),
            conflicted=pull.get("mergeable") == "CONFLICTING",
        )
    except (AttributeError, LookupError, TypeError, ValueError):
        return None


def _whole(connection: Mapping[str, Any]) -> list[Any]:
    if connection["pageInfo"]["hasNextPage"]:
        raise ValueError("there are more pages")
    return list(connection["nodes"])


def _progress(node: Mapping[str, Any]) -> dict[str, Any]:
    return {name: node[name] and node[name].lower() for name in ("status", "conclusion")}


def _run(suite: Mapping[str, Any]) -> Run:
    run = suite["workflowRun"]
    return Run.model_validate(
        _progress(suite)
        | {
            "id": run["databaseId"],
            "name": run["workflow"]["name"],
            "workflow_id": run["workflow"]["databaseId"],
            "event": run["event"],
            "run_number": run["runNumber"],
            "run_attempt": run["runAttempt"],
            "check_suite_id": suite["databaseId"],
        }
    )


def _check(node: Mapping[str, Any]) -> Check:
    suite = node["checkSuite"]
    app = suite["app"] or {}
    return Check.model_validate(
        _progress(node)
        | {
            "id": node["databaseId"],
            "name": node["name"],
            "suite_id": suite["databaseId"],
            "app_id": app.get("databaseId"),
            "app_slug": app.get("slug"),
        }
    )
