"""The GraphQL endpoint: real queries, validated and executed against a schema, with their cost."""

import functools
from pathlib import Path

import graphql

from tests.github.simulator import payloads
from tests.github.simulator.world import Pull, Run

OWN_SCHEMA = Path(__file__).with_name("schema.graphql")
PULL_REQUEST_EVENTS = {"push", "pull_request", "pull_request_review", "pull_request_target"}


@functools.cache
def load_schema(path):
    # GitHub's schema breaks some validation rules, and its Int is wider than GraphQL's.
    schema = graphql.build_schema(path.read_text(), assume_valid=True)
    wide = graphql.GraphQLScalarType("WideInt", serialize=int)
    for kind in schema.type_map.values():
        if isinstance(kind, graphql.GraphQLObjectType) and "databaseId" in kind.fields:
            kind.fields["databaseId"].type = wide
    return schema


@functools.lru_cache(maxsize=256)
def prepare(schema, query):
    """The parsed query, its validation errors and its cost in points."""
    document = graphql.parse(query)
    fragments = {d.name.value: d for d in document.definitions if d.kind == "fragment_definition"}

    def fetches(node, parents):
        total = 0
        for child in node.selection_set.selections if node.selection_set else ():
            if child.kind == "fragment_spread":
                total += fetches(fragments[child.name.value], parents)
                continue
            arguments = getattr(child, "arguments", None) or ()
            sizes = [int(a.value.value) for a in arguments if a.name.value in ("first", "last")]
            total += parents if sizes else 0
            total += fetches(child, parents * max(sizes, default=1))
        return total

    operation = graphql.get_operation_ast(document)
    return document, graphql.validate(schema, document), max(1, round(fetches(operation, 1) / 100))


def execute(github, token, document, variables):
    root = Resolvers(github, token).root()
    result = graphql.execute_sync(github.schema, document, root, variable_values=variables)
    errors = [
        {"type": getattr(e.original_error, "kind", None), "message": e.message, "path": e.path}
        for e in result.errors or ()
    ]
    return {"data": result.data} | ({"errors": errors} if errors else {})


class Unreadable(Exception):
    def __init__(self, kind, message):
        super().__init__(message)
        self.kind = kind


def upper(word):
    return word and word.upper()


def connection(nodes):
    def page(info, first=None, last=None, after=None):
        size, start = first or last, int(after or 0)
        if not size or size > 100:
            raise Unreadable("MISSING_PAGINATION_BOUNDARIES", "`first` must be from 1 to 100.")
        more = {"hasNextPage": start + size < len(nodes), "endCursor": str(start + size)}
        return {"nodes": nodes[start : start + size], "pageInfo": more}

    return page


class Resolvers:
    def __init__(self, github, token):
        self.github, self.token = github, token

    def root(self):
        def by_name(info, owner, name, **options):
            return self.node(self.github.repos.get(f"{owner}/{name}".lower()))

        return {
            "node": lambda info, id: self.node(self.github.nodes.get(id)),
            "repository": by_name,
        }

    def node(self, subject):
        repo = subject.repo if isinstance(subject, Pull) else subject
        if repo is None or not repo.visible_to(self.token):
            raise Unreadable("NOT_FOUND", "Could not resolve to a node.")
        return self.repository(repo) if subject is repo else self.pull(subject)

    def repository(self, repo):
        return {
            "__typename": "Repository",
            "id": repo.node_id,
            "object": lambda info, oid: self.commit(repo.commits.get(oid)),
            "pullRequest": lambda info, number: self.node(repo.issues.get(number)),
            "issueOrPullRequest": lambda info, number: self.thread(repo.issues.get(number)),
        }

    def thread(self, subject):
        if subject is None or subject.deleted or subject.moved_to:
            raise Unreadable("NOT_FOUND", "Could not resolve to an issue or pull request.")
        return self.pull(subject) if isinstance(subject, Pull) else self.issue(subject)

    def issue(self, issue):
        return {
            "__typename": "Issue",
            "closed": issue.closed_at is not None,
            "updatedAt": lambda info: payloads.stamp(issue.updated_at),
            "comments": {"totalCount": len(issue.comments)},
        }

    def pull(self, pull):
        return self.issue(pull) | {
            "__typename": "PullRequest",
            "id": pull.node_id,
            "number": pull.number,
            "isInMergeQueue": pull.queued,
            "reviews": {"totalCount": len(pull.reviews)},
            "headRefOid": pull.head.sha,
            "headRefName": pull.branch,
            "baseRefName": pull.base,
            "mergeable": {True: "MERGEABLE", False: "CONFLICTING", None: "UNKNOWN"}[pull.mergeable],
            "commits": connection([{"commit": lambda info: self.commit(pull.last_listed, pull)}]),
        }

    def commit(self, commit, pull=None):
        if commit is None:
            return None
        return {
            "__typename": "Commit",
            "oid": commit.sha,
            "checkSuites": connection([self.suite(suite) for suite in commit.suites]),
            "statusCheckRollup": lambda info: self.rollup(commit, pull),
        }

    def rollup(self, commit, pull):
        required = dict(commit.repo.required(pull.base)) if pull else {}
        nodes = [
            self.check(check, required.get(check.name, False) in (None, check.suite.app))
            for check in commit.checks()
            if not isinstance(check.suite, Run) or check.suite.event in PULL_REQUEST_EVENTS
        ]
        nodes += [self.status(each, each.context in required) for each in commit.statuses.values()]
        return {"contexts": connection(nodes)} if nodes else None

    def suite(self, suite):
        run = None
        if isinstance(suite, Run):
            run = {
                "databaseId": suite.id,
                "event": suite.event,
                "runAttempt": suite.attempt,
                "runNumber": suite.number,
                "workflow": {"databaseId": suite.workflow_id, "name": suite.workflow},
            }
        return {
            "databaseId": suite.suite_id,
            "status": upper(suite.status),
            "conclusion": upper(suite.conclusion),
            "app": {"databaseId": suite.app, "slug": payloads.app_slug(suite.app)},
            "workflowRun": run,
        }

    def check(self, check, required):
        if "checks" in self.token.denied:
            return Unreadable("FORBIDDEN", "Resource not accessible by personal access token")
        return {
            "__typename": "CheckRun",
            "databaseId": check.id,
            "name": check.name,
            "status": upper(check.status),
            "conclusion": upper(check.conclusion),
            "startedAt": lambda info: payloads.stamp(check.started_at),
            "completedAt": lambda info: payloads.stamp(check.completed_at),
            "detailsUrl": lambda info: payloads.check_url(check),
            "checkSuite": self.suite(check.suite),
            "isRequired": required,
        }

    def status(self, status, required):
        return {
            "__typename": "StatusContext",
            "context": status.context,
            "state": upper(status.state),
            "description": status.description,
            "createdAt": payloads.stamp(status.at),
            "targetUrl": payloads.status_url(status),
            "isRequired": required,
        }
