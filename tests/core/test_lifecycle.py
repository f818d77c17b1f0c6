import dataclasses
from dataclasses import replace
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wakeon import Caller, Settings
from wakeon.messages import backoff, lifecycle
from wakeon.messages.evaluation import Invalidated, Pending, Satisfied
from wakeon.messages.lifecycle import Deliver, Withdraw, transition
from wakeon.messages.observation import Observed, Unobserved
from wakeon.messages.subscription import Member, Status, Subscription, Target

SETTINGS = Settings()
TARGET = Target("fake", "fake", "job", "job", "{}", "ready", 1, "{}", "null", "job", 100)
ACTIVE = Subscription("id", Caller(session_id="s1"), (Member(TARGET),), 0, 100)

MESSAGES = {
    "pending": Observed(0, Pending("not yet"), 1),
    "satisfied": Observed(0, Satisfied("done"), 1),
    "invalidated": Observed(0, Invalidated("gone"), 1),
    "unobserved": Unobserved(0, "HTTP 502"),
    "pause": lifecycle.Pause(),
    "resume": lifecycle.Resume(),
    "confirm": lifecycle.Confirm(),
    "cancel": lifecycle.Cancel(),
    "grace over": lifecycle.GraceOver(100),
    "fail": lifecycle.Fail(0, "not allowed"),
    "crashed": lifecycle.Crashed("KeyError"),
}
# Every pair that is not here leaves the status as it was.
MOVES = {
    ("active", "satisfied"): "satisfied",
    ("active", "invalidated"): "invalidated",
    ("active", "pause"): "paused",
    ("active", "grace over"): "expired",
    ("active", "fail"): "failed",
    ("paused", "resume"): "active",
    ("paused", "grace over"): "expired",
    **{(status, "cancel"): "cancelled" for status in get_args(Status)},
}


def test_the_table_covers_every_kind_of_message():
    assert {type(each) for each in MESSAGES.values()} == set(get_args(lifecycle.Message))


@pytest.mark.parametrize("status", get_args(Status))
@pytest.mark.parametrize("name", MESSAGES)
def test_every_pair_of_state_and_message(status, name):
    before = replace(ACTIVE, status=status)
    after, effect = transition(before, MESSAGES[name], 1, SETTINGS)

    assert after.status == MOVES.get((status, name), status)
    assert after.revision == before.revision + (after is not before)
    ends = before.is_open and not after.is_open
    assert isinstance(effect, Deliver) == (ends and after.status != "cancelled")
    assert isinstance(effect, Withdraw) == (not before.is_open and after is not before)
    if isinstance(effect, Deliver):
        assert effect.wake.outcome == after.status


@given(st.lists(st.tuples(st.sampled_from(list(MESSAGES.values())), st.floats(0, 200))))
def test_no_sequence_of_messages_makes_two_wakes(history):
    state, wakes = ACTIVE, 0
    for message, now in history:
        state, effect = transition(state, message, now, SETTINGS)
        wakes += isinstance(effect, Deliver)
    assert wakes <= 1
    assert wakes == 1 or state.is_open or state.status == "cancelled"


def test_only_a_look_that_began_after_the_deadline_expires_a_wait():
    early, late = (Observed(0, Pending("not yet"), began_at) for began_at in (99, 100))
    assert transition(ACTIVE, early, 101, SETTINGS)[0].status == "active"
    assert transition(ACTIVE, late, 101, SETTINGS)[0].status == "expired"


def test_only_confirming_starts_a_wait_that_needs_consent():
    asking = replace(ACTIVE, status="paused", question="May I?")
    assert transition(asking, lifecycle.Resume(), 1, SETTINGS)[0] is asking
    assert transition(asking, MESSAGES["satisfied"], 101, SETTINGS)[0] is asking
    assert transition(asking, lifecycle.Confirm(), 1, SETTINGS)[0].status == "active"


def test_backoff_never_overflows():
    assert backoff.delay(10**6, 5, 300) == 300
    assert backoff.next_level(6, 5, 300) == 6


def test_records_are_immutable_and_validated():
    with pytest.raises(dataclasses.FrozenInstanceError):
        ACTIVE.status = "satisfied"
    with pytest.raises(ValueError, match="status"):
        replace(ACTIVE, status="done")
