"""Rollouts on a real control plane, with `kubectl rollout status` as the oracle."""

import itertools
import json
import os
import sys

import pytest

from tests.adapters.scripted_server import AGENT, PERSON, first_look, look, request
from tests.services.cluster import deployment, kubernetes
from tests.services.process import LOOPBACK, until
from tests.services.tool import expect_a_wake_from_the_tool
from wakeon import RequestRefused, WakeonError
from wakeon.testing import AdapterContract, Scenario, advance

_NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with kubernetes(tmp_path_factory.mktemp("kubernetes")) as started:
        # The least permissions that the docs promise to be enough.
        role = "create clusterrole watch --verb=list --resource=deployments.apps,replicasets.apps"
        started.kubectl(*role.split())
        yield started


class App:
    """The Deployment `web`, in a namespace of its own that the user `watcher` may read."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.namespace = f"test-{next(_NUMBERS)}"
        cluster.kubectl("create", "namespace", self.namespace)
        self.grant()

    def kubectl(self, command):
        return self.cluster.kubectl(*command.split(), "-n", self.namespace)

    def grant(self):
        self.kubectl("create rolebinding watch --clusterrole=watch --group=watchers")

    def apply(self, image, **spec):
        self.cluster.apply(deployment(self.namespace, "web", image, **spec))
        self.observed()

    def observed(self):
        def caught_up():
            found = self.cluster.get("deployment/web", "-n", self.namespace)
            return found["status"].get("observedGeneration") == found["metadata"]["generation"]

        until(caught_up)

    def start(self, image, count=1):
        self.cluster.start_pods(self.namespace, "web", image, count)

    def release(self, image, **spec):
        self.apply(image, **spec)
        self.finish(image)

    def finish(self, image):
        self.start(image)
        self.reaches("succeeded")

    def undo(self):
        self.kubectl("rollout undo deployment/web")
        self.observed()

    def oracle(self, *options):
        return self.cluster.rollout_status(self.namespace, "web", *options)

    def reaches(self, status):
        until(lambda: self.oracle() == status)

    def wait(self, **parameters):
        resource = {"namespace": self.namespace, "deployment": "web"}
        return request("kubernetes", resource, "rollout", **parameters)


@pytest.fixture
def app(cluster):
    return App(cluster)


def settings(path):
    return {"connections": {"kubernetes": {"kubeconfig": str(path)}}}


@pytest.fixture
async def waits(system, cluster):
    async with system(settings=settings(cluster.kubeconfig("watcher"))) as opened:
        yield opened


def result(view):
    assert view.wake, view
    return view.wake.outcome, view.wake.verdict, view.wake.evidence["state"]


SUCCEEDED = ("satisfied", "success", "succeeded")
ROLLED_BACK = ("satisfied", "failure", "rolled_back")


class TestContract(AdapterContract):
    @pytest.fixture
    def scenario(self, app, cluster):
        app.apply("web:1")
        return Scenario(
            app.wait(),
            lambda: app.finish("web:1"),
            break_reads=lambda: app.kubectl("delete rolebinding watch"),
            repair_reads=app.grant,
            secrets=[cluster.tokens["watcher"]],
            settings=settings(cluster.kubeconfig("watcher")),
        )


@pytest.mark.parametrize("strategy", ["RollingUpdate", "Recreate"])
async def test_it_agrees_with_kubectl_at_each_step(app, waits, strategy):
    spec = {"replicas": 3, "strategy": {"type": strategy}}
    app.apply("web:1", **spec)
    app.start("web:1", 3)
    app.reaches("succeeded")
    app.apply("web:2", **spec)
    registered = await waits.register(app.wait(revision=2), AGENT)
    for _ in range(3):
        view = await look(waits, registered, 30)
        assert (view.status, view.error, app.oracle()) == ("active", None, "pending")
        app.start("web:2")
    app.reaches("succeeded")
    view = await look(waits, registered, 30)
    assert result(view) == SUCCEEDED
    assert view.wake.summary == f"{app.namespace}/web rolled out revision 2 (web:2)"


async def test_the_previous_success_does_not_satisfy_a_wait_for_the_next_image(app, waits):
    app.release("web:1")
    registered = await waits.register(app.wait(image="web:2"), AGENT)
    assert "web:2 is not applied yet" in (await look(waits, registered, 30)).last_seen
    app.release("web:2")
    assert result(await look(waits, registered, 60)) == SUCCEEDED


async def test_a_missed_deadline_is_a_failure(app, waits):
    app.release("web:1")
    app.apply("web:2", progressDeadlineSeconds=1)
    app.reaches("failed")
    view = await first_look(waits, app.wait(image="web:2"))
    assert result(view) == ("satisfied", "failure", "failed")
    assert "timed out progressing" in view.wake.evidence["conditions"]["Progressing"]


@pytest.mark.parametrize("pin", [{}, {"image": "web:2"}, {"revision": 2}], ids=str)
async def test_an_undo_is_a_rollback_although_kubectl_then_reports_success(app, waits, pin):
    app.release("web:1")
    app.apply("web:2")
    registered = await waits.register(app.wait(**pin), AGENT)
    assert (await look(waits, registered)).status == "active"
    app.undo()
    app.reaches("succeeded")
    assert result(await look(waits, registered, 30)) == ROLLED_BACK


async def test_a_rollout_that_came_and_went_between_two_looks_is_a_rollback(app, waits):
    app.release("web:1")
    registered = await waits.register(app.wait(image="web:2"), AGENT)
    await look(waits, registered)
    app.apply("web:2")
    app.undo()
    assert result(await look(waits, registered, 30)) == ROLLED_BACK


async def test_a_wait_that_begins_after_an_undo_is_for_the_undo(app, waits):
    app.release("web:1")
    app.apply("web:2", progressDeadlineSeconds=1)
    app.reaches("failed")
    app.undo()
    registered = await waits.register(app.wait(), AGENT)
    await look(waits, registered)
    app.reaches("succeeded")
    view = await look(waits, registered, 30)
    assert (result(view), view.wake.evidence["revision"]) == (SUCCEEDED, 3)


async def test_a_newer_rollout_supersedes(app, waits):
    app.apply("web:1")
    registered = await waits.register(app.wait(), AGENT)
    app.release("web:2")
    assert app.oracle("--revision=1") == "superseded"
    assert result(await look(waits, registered, 30)) == ("invalidated", "neutral", "superseded")


async def test_scaling_and_pausing_do_not_supersede(app, waits):
    app.release("web:1")
    app.kubectl("rollout pause deployment/web")
    app.kubectl("set image deployment/web app=web:2")
    app.observed()
    registered = [await waits.register(app.wait(**pin), AGENT) for pin in ({}, {"revision": 2})]
    assert (await look(waits, registered[1], 30)).last_seen.startswith("paused")
    app.kubectl("rollout resume deployment/web")
    app.kubectl("scale deployment/web --replicas=2")
    app.start("web:2", 2)
    app.reaches("succeeded")
    assert [result(await look(waits, each, 60)) for each in registered] == [SUCCEEDED] * 2


@pytest.mark.parametrize("again", [False, True])
async def test_deletion_invalidates_even_if_the_name_comes_back(app, waits, again):
    app.apply("web:1")
    registered = await waits.register(app.wait(image="web:1"), AGENT)
    app.kubectl("delete deployment/web")
    if again:
        app.apply("web:1", replicas=0)
    assert result(await look(waits, registered, 30)) == ("invalidated", "neutral", "deleted")


async def test_a_deployment_that_is_yet_to_be_created_needs_an_image(app, waits):
    with pytest.raises(RequestRefused, match=r"has no Deployment `web`.*`image`"):
        await waits.register(app.wait(), AGENT)
    registered = await waits.register(app.wait(image="web:1"), AGENT)
    assert "does not exist yet" in (await look(waits, registered)).last_seen
    app.release("web:1")
    assert result(await look(waits, registered, 30)) == SUCCEEDED


async def test_a_namespace_of_several_pages_is_read_whole(app, waits, host, monkeypatch):
    monkeypatch.setattr("wakeon.adapters.kubernetes.cluster._PAGE_SIZE", 2)
    names = [f"web-{number}" for number in range(7)]
    for name in names:
        resource = {"namespace": app.namespace, "deployment": name}
        await waits.register(request("kubernetes", resource, "rollout", image="web:1"), AGENT)
    await advance(waits, 0)
    app.cluster.apply(*(deployment(app.namespace, name, "web:1", replicas=0) for name in names))
    until(lambda: app.cluster.rollout_status(app.namespace, names[-1]) == "succeeded")
    await advance(waits, 60)
    assert [wake.verdict for wake in host.turns] == ["success"] * 7


async def test_missing_permission_is_refused_at_once(app, system, cluster):
    async with system(settings=settings(cluster.kubeconfig("stranger"))) as waits:
        with pytest.raises(RequestRefused, match=f"may not list deployments in `{app.namespace}`"):
            await waits.register(app.wait(image="web:1"), AGENT)


def plugin(status):
    credential = {"apiVersion": "client.authentication.k8s.io/v1", "status": status}
    script = "import os; assert 'ExecCredential' in os.environ['KUBERNETES_EXEC_INFO']; "
    return {
        "exec": {
            "apiVersion": credential["apiVersion"],
            "command": sys.executable,
            "args": ["-c", script + "print(os.environ['ANSWER'])"],
            "env": [{"name": "ANSWER", "value": json.dumps(credential)}],
        }
    }


@pytest.mark.parametrize("kind", ["certificate", "plug-in token", "plug-in certificate"])
async def test_each_kind_of_login(app, system, cluster, kind):
    certificate, key = ((cluster.folder / f"client.{end}").read_text() for end in ("crt", "key"))
    user = {
        "certificate": {"client-certificate": "client.crt", "client-key": "client.key"},
        "plug-in token": plugin({"token": cluster.tokens["watcher"]}),
        "plug-in certificate": plugin({"clientCertificateData": certificate, "clientKeyData": key}),
    }[kind]
    app.apply("web:1", replicas=0)
    async with system(settings=settings(cluster.kubeconfig("other", user))) as waits:
        assert result(await first_look(waits, app.wait())) == SUCCEEDED


async def test_a_token_file_is_read_again_once_its_token_is_rejected(app, system, cluster):
    token = cluster.folder / "token"
    token.write_text("expired\n")
    path = cluster.kubeconfig("other", {"tokenFile": "token"})
    app.apply("web:1", replicas=0)
    async with system(settings=settings(path)) as waits:
        with pytest.raises(RequestRefused, match="rejected the kubeconfig's credential"):
            await waits.register(app.wait(), AGENT)
        token.write_text(f"{cluster.tokens['watcher']}\n")
        assert result(await first_look(waits, app.wait())) == SUCCEEDED


async def test_inside_a_pod_it_uses_the_service_account(
    app, system, cluster, tmp_path, monkeypatch
):
    (tmp_path / "token").write_text(cluster.tokens["watcher"])
    (tmp_path / "namespace").write_text(app.namespace)
    (tmp_path / "ca.crt").symlink_to(cluster.folder / "server.crt")
    monkeypatch.setattr("wakeon.adapters.kubernetes.kubeconfig.SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", LOOPBACK)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", cluster.url.rpartition(":")[2])
    app.apply("web:1", replicas=0)
    async with system(settings=settings(tmp_path / "absent")) as waits:
        wait = request("kubernetes", {"deployment": "web"}, "rollout")
        assert result(await first_look(waits, wait)) == SUCCEEDED


async def test_files_merge_as_in_kubectl_and_the_context_is_pinned(app, system, cluster, tmp_path):
    def use(context):
        entry = {"cluster": "test", "user": "watcher", "namespace": app.namespace}
        contexts = [{"name": "mine", "context": entry}]
        first.write_text(json.dumps({"current-context": context, "contexts": contexts}))

    first = tmp_path / "first"
    use("mine")
    paths = os.pathsep.join(map(str, [first, tmp_path / "absent", cluster.kubeconfig("watcher")]))
    app.apply("web:1")
    wait = request("kubernetes", {"deployment": "deployment.apps/web"}, "rollout")
    async with system(environ={"KUBECONFIG": paths}) as waits:
        registered = await waits.register(wait, PERSON)
    use("elsewhere")
    app.finish("web:1")
    async with system(environ={}) as waits:
        assert result(await look(waits, registered, 30)) == SUCCEEDED


async def test_the_certificate_is_checked_against_tls_server_name(app, system, cluster):
    path = cluster.kubeconfig("other", {"token": cluster.tokens["watcher"]})
    config = json.loads(path.read_text())
    app.apply("web:1", replicas=0)
    async with system(settings=settings(path)) as waits:
        config["clusters"][0]["cluster"]["tls-server-name"] = "wrong.test"
        path.write_text(json.dumps(config))
        with pytest.raises(WakeonError, match="certificate is not valid"):
            await waits.register(app.wait(), AGENT)
        path.write_text(json.dumps(config).replace("wrong.test", "server.test"))
        assert result(await first_look(waits, app.wait())) == SUCCEEDED


def test_the_command(app, cluster, terminal):
    app.release("web:1")
    shell = {"env": {"KUBECONFIG": cluster.kubeconfig("watcher").name}, "cwd": cluster.folder}
    done = terminal.run("rollout", "deploy/web", "-n", app.namespace, **shell)
    assert (done.returncode, "rolled out revision 1 (web:1)" in done.stdout) == (0, True)
    app.apply("web:2", progressDeadlineSeconds=1)
    app.reaches("failed")
    failed = terminal.run("rollout", "web", "-n", app.namespace, "--image", "web:2", **shell)
    assert failed.returncode == 1


async def test_the_tool(app, waits, host):
    app.apply("web:1", replicas=0)
    await expect_a_wake_from_the_tool(waits, host, app.wait(image="web:1"))
