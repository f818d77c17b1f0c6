"""Small pieces of text that several commands print."""

import json
import time
from contextlib import suppress
from datetime import datetime
from typing import Any

import click

from wakeon.messages.text import inert

Json = dict[str, Any]


def print_json(data: Any) -> None:
    click.echo(json.dumps(data))


def remark(text: str) -> None:
    """A line on standard error. Nothing depends on anyone reading it."""
    with suppress(OSError):
        click.echo(inert(text), err=True)


def short_id(subscription_id: str) -> str:
    """Any command takes the end of an id in place of the whole."""
    return subscription_id[-8:]


def span(seconds: float) -> str:
    whole = round(abs(seconds))
    for large, large_unit, small, small_unit in (
        (86_400, "d", 3_600, "h"),
        (3_600, "h", 60, "m"),
        (60, "m", 1, "s"),
    ):
        if whole >= large:
            count, rest = divmod(round(whole / small) * small, large)
            return f"{count}{large_unit}" + (f"{rest // small}{small_unit}" if rest else "")
    return f"{whole}s"


def seconds_until(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp() - time.time()


def relative(moment: str) -> str:
    seconds = seconds_until(moment)
    if abs(seconds) < 0.5:
        return "now"
    return f"in {span(seconds)}" if seconds > 0 else f"{span(seconds)} ago"


def state_of(view: Json) -> tuple[str, str]:
    """A word for how a wait stands, and its colour."""
    status, wake = view["status"], view["wake"]
    if view["question"]:
        return "unconfirmed", "yellow"
    if status == "satisfied":
        verdict = wake["verdict"] if wake else "neutral"
        return {"success": ("success", "green"), "failure": ("failure", "red")}.get(
            verdict, (status, "green")
        )
    return status, {"active": "cyan", "failed": "red", "cancelled": "white"}.get(status, "yellow")


def next_look(view: Json) -> str:
    if view["status"] != "active":
        return ""
    if view["nextLookAt"] is None:
        return "on event"
    return relative(view["nextLookAt"]) if seconds_until(view["nextLookAt"]) > 0 else "now"


def why_undelivered(view: Json) -> str | None:
    if view["delivery"] not in ("pending", "claimed", "uncertain", "refused"):
        return None
    label = view["delivery"] if view["delivery"] in ("uncertain", "refused") else "undelivered"
    return f"{label}: {view['held'] or 'being offered'}"
