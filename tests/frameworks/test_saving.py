"""The shortest case of the benchmark, so that its claims stay true."""

import pytest

from benchmarks.saving import meets_target
from benchmarks.saving_runs import measure


@pytest.mark.parametrize("restart", [False, True])
async def test_wakeon_makes_no_model_call_while_it_waits(restart):
    counts = await measure("wakeon", 2, 0, restart=restart, earlier=0)
    assert meets_target(counts), counts
    assert (counts.model_calls, counts.slot_seconds, counts.iterations) == (2, 0, 1)


@pytest.mark.parametrize("way", ["model", "script", "timer"])
async def test_the_other_ways_get_the_result_at_a_cost(way):
    counts = await measure(way, 2, 0, restart=False, earlier=0)
    assert (counts.missed, counts.duplicates) == (False, 0)
    assert counts.slot_seconds > 100 or counts.iterations > 1
