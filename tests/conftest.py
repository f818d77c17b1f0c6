import ipaddress
import os
import socket
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from tests.cli.harness import Terminal
from wakeon import WaitSystem
from wakeon.testing import FakeClock, FakeProvider, RecordingHost

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["OTEL_SDK_DISABLED"] = "true"


@pytest.fixture(autouse=True)
def no_name_lookups(monkeypatch):
    """pytest-socket guards connections only, and a lookup would leave the machine too."""
    resolve = socket.getaddrinfo

    def guarded(host, *args, **kwargs):
        name = host.decode() if isinstance(host, bytes) else host
        if name not in (None, "localhost"):
            try:
                ipaddress.ip_address(name)
            except ValueError:
                raise socket.gaierror(socket.EAI_NONAME, f"tests do not look up {name}") from None
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def host():
    return RecordingHost()


@pytest.fixture
def provider():
    return FakeProvider()


@pytest.fixture
def system(tmp_path, clock, host, provider):
    """Makes systems on one store, clock, Host and provider: a second call is a restart."""

    def make(**options):
        defaults = {"host": host, "clock": clock, "adapters": [provider.adapter]}
        return WaitSystem(tmp_path / "store" / "waits.db", **defaults | options)

    return make


@pytest.fixture
async def waits(system):
    async with system() as opened:
        yield opened


@pytest.fixture
def short_tmp():
    """A folder whose path is short enough to hold a Unix socket."""
    with tempfile.TemporaryDirectory(prefix="wk") as folder:
        yield Path(folder)


@pytest.fixture
def terminal(short_tmp):
    made = Terminal(short_tmp)
    yield made
    made.close()
