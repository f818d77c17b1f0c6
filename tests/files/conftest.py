import pytest

from tests.files.support import Agent


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def offline(work, host):
    """An agent for tests that open their own systems."""
    return Agent(work, host)


@pytest.fixture
def agent(offline, waits):
    return offline.using(waits)
