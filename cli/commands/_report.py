"""Print something that the daemon knows: once or again and again, drawn or as JSON."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from wakeon.cli.words import print_json

if TYPE_CHECKING:
    from rich.console import RenderableType


def report(
    fetch: Callable[[], Any],
    draw: Callable[[Any, int], "RenderableType"],
    *,
    as_json: bool,
    watch: bool = False,
) -> None:
    if not as_json:
        from wakeon.cli.drawing import present

        return present(fetch, draw, watch=watch)
    print_json(fetch())
    while watch:
        time.sleep(1)
        print_json(fetch())
