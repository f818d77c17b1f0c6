"""Exponential backoff."""

MAX_LEVEL = 32  # Far past any cap, and far short of overflowing a float.


def delay(level: int, base: float, cap: float) -> float:
    return min(base * 2.0 ** min(level, MAX_LEVEL), cap)


def next_level(level: int, base: float, cap: float) -> int:
    """One level up, until the delay has reached its cap."""
    return level + 1 if delay(level, base, cap) < cap and level < MAX_LEVEL else level
