import pytest

from tests.github.simulator.server import GitHub
from tests.oracles.tools import GRAPHQL_SCHEMA


@pytest.fixture
def github():
    with GitHub(schema=GRAPHQL_SCHEMA) as github:
        yield github
