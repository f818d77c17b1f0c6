"""Options and argument types that several commands share."""

import re
from typing import Any

import click

_UNITS = {
    **dict.fromkeys(("ms",), 0.001),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3_600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
    **dict.fromkeys(("w", "week", "weeks"), 604_800),
}
_NUMBER = r"(?:\d{1,12}(?:\.\d{1,9})?|\.\d{1,9})"


def seconds_in(text: str) -> float | None:
    """Read `90`, `90s`, `1.5h`, `1h30m` or `2 days`. None if it is none of these, or zero."""
    text = " ".join(text.lower().split())
    if re.fullmatch(_NUMBER, text):
        return float(text) or None
    if not re.fullmatch(rf"(?:{_NUMBER} ?[a-z]{{1,7}} ?){{1,6}}", text):
        return None
    parts = re.findall(rf"({_NUMBER}) ?([a-z]+)", text)
    if any(unit not in _UNITS for _, unit in parts):
        return None
    return sum(float(amount) * _UNITS[unit] for amount, unit in parts) or None


class Duration(click.ParamType[float]):
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: Any) -> float:
        if (seconds := seconds_in(str(value))) is None:
            self.fail(f"{value!r} is not a length of time such as 90s, 30m, 1h30m or 2d.")
        return seconds


json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON.")
watch_option = click.option("--watch", is_flag=True, help="Keep it up to date until Ctrl-C.")
