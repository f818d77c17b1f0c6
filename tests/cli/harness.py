"""Runs the real command against a daemon of the test's own."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil

from wakeon.hosts.daemon.client import Client, NotRunning
from wakeon.hosts.daemon.home import Home

_KEPT = ("PATH", "LANG", "TMPDIR")


class Terminal:
    def __init__(self, folder):
        self.home = Home(folder / "home")
        self.home.prepare()
        self.cwd = folder / "work"
        self.cwd.mkdir()
        self.env = {name: os.environ[name] for name in _KEPT if name in os.environ} | {
            "HOME": str(folder),
            "WAKEON_HOME": str(self.home.folder),
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self._started = []

    def configure(self, toml):
        self.home.config.write_text(toml)

    def start(self, *arguments, env=None, cwd=None, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "wakeon.cli", *map(str, arguments)],
            env=self.env | (env or {}),
            cwd=cwd or self.cwd,
            text=True,
            # A shell starts background jobs with SIGINT ignored, and children inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **pipes | options,
        )
        self._started.append(process)
        return process

    def run(self, *arguments, input=None, **options):
        process = self.start(*arguments, **options)
        stdout, stderr = process.communicate(input, timeout=90)
        assert "Traceback" not in stderr, stderr
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def json(self, command, *arguments, **options):
        done = self.run(command, "--json", *arguments, **options)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def detach(self, command, *arguments, **options):
        return self.json(command, "--detach", *arguments, **options)["subscriptionId"]

    def client(self):
        """A client of the daemon, which is started with this terminal's environment."""
        self.json("status")
        return Client(self.home, start=False)

    def kill_daemon(self):
        with Client(self.home, start=False) as client:
            daemon = psutil.Process(client.call("hello")["pid"])
        daemon.kill()
        wait_for_exit(daemon)

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()
            for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
                with suppress(OSError):
                    pipe.close()
        with suppress(NotRunning), Client(self.home, start=False) as client:
            client.call("stop")


def wait_for_exit(process, seconds=30):
    """An orphan may stay a zombie for good where the first process reaps no one."""
    for _ in range(seconds * 100):
        with suppress(psutil.TimeoutExpired):
            process.wait(0.01)
        try:
            if process.status() == psutil.STATUS_ZOMBIE:
                return
        except psutil.NoSuchProcess:
            return
    raise AssertionError(f"{process} is still running")
