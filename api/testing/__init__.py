"""Test a Host or an adapter with no network and no waiting."""

from wakeon.testing.adapter_contract import AdapterContract, Scenario
from wakeon.testing.clock import FakeClock
from wakeon.testing.faults import Fault, Faults, InjectedCrash
from wakeon.testing.host import RecordingHost
from wakeon.testing.host_contract import HostContract, HostRig, KilledHostContract
from wakeon.testing.idle import advance, hang, wait_until_idle
from wakeon.testing.provider import FakeProvider

__all__ = [
    "AdapterContract",
    "FakeClock",
    "FakeProvider",
    "Fault",
    "Faults",
    "HostContract",
    "HostRig",
    "InjectedCrash",
    "KilledHostContract",
    "RecordingHost",
    "Scenario",
    "advance",
    "hang",
    "wait_until_idle",
]
