"""Tables and trees. Importing rich is slow, so commands import this only when they draw.

Every string goes through `plain`, so that no provider's text is read as markup or an escape.
"""

import time
from collections.abc import Callable
from typing import Any

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from wakeon.cli.words import (
    Json,
    next_look,
    relative,
    short_id,
    state_of,
    why_undelivered,
)
from wakeon.messages.text import inert

_WIDE = 100
_PIPE_WIDTH = 200
_MAX_DETAIL_ROWS = 30


class _Console(Console):
    def show_cursor(self, show: bool = True) -> bool:
        """Never hide it: SIGTERM or Ctrl-Z would leave the terminal without one."""
        return False

    def on_broken_pipe(self) -> None:
        # rich would exit with 1, which reads as a failed verdict.
        self.quiet = True
        if not self.stderr:
            raise BrokenPipeError


def console(*, stderr: bool = False) -> Console:
    made = _Console(stderr=stderr, highlight=False, markup=False, emoji=False)
    if not made.is_terminal:
        made.width = _PIPE_WIDTH
    return made


def plain(value: Any, style: str = "") -> Text:
    return Text(inert(str(value)), style)


def present(
    fetch: Callable[[], Any], draw: Callable[[Any, int], RenderableType], *, watch: bool
) -> None:
    """Draw once, or with `watch` again every second."""
    out = console()
    if not watch:
        out.print(draw(fetch(), out.width))
    elif not out.is_terminal:
        while True:
            out.print(draw(fetch(), out.width), "")
            time.sleep(1)
    else:
        from rich.live import Live

        with Live(console=out, auto_refresh=False) as live:
            while True:
                live.update(draw(fetch(), out.width), refresh=True)
                time.sleep(1)


def waits_table(views: list[Json], width: int) -> RenderableType:
    if width < _WIDE:
        return Group(*map(_wait_card, views))
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in ("ID", "STATE", "WAITING FOR", "LAST SEEN", "NEXT LOOK", "DEADLINE"):
        table.add_column(heading, no_wrap=heading not in ("WAITING FOR", "LAST SEEN"))
    for view in views:
        table.add_row(
            plain(short_id(view["subscriptionId"])),
            plain(*state_of(view)),
            plain(view["title"]),
            _news(view),
            plain(next_look(view)),
            plain(relative(view["deadline"]) if _is_open(view) else ""),
        )
    return table


def wait_details(view: Json) -> RenderableType:
    wake = view["wake"] or {}
    fields = {
        "ID": plain(view["subscriptionId"]),
        "State": plain(*state_of(view)),
        "Waiting for": plain(view["title"]),
        "Reason": plain(view["reason"]),
        "Session": plain(view["sessionId"]),
        "Question": plain(view["question"] or ""),
        "Last seen": _news(view),
        "Next look": plain(next_look(view)),
        "Backoff": plain(f"level {view['backoffLevel']}" if _is_open(view) else ""),
        "Registered": plain(relative(view["registeredAt"])),
        "Deadline": plain(relative(view["deadline"]) if _is_open(view) else ""),
        "Delivery": plain(view["delivery"] or ""),
        "Notes": plain("\n".join((wake or view)["notes"])),
    }
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in fields.items():
        if value:
            grid.add_row(name, value)
    return Group(grid, *(evidence(wake["evidence"]) if wake else progress_details(view)))


def evidence(data: Json) -> list[RenderableType]:
    """Each field on a line of its own, with lists of objects and long text below their names."""
    lines: list[RenderableType] = []

    def add(name: str, value: Any, indent: str) -> None:
        if value in (None, "", [], {}):
            return
        label = plain(f"{indent}{name}:", "dim")
        if isinstance(value, list) and all(not isinstance(each, dict | list) for each in value):
            value = ", ".join(map(str, value))
        if isinstance(value, list) and all(map(_is_row, value)):
            lines.extend([label, _rows(value, len(indent) + 2)])
        elif isinstance(value, list) and len(value) == 1:
            add(name, value[0], indent)
        elif isinstance(value, dict | list):
            lines.append(label)
            for key, each in value.items() if isinstance(value, dict) else enumerate(value, 1):
                add(str(key), each, indent + "  ")
        elif isinstance(value, str) and "\n" in value.strip():
            lines.append(label)
            lines.extend(plain(f"{indent}  {line}") for line in value.strip("\n").split("\n"))
        else:
            lines.append(Text.assemble(label, " ", plain(str(value).strip())))

    for name, value in data.items():
        add(name, value, "  ")
    return lines


def progress_details(view: Json) -> list[RenderableType]:
    """A group's members, and any table that an adapter supplies."""
    parts: list[RenderableType] = []
    if view["rule"]:
        rows = [
            {"title": m["title"], "state": m["outcome"] or "waiting", "seen": m["lastSeen"]}
            for m in view["members"]
        ]
        parts.append(_rows(rows, 2))
    for member in view["members"]:
        if isinstance(detail := member["detail"], dict) and isinstance(detail.get("table"), list):
            parts.append(_rows(detail["table"], 2))
    return parts


def _rows(rows: list[Any], indent: int) -> RenderableType:
    from rich.padding import Padding

    shown = [row if isinstance(row, dict) else {"": row} for row in rows[:_MAX_DETAIL_ROWS]]
    grid = Table.grid(padding=(0, 2))
    names = list(dict.fromkeys(name for row in shown for name in row))
    for _ in names:
        grid.add_column(overflow="fold")
    if any(names):
        grid.add_row(*(plain(name, "dim") for name in names))
    for row in shown:
        grid.add_row(*(plain("" if row.get(name) is None else row[name]) for name in names))
    if len(rows) > len(shown):
        grid.add_row(f"and {len(rows) - len(shown)} more")
    return Padding(grid, (0, 0, 0, indent), expand=False)


def _is_row(value: Any) -> bool:
    cells = value.values() if isinstance(value, dict) else [value]
    return not any(isinstance(cell, dict | list) or "\n" in str(cell) for cell in cells)


def _is_open(view: Json) -> bool:
    return view["status"] in ("active", "paused")


def _news(view: Json) -> Text:
    trouble = why_undelivered(view) or (view["error"] and f"could not look: {view['error']}")
    lines = [plain(view["lastSeen"]), plain(trouble or "", "yellow")]
    return Text("\n").join(line for line in lines if line)


def _wait_card(view: Json) -> RenderableType:
    timing = [f"next look {next_look(view)}"] if next_look(view) else []
    timing += [f"deadline {relative(view['deadline'])}"] if _is_open(view) else []
    card = Table.grid(padding=(0, 2))
    card.add_column(no_wrap=True)
    card.add_column(overflow="fold")
    heading = plain(*state_of(view)) + plain(f"  {view['title']}", "default")
    lines = [heading, _news(view), plain(", ".join(timing), "dim")]
    card.add_row(short_id(view["subscriptionId"]), Text("\n").join(each for each in lines if each))
    return card
