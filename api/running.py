"""Start a command together with its wait, once for each key."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from wakeon.adapters.shell_run.runner import Runner, as_text
from wakeon.messages.errors import RequestRefused
from wakeon.messages.request import Caller
from wakeon.messages.text import one_line
from wakeon.messages.views import Registered
from wakeon.registration import Registrar, receipt


async def start_command(
    registrar: Registrar,
    runner: Runner,
    command: Sequence[str | os.PathLike[str]],
    caller: Caller,
    key: str | None,
    wait_fields: Mapping[str, Any],
    **launch_options: Any,
) -> Registered:
    arguments = [] if isinstance(command, str) else [os.fspath(each) for each in command]
    if not arguments or any("\0" in each for each in arguments):
        raise RequestRefused('A command is a list of arguments, such as ["pytest", "-q"].')
    if (cwd := launch_options.get("cwd")) is not None and not Path(cwd).is_dir():
        raise RequestRefused(f"The folder {one_line(str(cwd))} does not exist.")

    async def earlier_run() -> Registered | None:
        if key is None or (earlier := await registrar.find(caller, key)) is None:
            return None
        state = earlier[0]
        is_command = state.source == "shell_run"
        task = runner.find(state.members[0].target.resource_id) if is_command else None
        # Another command's result must not pass for this one's.
        if task is None or ((ran := task.record()) and ran["command"] != as_text(arguments)):
            raise RequestRefused(f"This key belongs to a different request ({state.title}).")
        return receipt(state, created=False)

    if repeated := await earlier_run():
        return repeated
    try:
        with ExitStack() as launching:
            launch = runner.launch(arguments, caller.session_id, **launch_options)
            request = launching.enter_context(launch).request(**wait_fields)
            registered = await registrar.register(request, caller, key)
            await asyncio.to_thread(launching.pop_all().close)
    except RequestRefused:
        # A racing call with the same key may have come first.
        if repeated := await earlier_run():
            return repeated
        raise
    return registered
