"""Against the real Temporal server, on loopback."""

import asyncio
import gc
import os
import shutil
import socket
import subprocess
import sys
import uuid
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta

import pytest
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowFailureError
from temporalio.worker import Replayer

from tests.frameworks.temporal_process import observer, worker
from tests.frameworks.temporal_workflow import Waiter
from wakeon import Caller, Deny, Policy
from wakeon.hosts.temporal.protocol import Order
from wakeon.testing import HostRig, KilledHostContract

EAGER = {"check_every": 0.5}


@pytest.fixture(scope="module")
def address(pytestconfig, tmp_path_factory):
    program = pytestconfig.rootpath / ".tools/temporal/bin/temporal"
    assert program.exists(), "Run `make test-frameworks`, which installs the Temporal server."
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [program, "server", "start-dev", "--headless", "--log-level", "never"]
    command += ["--ip", "127.0.0.1", "--port", str(port)]
    command += ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
    home = tmp_path_factory.mktemp("temporal")
    environment = {"HOME": str(home), "TEMPORAL_VERSION_CHECK_DISABLED": "1"}

    async def is_up():
        with suppress(RuntimeError):
            return await Client.connect(f"127.0.0.1:{port}")

    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as server:
        try:
            asyncio.run(until(is_up))
            yield f"127.0.0.1:{port}"
        finally:
            server.kill()


async def until(look):
    async with asyncio.timeout(60):
        while not (found := await look()):
            await asyncio.sleep(0.02)
    return found


def on_signal(name, **fields):
    request = {"source": "signal", "resource": {"name": name}, "condition": {"type": "received"}}
    return request | fields


def on_job(path, connection="east", **fields):
    request = {"source": "job", "resource": {"path": str(path)}, "condition": {"type": "done"}}
    return request | {"connection": connection} | fields


class Cluster:
    """Task queues of its own on the shared server."""

    def __init__(self, address):
        self.address, self.prefix = address, uuid.uuid4().hex
        self.processes = []

    async def connect(self):
        self.client = await Client.connect(self.address)

    async def start(self, *requests, **options):
        return await self.client.start_workflow(
            Waiter.run,
            args=[list(requests), options | {"queue_prefix": self.prefix}],
            id=uuid.uuid4().hex,
            task_queue=self.prefix,
        )

    def worker(self, **options):
        return worker(self.client, self.prefix, **options)

    def observer(self, connection, store, **options):
        return observer(self.client, self.prefix, connection, store, **options)

    async def spawn(self, *observing):
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "tests.frameworks.temporal_process"),
            *(self.address, self.prefix, *observing),
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        self.processes.append(process)
        assert await process.stdout.readline() == b"ready\n"
        return process


async def kill(process):
    with suppress(ProcessLookupError):
        process.kill()
    await process.wait()


async def events(run, kind):
    return [each for each in (await run.fetch_history()).events if each.HasField(kind)]


async def is_waiting(run):
    """Its registration was answered, and it has set the timer for its first check."""
    return await events(run, "timer_started_event_attributes")


async def failure_of(run):
    with pytest.raises(WorkflowFailureError) as failure:
        await run.result()
    return failure.value.cause


@pytest.fixture
async def bare_cluster(address):
    cluster = Cluster(address)
    await cluster.connect()
    yield cluster
    await asyncio.gather(*map(kill, cluster.processes))


@pytest.fixture
async def cluster(bare_cluster):
    async with bare_cluster.worker():
        yield bare_cluster


@pytest.fixture
def store(tmp_path):
    return tmp_path / "disk" / "waits.db"


@pytest.fixture
def job(tmp_path):
    (path := tmp_path / "job").write_text("abc123")
    return path


@pytest.mark.parametrize("loses_disk", [False, True])
async def test_two_workers_and_two_observers_lose_one_of_each(bare_cluster, tmp_path, loses_disk):
    cluster, options = bare_cluster, {"check_every": 2} if loses_disk else {}
    stores = {name: tmp_path / name / "waits.db" for name in ("east", "west")}
    # The first worker alone takes every workflow, so that killing it is sure to matter.
    doomed_worker, doomed_observer, _ = await asyncio.gather(
        cluster.spawn(), *(cluster.spawn(*each) for each in stores.items())
    )
    runs = {}
    for number in range(12):
        (path := tmp_path / f"job{number}").write_text("abc123")
        connection = list(stores)[number % 2]
        runs[await cluster.start(on_job(path, connection, timeoutSeconds=300), **options)] = (
            path,
            connection,
        )
    for run in runs:
        await until(lambda run=run: is_waiting(run))
    await cluster.spawn()

    await asyncio.gather(kill(doomed_worker), kill(doomed_observer))
    for path, _ in runs.values():
        path.write_text("abc123 done")
    east, west = ([run for run in runs if runs[run][1] == name] for name in stores)
    await asyncio.gather(*(run.result() for run in west))
    assert {(await run.describe()).status for run in east} == {WorkflowExecutionStatus.RUNNING}

    if loses_disk:
        shutil.rmtree(stores["east"].parent)
    await cluster.spawn("east", stores["east"])
    for run, (_, connection) in runs.items():
        (wake,) = await run.result()
        assert (wake["sessionId"], wake["verdict"]) == (run.id, "success")
        assert wake["stale"] == bool(wake["notes"]) == (loses_disk and connection == "east")
        assert wake["evidence"] == {"readThrough": connection}
    await Replayer(workflows=[Waiter]).replay_workflow(await east[0].fetch_history())


