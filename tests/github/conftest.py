import pytest

from tests.github.cases import Stage
from tests.github.rig import Rig
from tests.github.simulator.server import TOKEN, GitHub
from wakeon.adapters.github import adapter


@pytest.fixture(autouse=True)
def no_real_pauses(monkeypatch):
    monkeypatch.setattr(adapter, "_PIN_RETRY_SECONDS", (0, 0, 0))


@pytest.fixture
def github(clock):
    with GitHub(clock.now) as github:
        yield github


@pytest.fixture
def stage(github):
    return Stage(github)


@pytest.fixture
def repo(stage):
    return stage.repo


@pytest.fixture
def pull(stage):
    return stage.pull


@pytest.fixture
def environ():
    return {"GH_TOKEN": TOKEN}


@pytest.fixture
async def rig(system, host, github, stage, environ):
    async with Rig(system, host, github, environ) as rig:
        yield rig
