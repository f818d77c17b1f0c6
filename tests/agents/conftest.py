import os
import socket
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.agents.clients import TOOLS, Claude, Codex, Opencode
from tests.agents.model import Model


@pytest.fixture(params=[Claude, Codex, Opencode], ids=lambda kind: kind.name)
def client(request):
    """A real client with wakeon installed in it, as a person would install it."""
    if [name for _, name in socket.if_nameindex() if psutil.net_if_stats()[name].isup] != ["lo"]:
        pytest.skip("real clients run only where loopback is all there is: make test-agents")
    # Codex refuses a home in the temporary folder.
    with Model() as model, tempfile.TemporaryDirectory(dir=TOOLS, prefix="t") as root:
        client = request.param(Path(root), model)
        try:
            client.install()
            yield client
        finally:
            report(client)
            stop_processes_of(client)
            model.shutdown()


def report(client):
    """pytest shows this when a test fails."""
    for terminal in client.terminals:
        print("\n".join(line.rstrip() for line in terminal.screen.splitlines() if line.strip()))
    for request in client.model.requests[-8:]:
        print("model:", repr(request.prompt[-120:]), request.results[-1:])
    for path in client.root.glob("wakeon/**/*"):
        if path.suffix in (".log", ".json"):
            print(path.name, path.read_text())
    print([(each["delivery"], each["held"]) for each in client.waits()])


def stop_processes_of(client):
    """Clients leave daemons behind. The test's own home tells them from any other process."""

    def owned():
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.pid != os.getpid() and process.environ().get("HOME") == str(client.home):
                    yield process

    while processes := list(owned()):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
