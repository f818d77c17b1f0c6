"""wakeon's own GraphQL queries against GitHub's published schema."""

import pytest

from tests.github.simulator import graph
from tests.oracles.tools import GRAPHQL_SCHEMA
from wakeon.adapters.github import glance


@pytest.mark.parametrize("question", [glance.CI, glance.THREAD], ids=["ci", "thread"])
def test_a_full_batch_is_valid_and_costs_one_point(question):
    query = glance.query_text(question, glance.LARGEST_BATCH)
    _, errors, cost = graph.prepare(graph.load_schema(GRAPHQL_SCHEMA), query)
    assert (errors, cost) == ([], 1)
