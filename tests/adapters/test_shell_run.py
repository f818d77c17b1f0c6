import asyncio
import os
import signal
from pathlib import Path

import psutil
import pytest

from tests.cli.harness import wait_for_exit
from tests.core.common import S1, S2
from wakeon import RequestRefused, TaskRecord
from wakeon.adapters.shell_run.runner import Runner
from wakeon.testing import AdapterContract, Scenario, advance


def until_end_of(task_ref):
    resource = {"taskRef": task_ref}
    return {"source": "shell_run", "resource": resource, "condition": {"type": "terminal"}}


class Gate:
    """A command that says when it has started, and ends when the test lets it."""

    def __init__(self, folder):
        self._started, self._go = folder / "started", folder / "go"
        os.mkfifo(self._started)
        os.mkfifo(self._go)

    def command(self, then="exit 0"):
        return ["sh", "-c", f"echo $PPID $$ > {self._started}; cat {self._go}; {then}"]

    def processes(self):
        """The keeper and the command."""
        return [psutil.Process(int(pid)) for pid in self._started.read_text().split()]

    def open(self):
        self._go.write_text("")


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path)


async def task_of(waits, registered):
    view = await waits.show(registered.subscription_id)
    return Runner(waits.path).find(view.members[0].resource)


class TestBuiltInRunner(AdapterContract):
    @pytest.fixture
    def scenario(self, tmp_path, gate):
        runner = Runner(tmp_path / "contract-store" / "waits.db")
        with runner.launch(gate.command(), "s1") as task:
            pass
        gate.processes()
        yield Scenario(until_end_of(task.ref), gate.open)
        task.stop()


class TestHostRecords(AdapterContract):
    @pytest.fixture
    def scenario(self):
        class Tasks:
            status, is_down = "running", False

            async def get(self, task_ref):
                if self.is_down:
                    raise RuntimeError("password=hunter2")
                return TaskRecord(session_id="s1", status=self.status)

        tasks = Tasks()
        return Scenario(
            until_end_of("task-1"),
            lambda: setattr(tasks, "status", "completed"),
            break_reads=lambda: setattr(tasks, "is_down", True),
            repair_reads=lambda: setattr(tasks, "is_down", False),
            secrets=["hunter2"],
            options={"tasks": tasks},
        )


@pytest.mark.parametrize(
    ("command", "status", "code"),
    [
        (["true"], "completed", 0),
        (["sh", "-c", "exit 7"], "failed", 7),
        (["sh", "-c", "kill -SEGV $$"], "failed", 139),
        (["no-such-command"], "failed", 127),
    ],
)
async def test_how_a_command_ends(waits, host, command, status, code):
    await waits.run(command, S1)
    (wake,) = await host.wait_for_turns()
    assert (wake.evidence["status"], wake.evidence["exitCode"]) == (status, code)
    assert wake.verdict == ("success" if code == 0 else "failure")


async def test_it_runs_in_the_given_folder_and_environment_and_nothing_else(waits, host, tmp_path):
    await waits.run(["/bin/sh", "-c", "pwd; /usr/bin/env"], S1, cwd=tmp_path, env={"ONLY": "this"})
    (wake,) = await host.wait_for_turns()
    folder, *variables = wake.evidence["outputTail"].splitlines()
    assert folder == str(tmp_path)
    assert [each for each in variables if not each.startswith(("PWD", "SHLVL", "_="))] == [
        "ONLY=this"
    ]


async def test_the_tail_is_bounded_and_the_log_is_whole(waits, host):
    await waits.run(["sh", "-c", r"seq 100000; printf '\033[31m\377end' >&2"], S1)
    (wake,) = await host.wait_for_turns()
    assert wake.evidence["outputTail"].endswith("100000\n\ufffdend")
    assert len(wake.evidence["outputTail"]) <= 4_000
    assert Path(wake.evidence["logPath"]).stat().st_size > 500_000


async def test_an_exit_while_the_host_is_down_is_recorded_and_nothing_reruns(system, host, gate):
    async with system() as waits:
        first = await waits.run(gate.command("exit 5"), S1, key="call-1")
        task = await task_of(waits, first)
    gate.processes()
    gate.open()
    task.join()
    async with system() as waits:
        again = await waits.run(gate.command("exit 5"), S1, key="call-1")
        (wake,) = await host.wait_for_turns()
    assert (again.subscription_id, wake.evidence["exitCode"]) == (first.subscription_id, 5)
    assert len(list(task.folder.parent.iterdir())) == 1


async def test_a_lost_keeper_is_orphaned_and_never_green(waits, host, gate):
    await waits.run(gate.command(), S1)
    keeper_process, command = gate.processes()
    assert keeper_process not in psutil.Process().children()
    keeper_process.kill()
    (wake,) = await host.wait_for_turns()
    # A process of that id is alive, and is not mistaken for news of the task.
    assert command.is_running()
    assert (wake.evidence["status"], wake.evidence["exitCode"]) == ("orphaned", None)
    assert wake.verdict == "failure"
    gate.open()


async def test_stopping_a_command_ends_its_whole_group(waits, host, gate):
    task = await task_of(waits, await waits.run(gate.command(), S1))
    _, command = gate.processes()
    task.stop()
    (wake,) = await host.wait_for_turns()
    assert (wake.evidence["status"], wake.verdict) == ("cancelled", "failure")
    wait_for_exit(command)


async def test_a_command_is_stopped_at_its_own_limit(waits, host):
    await waits.run(["sleep", "60"], S1, kill_after=0.05)
    assert (await host.wait_for_turns())[0].evidence["status"] == "timed_out"


async def test_it_says_when_children_outlive_the_command(waits, host):
    await waits.run(["sh", "-c", "sleep 60 & echo $!"], S1)
    (wake,) = await host.wait_for_turns()
    os.kill(int(wake.evidence["outputTail"]), signal.SIGKILL)
    assert wake.evidence["childrenRunning"] is True
    assert "still run" in wake.summary


async def test_a_refused_wait_starts_no_command(waits, tmp_path):
    with pytest.raises(RequestRefused):
        await waits.run(["touch", str(tmp_path / "ran")], S1, timeout_seconds=1e12)
    with pytest.raises(RequestRefused, match="list of arguments"):
        await waits.run("make test", S1)
    assert list(Runner(waits.path).folder.iterdir()) == []


async def test_an_agent_waits_only_on_its_own_session_s_commands(waits):
    task = await task_of(waits, await waits.run(["true"], S1))
    for ref in (task.ref, f"../{task.ref}", "run-0000000000000000"):
        with pytest.raises(RequestRefused, match="has no task"):
            await waits.register(until_end_of(ref), S2)


async def test_logs_go_with_their_session_or_with_age(waits, host, clock):
    mine, theirs = [await task_of(waits, await waits.run(["true"], each)) for each in (S1, S2)]
    await host.wait_for_turns(2)
    await asyncio.to_thread(theirs.join)
    await waits.delete_session("s1")
    assert (mine.folder.exists(), theirs.folder.exists()) == (False, True)
    os.utime(theirs.folder, (0, clock.now() - 8 * 86_400))
    await advance(waits, 30)
    assert not theirs.folder.exists()
