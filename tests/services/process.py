"""Runs a server that `make install-services` installed, on loopback and for one `with` block."""

import os
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import psutil

TOOLS = Path(__file__).parents[2] / ".tools" / "services"
LOOPBACK = "127.0.0.1"


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def bare_environment(home):
    """None of the user's proxies, credentials or settings."""
    return {"PATH": os.environ["PATH"], "HOME": str(home)}


def until(check, seconds=60):
    """Return the first true result of `check`. These servers announce nothing, so it polls."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still false after {seconds} s: {check}"
        time.sleep(0.05)
    return result


def answers(url, status=200, **options):
    try:
        return httpx.get(url, trust_env=False, **options).status_code == status
    except httpx.TransportError:
        return False


@contextmanager
def running(folder, program, *arguments, ready):
    log = folder / f"{Path(program).name}.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [TOOLS / program, *map(str, arguments)],
            cwd=folder,
            env=bare_environment(folder),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        until(lambda: process.poll() is not None or ready())
        assert process.poll() is None, f"{program} exited:\n{log.read_text()[-2000:]}"
        addresses = {
            address.ip
            for connection in psutil.Process(process.pid).net_connections()
            for address in (connection.laddr, connection.raddr)
            if address
        }
        assert addresses <= {LOOPBACK}, f"{program} uses {addresses}"
        yield
    finally:
        process.kill()
        process.wait()
