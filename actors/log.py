"""Structured logs, through the standard `wakeon` logger. The Host decides where they go."""

import logging
import traceback
from functools import cache
from typing import Any

_standard = logging.getLogger("wakeon")
_standard.addHandler(logging.NullHandler())


def warn(event: str, error: BaseException | None = None, **fields: object) -> None:
    if error is not None:
        # An exception's message can quote a credential. Its kind and its frames cannot.
        frames = traceback.extract_tb(error.__traceback__, limit=-4)
        trail = [f"{frame.filename}:{frame.lineno}" for frame in frames]
        fields |= {"error": type(error).__name__, "at": " > ".join(trail)}
    _logger().warning(event, **fields)


@cache
def _logger() -> Any:
    import structlog  # Slow to import, and a healthy system logs nothing.

    return structlog.wrap_logger(
        _standard,
        processors=[structlog.processors.KeyValueRenderer(key_order=["event"])],
        wrapper_class=structlog.stdlib.BoundLogger,
    )
