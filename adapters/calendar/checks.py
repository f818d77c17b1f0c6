"""Refuse what the libraries would pass over in silence, or take minutes to expand."""

import math
from datetime import datetime
from typing import Any

from wakeon.adapters.contract import CouldNotLook
from wakeon.messages.text import one_line

_TIMES = ("DTSTART", "DTEND", "RECURRENCE-ID", "RDATE", "EXDATE")
_PER_DAY = {"SECONDLY": 86_400, "MINUTELY": 1_440, "HOURLY": 24, "DAILY": 1}
_MAX_PER_DAY = 24
_MAX_RULES = 4
_FIRST_YEAR = 1970


def check(component: Any) -> None:
    for name in _TIMES if component.name == "VEVENT" else ():
        for value in _values(component, name):
            _check_zone(value)
    if "EXRULE" in component:
        raise CouldNotLook("the meeting has an EXRULE, which is obsolete; use EXDATE")
    if len(rules := _values(component, "RRULE")) > _MAX_RULES:
        raise CouldNotLook(f"the meeting has more than {_MAX_RULES} RRULE lines")
    for rule in rules:
        _check_rule(rule, component["DTSTART"].dt.year)


def _check_zone(value: Any) -> None:
    moments = [each.dt for each in getattr(value, "dts", [value])]
    is_naive = any(isinstance(each, datetime) and not each.tzinfo for each in moments)
    if is_naive and "TZID" in value.params:
        zone = one_line(str(value.params["TZID"]), 80)
        raise CouldNotLook(f"the meeting's time zone `{zone}` is unknown and not defined")


def _check_rule(rule: Any, first_year: int) -> None:
    """A rule is expanded from its start, and up to the year 9999 if it never matches."""
    per_day = _PER_DAY.get(str(rule["FREQ"][0]).upper())
    times = math.prod(len(rule.get(part, [0])) for part in ("BYHOUR", "BYMINUTE", "BYSECOND"))
    if times * (per_day or 1) > _MAX_PER_DAY:
        raise CouldNotLook(f"the meeting recurs more than {_MAX_PER_DAY} times a day")
    if rule.get("INTERVAL", [1])[0] < 1:
        raise CouldNotLook("the meeting's recurrence has an INTERVAL below 1")
    if per_day and "BYSETPOS" in rule:
        raise CouldNotLook("the meeting's BYSETPOS needs a weekly, monthly or yearly FREQ")
    if (per_day or times > 1) and first_year < _FIRST_YEAR:
        raise CouldNotLook(f"the meeting recurs often, and begins before {_FIRST_YEAR}")


def _values(component: Any, name: str) -> list[Any]:
    given = component.get(name, [])
    return given if isinstance(given, list) else [given]
