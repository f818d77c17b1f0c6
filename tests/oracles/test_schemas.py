"""The simulator's answers against GitHub's published OpenAPI and GraphQL schemas."""

import functools
import json

import graphql
import httpx
import jsonschema
import pytest

from tests.github.simulator import graph, rest
from tests.github.simulator.server import TOKEN
from tests.oracles.tools import GRAPHQL_SCHEMA, OPENAPI


@functools.cache
def openapi():
    def allow_null(node):
        return {"anyOf": [node, {"type": "null"}]} if node.get("nullable") is True else node

    return json.loads(OPENAPI.read_text(), object_hook=allow_null)


def resolved(node):
    if "$ref" not in node:
        return node
    return functools.reduce(dict.get, node["$ref"].split("/")[1:], openapi())


def violations(route, status, body):
    answer = resolved(openapi()["paths"][route]["get"]["responses"][str(status)])
    if "content" not in answer:
        return []
    schema = answer["content"]["application/json"]["schema"]
    validator = jsonschema.Draft4Validator({"allOf": [schema], **openapi()})
    return [jsonschema.exceptions.best_match([e]).message for e in validator.iter_errors(body)]


def paths_in_a_busy_repository(github):
    repo = github.repo("acme/widgets")
    repo.protect("lint", ("build", 15368))
    repo.ruleset("test", ("Vercel", 8329))
    pull = repo.pull(fork=github.repo("agent/widgets", parent=repo))
    pull.stack_base, pull.mergeable = "main", None
    merged, issue, commit = repo.pull(), repo.issue(), pull.head
    merged.enqueue()
    merged.merge()
    issue.close("not_planned")
    issue.reopen()
    run = commit.run()
    states = "queued in_progress waiting success failure skipped neutral cancelled timed_out"
    job, *_ = [run.job(state, state) for state in states.split()]
    commit.run("Held", state="action_required")
    commit.suite(8329).check("Vercel", "success", summary="Deployed")
    commit.status("legacy", "pending")
    deployment = commit.deploy("staging", "queued")
    deployment.set("success")
    for login in ("maintainer", "helper[bot]", None):
        pull.comment(login)
        pull.comment_inline(login, review=pull.review(login, "APPROVED"))
    pull.review("agent", "PENDING")
    within = f"""/branches/main /branches/{merged.branch} /rules/branches/main
        /collaborators/agent/permission /collaborators/outsider/permission /commits/{commit.sha}
        /commits/{commit.sha}/pulls /commits/{commit.sha}/check-runs /commits/{commit.sha}/status
        /check-runs/{job.id}/annotations /actions/runs?head_sha={commit.sha} /actions/runs/{run.id}
        /actions/runs/{run.id}/jobs /actions/jobs/{job.id} /actions/jobs/{job.id}/logs
        /actions/workflows/{run.workflow_id} /pulls?state=all /pulls/1 /pulls/2 /pulls/1/reviews
        /pulls/1/comments /issues/1 /issues/2 /issues/3 /issues/1/comments /issues/2/events
        /issues/3/events /deployments?sha={commit.sha} /deployments/{deployment.id}/statuses"""
    paths = [f"/repos/acme/widgets{path}" for path in within.split()]
    return ["/user", "/repos/acme/widgets", "/repos/agent/widgets", *paths]


def test_every_endpoint_answers_as_the_openapi_description_says(github):
    with httpx.Client(base_url=github.url, headers={"authorization": f"Bearer {TOKEN}"}) as client:
        for path in paths_in_a_busy_repository(github):
            response = client.get(path)
            route = github.exchanges[-1][0].route
            assert response.status_code in (200, 302), path
            body = response.json() if response.content else None
            assert violations(route, response.status_code, body) == [], path
    visited = {request.route for request in github.requests()}
    assert visited == {"/user", *(template for _, template, _, _ in rest.ROUTES)}


@pytest.mark.parametrize(
    ("path", "status"),
    [("pulls/9", 404), ("commits/abcdef0", 422), ("issues/1", 410), ("issues/2", 301)],
)
def test_refusals_are_ones_that_the_description_lists(github, path, status):
    repo = github.repo("acme/widgets")
    repo.issue().deleted = True
    repo.issue().transfer(github.repo("acme/gadgets"))
    response = httpx.get(f"{github.url}/repos/acme/widgets/{path}")
    assert response.status_code == status
    assert violations(github.exchanges[-1][0].route, status, response.json()) == []


def test_the_validator_notices_a_wrong_answer():
    assert violations("/repos/{owner}/{repo}/pulls/{pull_number}", 200, {"state": "merged"})


def test_the_small_graphql_schema_is_part_of_the_published_one():
    ours, published = graph.load_schema(graph.OWN_SCHEMA), graph.load_schema(GRAPHQL_SCHEMA)
    for name, kind in ours.type_map.items():
        theirs = published.type_map[name]
        assert type(kind) is type(theirs)
        if isinstance(kind, graphql.GraphQLEnumType):
            assert kind.values.keys() == theirs.values.keys()
        for field_name, field in getattr(kind, "fields", {}).items():
            their_field = theirs.fields[field_name]
            assert str(field.type) == str(their_field.type), (name, field_name)
            for argument_name, argument in field.args.items():
                assert str(argument.type) == str(their_field.args[argument_name].type)
