"""What a blocked command shows on standard error while it waits."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from wakeon.cli.words import Json, next_look, remark, seconds_until, span

Progress = Callable[[Json], None]


@contextmanager
def progress() -> Iterator[Progress]:
    """A live display in a terminal. Elsewhere, a line for each change."""
    if not sys.stderr.isatty():
        yield _lines()
        return
    from rich.console import Group, RenderableType
    from rich.live import Live
    from rich.spinner import Spinner

    from wakeon.cli.drawing import console, plain, progress_details

    latest: Json = {}
    spinner = Spinner("dots", style="cyan")

    def draw() -> RenderableType:
        if not latest:
            return spinner
        spinner.update(text=plain(_headline(latest)))
        timing = [f"waited {span(seconds_until(latest['registeredAt']))}"]
        timing += [f"next look {next_look(latest)}"] if latest["nextLookAt"] else []
        timing += [f"{span(max(seconds_until(latest['deadline']), 0))} left"]
        notes = [plain(f"  {note}", "dim") for note in latest["notes"]]
        footer = plain(f"  {', '.join(timing)}", "dim")
        return Group(spinner, *progress_details(latest), *notes, footer)

    with Live(console=console(stderr=True), get_renderable=draw, transient=True):
        yield latest.update


def _lines() -> Progress:
    said: set[str] = set()
    last = ""

    def say(view: Json) -> None:
        nonlocal last
        if (line := _headline(view)) != last:
            remark(line)
            last = line
        for note in view["notes"]:
            if note not in said:
                remark(f"  {note}")
                said.add(note)

    return say


def _headline(view: Json) -> str:
    news = f"could not look: {view['error']}" if view["error"] else view["lastSeen"]
    news = "paused" if view["status"] == "paused" else news
    return f"Waiting for {view['title']}" + (f": {news}" if news else "")
