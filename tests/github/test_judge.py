"""The judge alone, on states that are awkward to reach through the simulator."""

from datetime import UTC, datetime

from hypothesis import given
from hypothesis import strategies as st

from wakeon.adapters.github.checks import State, judge
from wakeon.adapters.github.payloads import Branch, Check, Rule, Run, Status
from wakeon.adapters.github.requirements import Requirements
from wakeon.adapters.github.results import Snapshot

CI = Requirements.of_branch(Branch(name="main", required={"contexts": ["ci"]}), [])
EVERYTHING = Requirements("everything")
UNFINISHED = ("queued", "in_progress", "waiting", "something_new")


def at(minute):
    return datetime(2027, 1, 1, 0, minute, tzinfo=UTC)


def progress(state):
    if state in UNFINISHED:
        return {"status": state}
    return {"status": "completed", "conclusion": state}


def run(number, state, event="pull_request", attempt=1, began=0, ref="topic"):
    return Run(
        id=number,
        check_suite_id=number,
        run_number=number,
        workflow_id=1,
        event=event,
        head_branch=ref,
        run_attempt=attempt,
        run_started_at=at(began),
        **progress(state),
    )


def job(number, suite, state, name="ci", ended=1):
    origin = {"suite_id": suite, "app_id": 1, "app_slug": "github-actions"}
    completed_at = None if state in UNFINISHED else at(ended)
    return Check(id=number, name=name, completed_at=completed_at, **origin, **progress(state))


def state(runs=(), checks=(), statuses=(), requirements=CI, **options):
    return judge(Snapshot(runs, checks, statuses), requirements, **options).state


def test_a_check_and_a_status_of_one_name_must_both_pass():
    green = {"runs": [run(1, "success")], "checks": [job(1, 1, "success")]}
    assert state(**green, statuses=[Status(context="CI", state="pending")]) is State.PENDING
    assert state(**green, statuses=[Status(context="CI", state="success")]) is State.PASSED


def test_two_jobs_of_one_name_in_one_run_must_both_pass():
    assert state([run(1, "failure")], [job(1, 1, "failure"), job(2, 1, "success")]) is State.FAILED


def test_a_dispatched_run_does_not_count_for_a_pull_request():
    assert state([run(1, "success", "workflow_dispatch")], [job(1, 1, "success")]) is State.PENDING


def test_a_run_that_has_yet_to_reach_the_job_holds_back_success():
    runs = [run(1, "success", "push"), run(2, "queued")]
    assert state(runs, [job(1, 1, "success")]) is State.PENDING


def test_an_earlier_attempt_neither_passes_nor_fails_a_rerun_that_has_shown_nothing():
    for earlier in ("success", "failure"):
        assert state([run(1, "queued", attempt=2, began=5)], [job(1, 1, earlier)]) is State.PENDING


def test_a_pass_is_carried_into_a_rerun_of_other_jobs_after_a_pause():
    checks = [job(1, 1, "success"), job(2, 1, "in_progress", "optional")]
    judgement = judge(Snapshot([run(1, "in_progress", attempt=2, began=5)], checks), CI)
    assert judgement.state is State.PASSED
    assert judgement.hold > 0


def test_an_older_run_that_was_rerun_last_counts_again():
    runs = [run(1, "in_progress", attempt=2, began=9), run(2, "success", began=3)]
    assert state(runs, [job(1, 1, "in_progress"), job(2, 2, "success", ended=4)]) is State.PENDING


def test_with_nothing_required_a_failure_does_not_hide_behind_a_run_that_did_other_work():
    failed, checks = run(1, "failure", "push"), [job(1, 1, "failure")]
    for newer, expected in (
        (run(2, "skipped", "push"), State.FAILED),
        (run(2, "success", "push", ref="v1.0"), State.FAILED),
        (run(2, "success", "push"), State.PASSED),
    ):
        both = [*checks, job(2, 2, newer.state)]
        assert state([failed, newer], both, requirements=EVERYTHING) is expected


def test_with_nothing_required_an_older_run_must_finish_too():
    runs, checks = [run(1, "in_progress"), run(2, "success")], [job(2, 2, "success")]
    assert state(runs, checks, requirements=EVERYTHING) is State.PENDING


def test_a_fresh_wait_is_not_answered_by_an_old_pass():
    snapshot = Snapshot([run(1, "success")], [job(1, 1, "success")])
    outdated = frozenset(snapshot.finished_keys())
    assert judge(snapshot, CI, outdated=outdated).state is State.PENDING


def test_protection_that_is_off_requires_nothing_and_minus_one_binds_no_app():
    off = Branch(name="main", required={"enforcement_level": "off", "contexts": ["old"]})
    rule = Rule(type="required_status_checks", checks=[{"context": "ci", "integration_id": -1}])
    assert Requirements.of_branch(off, [rule]) == CI


STATES = st.sampled_from([*UNFINISHED, "success", "skipped", "failure", "stale", "never_seen"])


@given(st.lists(STATES, max_size=5), st.randoms(), st.sampled_from([CI, EVERYTHING]))
def test_green_takes_a_pass_from_every_job_in_whatever_order(states, random, requirements):
    checks = [job(number, 1, each) for number, each in enumerate(states)]
    random.shuffle(checks)
    runs = [run(1, "success")] if states else []
    expected = bool(states) and set(states) <= {"success", "skipped"}
    assert (state(runs, checks, requirements=requirements) is State.PASSED) == expected
