"""The three things that hooks ask of the daemon. Each starts it if it is not running."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from wakeon.hosts.daemon.client import Client
from wakeon.messages.errors import WakeonError


def start_daemon(lent: Mapping[str, str] | None = None) -> None:
    # The tool call that follows reports any failure.
    with suppress(WakeonError), Client(environ=lent, timeout=20) as daemon:
        daemon.call("hello")


def knock(session: str, turn: str) -> dict[str, Any]:
    try:
        with Client(environ=os.environ, timeout=60) as daemon:
            offer: dict[str, Any] = daemon.call("agentKnock", sessionId=session, turnId=turn)
    except WakeonError as error:
        return {"held": f"no wake can be delivered for now. {error}"}
    return offer


def await_due(session: str, pid: int, seconds: float) -> bool:
    with Client(environ=os.environ) as daemon:
        wanted = {"sessionId": session, "pid": pid, "seconds": seconds}
        return bool(daemon.call("agentListen", lambda progress: None, **wanted))
