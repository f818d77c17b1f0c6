import pytest

from tests.github.cases import CASES, answer_of
from wakeon.adapters.github import ci

CI_CASES = [case for case in CASES if case.condition["type"] == "required_ci"]


async def play(case, stage, rig):
    steps = case.timeline(stage)
    seen = next(steps)
    await rig.register(**case.condition, timeout=45 if case.answer == "expired" else None)
    while seen is not StopIteration:
        progress = await rig.silence()
        assert (seen or "") in progress
        seen = next(steps, StopIteration)
    wake = await rig.wake(within=90)
    assert answer_of(wake) == case.answer, wake.summary
    for words in case.says:
        assert words in wake.summary


def test_every_case_is_there():
    assert {int(case.number.rstrip("ab")) for case in CASES} == set(range(1, 26))


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.number} {case.title}")
async def test_the_right_answer(case, stage, rig):
    await play(case, stage, rig)


@pytest.mark.parametrize("case", CI_CASES, ids=lambda case: f"{case.number} {case.title}")
async def test_the_same_answer_when_graphql_spots_the_changes(case, stage, rig, monkeypatch):
    monkeypatch.setattr(ci, "GLANCE_ABOVE", 0)
    await play(case, stage, rig)
    assert stage.github.requests("/graphql")
