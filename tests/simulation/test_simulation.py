import pytest

from tests.simulation.simulator import Simulation


@pytest.mark.parametrize("seed", range(50))
async def test_no_wake_is_lost_or_doubled(seed, tmp_path):
    await Simulation(seed, tmp_path).run()


async def test_a_seed_replays_exactly(tmp_path):
    first, second = [await Simulation(7, tmp_path / name).run() for name in "ab"]
    assert first == second
    assert first[-1][2], "this seed should start some Turns"
