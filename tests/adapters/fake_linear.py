"""Linear on loopback: a real GraphQL executor over made-up issues, with both hourly quotas."""

import json
import math
import uuid
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import graphql

from tests.adapters.loopback import Answer, Server

TOKEN = "lin_api_s3cret"
LIMITS = {"requests": 2_500, "complexity": 3_000_000}
STATES = {
    "Todo": "unstarted",
    "In Progress": "started",
    "In Review": "started",
    "Done": "completed",
    "Released": "completed",
    "Canceled": "canceled",
    "Duplicate": "duplicate",
}
PEOPLE = {"ada": "Ada Example", "bob": "Bob Example", "bob2": "Bob Example", "agent": "Agent"}


@cache
def small_schema():
    return graphql.build_schema(Path(__file__).with_suffix(".graphql").read_text())


@cache
def _checked(schema, query):
    document = graphql.parse(query)
    return document, graphql.validate(schema, document)


def complexity(document, variables):
    """Linear's formula: 0.1 for a scalar and 1 for an object, times `first` inside a list."""
    operation, *fragments = document.definitions
    fragments = {each.name.value: each for each in fragments}

    def cost(node, count=1):
        if isinstance(node, graphql.FragmentSpreadNode):
            return inside(fragments[node.name.value], count)
        if node.selection_set is None:
            return 0.1
        given = {each.name.value: each.value for each in node.arguments or ()}
        if "first" in given:
            return inside(node, graphql.value_from_ast_untyped(given["first"], variables))
        return (1 + inside(node)) * (count if node.name.value == "nodes" else 1)

    def inside(node, count=1):
        return sum(cost(each, count) for each in node.selection_set.selections)

    return math.ceil(inside(operation))


def failure(kind, message="No", status=200):
    error = {"message": message, "extensions": {"code": kind.upper().replace(" ", "_")}}
    return Answer({"errors": [error]}, status)


def _id(name):
    return str(uuid.uuid5(uuid.NAMESPACE_OID, name))


def _state(team, name):
    return {"id": _id(team + name), "name": name, "type": STATES[name]}


def _user(handle):
    fields = {"name": PEOPLE[handle], "displayName": handle, "email": f"{handle}@example.com"}
    return {"id": _id(handle), "isMe": handle == "ada", **fields}


def _matches(user, criteria):
    if "or" in criteria:
        return any(_matches(user, each) for each in criteria["or"])
    ((field, test),) = criteria.items()
    return str(user[field]).lower() == str(next(iter(test.values()))).lower()


class FakeLinear(Server):
    def __init__(self, now, schema=None):
        super().__init__(self._answer)
        self.issues, self.forbidden = {}, set()
        # An Answer, or a function of the query and the true Answer, to send in its place.
        self.fault = None
        self.page_size = 250
        self.left = dict(LIMITS)
        self.costs, self.throttled = [], 0
        self._now, self._refilled_at, self._edits = now, now(), 0
        self._schema = schema or small_schema()

    @property
    def options(self):
        connections = {"linear": {"api_url": f"{self.url}/graphql"}}
        return {"settings": {"connections": connections}, "environ": {"LINEAR_API_KEY": TOKEN}}

    def add(self, name, **changes):
        self.issues[name] = issue = {"id": _id(name), "title": f"About {name}", "archivedAt": None}
        issue |= {"url": f"https://linear.app/acme/issue/{name}", "relations": [], "spans": []}
        issue["inverseRelations"] = lambda _, **page: self._page(issue["relations"], **page)
        issue["stateHistory"] = lambda _, **page: self._page(issue["spans"], **page)
        self.edit(name, **{"identifier": name, "state": "Todo"} | changes)

    def edit(self, name, **changes):
        issue = self.issues[name]
        self._edits += 1
        stamp = datetime.fromtimestamp(self._now() + self._edits / 1_000, UTC).isoformat()
        if "identifier" in changes:
            key = changes["identifier"].partition("-")[0]
            states = [_state(key, each) for each in STATES]
            issue["team"] = {"key": key, "states": lambda _, **page: self._page(states, **page)}
        if "state" in changes:
            changes["state"] = _state(issue["team"]["key"], changes["state"])
            issue["spans"].insert(0, {"startedAt": stamp, "state": changes["state"]})
        for role in {"assignee", "delegate"} & set(changes):
            changes[role] = changes[role] and _user(changes[role])
        issue |= changes | {"updatedAt": stamp}

    def block(self, name, by, type="blocks"):
        """Like Linear, this leaves the blocked issue's `updatedAt` alone."""
        if by not in self.issues:
            self.add(by)

        def blocker(_):
            if by in self.forbidden:
                raise graphql.GraphQLError("Forbidden", extensions={"type": "forbidden"})
            return self.issues[by]

        self.issues[name]["relations"].append(relation := {"type": type, "issue": blocker})
        return relation

    def _answer(self, asked):
        if asked.headers.get("authorization") not in (TOKEN, "Bearer lin_oauth_s3cret"):
            return failure("authentication error", status=400)
        body = json.loads(asked.body)
        document, problems = _checked(self._schema, body["query"])
        cost = complexity(document, body["variables"])
        if problems or cost > 10_000:
            return failure("graphql error", str(problems or "Query too complex"), 400)
        if not self._charge({"requests": 1, "complexity": cost}):
            self.throttled += 1
            return failure("ratelimited", status=400)
        self.costs.append((body["operationName"], body["variables"].get("first", 1), cost))
        root = {"issue": self._issue, "issues": self._issues, "users": self._users}
        result = graphql.execute(self._schema, document, root, variable_values=body["variables"])
        answer = Answer(result.formatted, headers=self._headers())
        return self.fault(body, answer) if callable(self.fault) else self.fault or answer

    def _charge(self, costs):
        hours, self._refilled_at = (self._now() - self._refilled_at) / 3_600, self._now()
        for pool, limit in LIMITS.items():
            self.left[pool] = min(self.left[pool] + limit * hours, limit)
        if affordable := all(self.left[pool] >= cost for pool, cost in costs.items()):
            self.left = {pool: self.left[pool] - cost for pool, cost in costs.items()}
        return affordable

    def _headers(self):
        reset = int((self._now() + 3_600) * 1_000)
        return {
            f"X-RateLimit-{pool}-{name}": int(value)
            for pool, limit in LIMITS.items()
            for name, value in (("Limit", limit), ("Remaining", self.left[pool]), ("Reset", reset))
        }

    def _issue(self, _, id):
        for issue in self.issues.values():
            if id in (issue["id"], issue["identifier"]):
                return issue
        raise graphql.GraphQLError("Entity not found: Issue", extensions={"type": "invalid input"})

    def _issues(self, _, filter, **page):
        ids = set(filter["id"]["in"])
        return self._page([each for each in self.issues.values() if each["id"] in ids], **page)

    def _users(self, _, filter, **page):
        return self._page([each for each in map(_user, PEOPLE) if _matches(each, filter)], **page)

    def _page(self, nodes, first=50, after=None, includeArchived=False):
        nodes = [each for each in nodes if includeArchived or not each.get("archivedAt")]
        start = int(after or 0)
        end = start + min(first, self.page_size)
        info = {"hasNextPage": end < len(nodes), "endCursor": str(end)}
        return {"nodes": nodes[start:end], "pageInfo": info}
