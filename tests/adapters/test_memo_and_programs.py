import asyncio
import itertools

import pytest

from wakeon.adapters.contract import CouldNotLook
from wakeon.adapters.memo import Memo
from wakeon.adapters.programs import output_of


async def test_a_baseline_is_shared_but_never_older_than_the_call(clock):
    memo, loads = Memo(clock.now), itertools.count(1)

    async def load():
        number = next(loads)
        await asyncio.sleep(0)
        return number

    assert await asyncio.gather(*(memo.get("a", load) for _ in range(4))) == [1, 2, 2, 2]
    assert await memo.get("a", load, 10) == 2
    clock.jump(10)
    assert await memo.get("a", load, 10) == 3


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["/bin/sh", "-c", "echo hush; echo hush >&2; exit 3"], "`sh` exited with 3; run it"),
        (["/bin/sh", "-c", "/bin/sleep 60 & wait"], "did not answer in 0.3 s"),
        (["/absent/helper"], "`helper` could not be started"),
    ],
)
async def test_a_failing_program_is_named_and_not_quoted(command, cause):
    with pytest.raises(CouldNotLook, match=cause) as failure:
        await output_of(command, {}, seconds=0.3 if "wait" in command[-1] else 30)
    assert "hush" not in str(failure.value)