async def test_a_worker_that_forgets_the_workflow_does_not_cancel_its_wait(bare_cluster, store):
    cluster = bare_cluster
    async with cluster.worker(max_cached_workflows=0), cluster.observer("signal", store) as host:
        run = await cluster.start(on_signal("a"))
        await until(lambda: is_waiting(run))
        await host.waits.signal("a")
        assert [wake["outcome"] for wake in await run.result()] == ["satisfied"]


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
async def test_a_stopped_workers_copy_is_collected_without_effect(bare_cluster, store):
    async with bare_cluster.worker(), bare_cluster.observer("signal", store):
        run = await bare_cluster.start(on_signal("a"))
        await until(lambda: is_waiting(run))
    await run.terminate()
    gc.collect()


async def test_a_workflow_that_is_reset_gets_the_same_wake(cluster, store):
    async with cluster.observer("signal", store) as host:
        run = await cluster.start(on_signal("a", timeoutSeconds=100), **EAGER)
        await until(lambda: is_waiting(run))
        point = (await events(run, "workflow_task_completed_event_attributes"))[1]
        reset = ResetWorkflowExecutionRequest(
            namespace=cluster.client.namespace,
            workflow_execution={"workflow_id": run.id},
            workflow_task_finish_event_id=point.event_id,
            request_id=str(uuid.uuid4()),
        )
        await cluster.client.workflow_service.reset_workflow_execution(reset)
        await host.waits.signal("a")
        (wake,) = await cluster.client.get_workflow_handle(run.id).result()
        (view,) = await host.waits.list_waits(run.id, finished=True)
    assert (wake["id"], wake["outcome"]) == (view.wake.id, "satisfied")


async def test_overlapping_renewals_register_once(cluster, store):
    deadline = datetime.now(UTC) + timedelta(hours=1)
    order = Order(request=on_signal("a"), caller=Caller(session_id="s"), key="k", deadline=deadline)
    async with cluster.observer("signal", store) as host:
        sent = order.model_dump(mode="json")
        first, second = await asyncio.gather(host._keep_wait(sent), host._keep_wait(sent))
    assert first == second


async def test_a_duplicate_does_not_answer_a_later_wait(cluster, store):
    async with cluster.observer("signal", store) as host:
        run = await cluster.start(on_signal("a"), on_signal("b"))
        (view,) = await until(lambda: host.waits.waiting(run.id))
        await host.waits.signal("a")
        wake = (await host.waits.result(view.subscription_id)).wake

        async def waits_again():
            return [each for each in await host.waits.waiting(run.id) if each.is_open]

        await until(waits_again)
        await host.admit(wake)
        await host.waits.signal("b")
        titles = [each["provenance"]["title"] for each in await run.result()]
    assert titles == ["signal a", "signal b"]


@pytest.mark.parametrize("has_begun", [True, False])
async def test_cancelling_the_workflow_cancels_the_wait(cluster, store, has_begun):
    run = await cluster.start(on_signal("a"))
    if not has_begun:
        await until(lambda: events(run, "activity_task_scheduled_event_attributes"))
        await run.cancel()
    async with cluster.observer("signal", store) as host:
        if has_begun:
            await until(lambda: is_waiting(run))
            await run.cancel()
        await failure_of(run)
        assert (await run.describe()).status == WorkflowExecutionStatus.CANCELED
        views = await host.waits.list_waits(run.id, finished=True)
    assert [view.status for view in views] == ["cancelled"]


async def test_the_wake_of_a_terminated_workflow_is_refused(cluster, store):
    async with cluster.observer("signal", store) as host:
        run = await cluster.start(on_signal("a"))
        (view,) = await until(lambda: host.waits.waiting(run.id))
        await run.terminate()
        await host.waits.signal("a")

        async def is_refused():
            return (await host.waits.show(view.subscription_id)).delivery == "refused"

        assert await until(is_refused)


async def begin_and_lose_the_disk(cluster, store, request, **options):
    async with cluster.observer("east", store) as host:
        run = await cluster.start(request, **EAGER | options)
        await until(lambda: is_waiting(run))
        (view,) = await host.waits.waiting(run.id)
    shutil.rmtree(store.parent)
    return run, view


