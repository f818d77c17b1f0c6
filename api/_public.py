"""Everything that `from wakeon import ...` offers."""

from wakeon.adapters.shell_run.records import TaskRecord, Tasks
from wakeon.blocking import BlockingWaitSystem
from wakeon.host import Host
from wakeon.messages.errors import (
    BadSettings,
    RequestRefused,
    StoreInUse,
    StoreRefused,
    StoreUnavailable,
    Unavailable,
    UnknownWait,
    WakeonError,
)
from wakeon.messages.request import Caller, Request
from wakeon.messages.settings import Limits, Polling, Settings
from wakeon.messages.views import Cancellation, Change, Registered, SystemStatus, WaitView
from wakeon.messages.wake import Admission, Admitted, Busy, Provenance, Refused, Wake
from wakeon.policy import Allow, Ask, Deny, Policy
from wakeon.rendering import render
from wakeon.system import WaitSystem
from wakeon.tools import EndTurn, ToolDefinition, ToolResult

__all__ = [
    "Admission",
    "Admitted",
    "Allow",
    "Ask",
    "BadSettings",
    "BlockingWaitSystem",
    "Busy",
    "Caller",
    "Cancellation",
    "Change",
    "Deny",
    "EndTurn",
    "Host",
    "Limits",
    "Policy",
    "Polling",
    "Provenance",
    "Refused",
    "Registered",
    "Request",
    "RequestRefused",
    "Settings",
    "StoreInUse",
    "StoreRefused",
    "StoreUnavailable",
    "SystemStatus",
    "TaskRecord",
    "Tasks",
    "ToolDefinition",
    "ToolResult",
    "Unavailable",
    "UnknownWait",
    "WaitSystem",
    "WaitView",
    "Wake",
    "WakeonError",
    "render",
]