async def test_a_lost_disk_is_noticed_and_the_wait_keeps_its_deadline(cluster, store, job):
    run, lost = await begin_and_lose_the_disk(cluster, store, on_job(job, timeoutSeconds=100))
    async with cluster.observer("east", store) as host:
        (renewed,) = await until(lambda: host.waits.waiting(run.id))
        assert renewed.subscription_id != lost.subscription_id
        later = (renewed.registered_at - lost.registered_at).total_seconds()
        assert -0.01 < (renewed.deadline - lost.deadline).total_seconds() < later - 0.25
        job.write_text("abc123 done")
        (wake,) = await run.result()
    assert (wake["outcome"], wake["verdict"]) == ("satisfied", "success")
    assert "lost its store" in wake["notes"][0]
    await Replayer(workflows=[Waiter]).replay_workflow(await run.fetch_history())


async def test_a_renewed_wait_gives_no_verdict_on_another_commit(cluster, store, job):
    run, _ = await begin_and_lose_the_disk(cluster, store, on_job(job, timeoutSeconds=100))
    job.write_text("def456 done")
    async with cluster.observer("east", store):
        (wake,) = await run.result()
    assert (wake["outcome"], wake["verdict"]) == ("invalidated", "neutral")


async def test_an_observer_that_never_returns_ends_the_wait_as_failed(cluster, store, job):
    request = on_job(job, timeoutSeconds=5)
    run, _ = await begin_and_lose_the_disk(cluster, store, request, patience=4)
    (wake,) = await run.result()
    assert wake["outcome"] == "failed"
    assert wake["summary"] == f"No observer answered. Its task queue is `{cluster.prefix}.east`."


async def test_a_deadline_wakes_the_workflow(cluster, store):
    async with cluster.observer("signal", store):
        (wake,) = await (await cluster.start(on_signal("a", timeoutSeconds=0.2))).result()
    assert wake["outcome"] == "expired"


async def test_a_wait_cancelled_on_its_observer_does_not_hang(cluster, store):
    async with cluster.observer("signal", store) as host:
        run = await cluster.start(on_signal("a", timeoutSeconds=100), **EAGER)
        (view,) = await until(lambda: host.waits.waiting(run.id))
        await host.waits.cancel(view.subscription_id)
        (wake,) = await run.result()
    assert (wake["outcome"], "cancelled" in wake["summary"]) == ("invalidated", True)


async def test_a_check_does_not_get_round_the_policy(cluster, store, job):
    class Withhold(Policy):
        def may_follow_up(self, wake):
            return Deny("not today")

    job.write_text("abc123 done")
    async with cluster.observer("east", store, policy=Withhold()):
        (wake,) = await (await cluster.start(on_job(job, timeoutSeconds=100), **EAGER)).result()
    assert (wake["outcome"], wake["evidence"]) == ("invalidated", {})


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        (on_signal("a", condition={"type": "recieved"}), "received"),
        (on_signal("a", mode="continue"), "comes from the Host"),
        (
            {
                "source": "group",
                "resource": {"of": [on_signal("a"), on_job("job")]},
                "condition": {"type": "first"},
            },
            "does not own `east`",
        ),
        ({"resource": {"name": "a"}}, "`source`"),
        (
            {"source": "group", "resource": {"of": []}, "condition": {"type": "first"}},
            "resource.of",
        ),
    ],
)
async def test_a_bad_request_fails_at_once_with_the_cause(cluster, store, asked, said):
    async with cluster.observer("signal", store):
        failure = await failure_of(await cluster.start(asked))
    assert failure.type == "RequestRefused" and said in failure.message


async def test_a_connection_with_no_observer_is_named(cluster):
    failure = await failure_of(await cluster.start(on_signal("a"), patience=1))
    assert failure.type == "Unavailable" and f"{cluster.prefix}.signal" in failure.message


def test_the_example_is_woken(address, pytestconfig):
    script = pytestconfig.rootpath / "examples" / "temporal_agent.py"
    done = subprocess.run([sys.executable, script, address], capture_output=True, text=True)
    assert done.stdout == "The release was approved.\n", done.stderr


class TemporalRig(HostRig):
    def __init__(self, address):
        self.cluster = Cluster(address)

    @asynccontextmanager
    async def open(self, store):
        await self.cluster.connect()
        async with self.cluster.worker(), self.cluster.observer("signal", store) as host:
            yield host, host.waits

    async def begin_waiting(self, request):
        run = await self.cluster.start(request)
        await until(lambda: is_waiting(run))
        return run.id

    async def follow_ups(self, session_id):
        return len(await self.cluster.client.get_workflow_handle(session_id).query(Waiter.wakes))


class TestTemporal(KilledHostContract):
    @pytest.fixture
    def rig(self, address):
        return TemporalRig(address)
