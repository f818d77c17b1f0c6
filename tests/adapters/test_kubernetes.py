"""What a real control plane cannot be made to show on demand. The rest is in tests/services."""

import json

import pytest

from tests.adapters.loopback import Answer
from tests.adapters.scripted_server import (
    AGENT,
    USELESS,
    ScriptedServer,
    expect_lost_access,
    expect_only_errors,
    first_look,
    look,
    request,
)
from wakeon import RequestRefused
from wakeon.adapters.contract import AccessDenied, Pending
from wakeon.adapters.kubernetes import kubeconfig
from wakeon.adapters.kubernetes.objects import Workload
from wakeon.adapters.kubernetes.rollout import Snapshot, Target, evaluate
from wakeon.testing import AdapterContract, Scenario, advance

APPS = "/apis/apps/v1/namespaces/shop"
DONE = {"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1}
WAIT = request("kubernetes", {"namespace": "shop", "deployment": "web"}, "rollout")


def workload(name="web", image="web:1", revision=1, history=None, **status):
    annotations = {"deployment.kubernetes.io/revision": str(revision)}
    if history:
        annotations["deployment.kubernetes.io/revision-history"] = history
    owners = [{"uid": name.partition("-")[0]}]
    return {
        "metadata": {
            "name": name,
            "uid": name,
            "generation": 2,
            "annotations": annotations,
            "ownerReferences": owners,
        },
        "spec": {
            "replicas": 1,
            "selector": {"matchLabels": {"app": "web"}},
            "template": {"spec": {"containers": [{"image": image}]}},
        },
        "status": {"observedGeneration": 2, **status},
    }


def judge(target, deployment, *replica_sets):
    parsed = [Workload.model_validate(each) for each in (deployment, *replica_sets)]
    found = evaluate("web", target, Snapshot(parsed[0], tuple(parsed[1:])), 10)
    return "pending" if isinstance(found, Pending) else found.evidence["state"]


def timed_out(name):
    message = f'ReplicaSet "{name}" has timed out progressing.'
    return [{"type": "Progressing", "reason": "ProgressDeadlineExceeded", "message": message}]


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        (DONE, "succeeded"),
        (DONE | {"observedGeneration": 1}, "pending"),
        (DONE | {"updatedReplicas": 0}, "pending"),
        (DONE | {"replicas": 2}, "pending"),
        (DONE | {"availableReplicas": 0, "readyReplicas": 1}, "pending"),
        ({"conditions": timed_out("web-a")}, "failed"),
        ({"conditions": timed_out("web-a"), "observedGeneration": 1}, "pending"),
        ({"conditions": timed_out("web-abandoned")}, "pending"),
    ],
)
def test_a_status_means(status, expected):
    assert judge(Target(image="web:1"), workload(**status), workload("web-a")) == expected


def test_an_undo_is_not_credited_to_the_revision_that_the_deployment_still_names():
    stale = workload(image="web:1", revision=2, **DONE)
    sets = workload("web-a", "web:1", 3, history="1"), workload("web-b", "web:2", 2)
    assert judge(Target(revision=2), stale, *sets) == "rolled_back"
    assert judge(Target(revision=3), stale, *sets) == "succeeded"
    assert judge(Target(revision=4), stale, *sets) == "pending"


def test_a_replica_set_that_went_between_two_reads_moves_no_revision():
    assert judge(Target(revision=1), workload(**DONE)) == "succeeded"
    assert judge(Target(revision=2), workload(**DONE)) == "pending"


@pytest.mark.parametrize(
    ("running", "expected"), [("web:1@sha256:abc", "succeeded"), ("web:10", "pending")]
)
def test_an_image_is_compared_whole(running, expected):
    deployment = workload(image=running, **DONE)
    assert judge(Target(image="web:1"), deployment, workload("web-a", running)) == expected


def listing(kind, *items, more=""):
    return Answer({"kind": f"{kind}List", "metadata": {"continue": more}, "items": items})


def config(server, user="{token: hush-hush}"):
    return (
        f"current-context: dev\nclusters:\n- name: c\n  cluster: {{server: '{server}'}}\n"
        f"contexts:\n- name: dev\n  context: {{cluster: c, user: u}}\n"
        f"users:\n- name: u\n  user: {user}\n"
    )


@pytest.fixture
async def server():
    async with ScriptedServer() as api:
        api.script(f"{APPS}/deployments", listing("Deployment", workload()))
        api.script(f"{APPS}/replicasets", listing("ReplicaSet", workload("web-a")))
        yield api


@pytest.fixture
def settings(server, tmp_path):
    (tmp_path / "config").write_text(config(server.url))
    table = {"kubeconfig": str(tmp_path / "config"), "namespaces": ["shop"]}
    return {"connections": {"kubernetes": table}}


@pytest.fixture
async def waits(system, settings):
    async with system(settings=settings, environ={}) as opened:
        yield opened


class TestContract(AdapterContract):
    @pytest.fixture
    def scenario(self, server, settings):
        return Scenario(
            WAIT,
            lambda: server.script(f"{APPS}/deployments", listing("Deployment", workload(**DONE))),
            break_reads=server.fail,
            repair_reads=server.repair,
            secrets=["hush-hush"],
            settings=settings,
        )


def half_a_list(asked):
    return (
        Answer(status=410) if "continue" in asked.url.params else listing("Deployment", more="next")
    )


async def test_only_a_whole_list_proves_a_deletion(server, waits):
    registered = await waits.register(WAIT, AGENT)
    await expect_only_errors(
        waits,
        registered,
        server,
        [*USELESS.values(), Answer(status=404), Answer({"items": []}), half_a_list],
    )
    server.fail(listing("Deployment"))
    assert (await look(waits, registered, 300)).status == "invalidated"


async def test_one_request_polls_a_whole_namespace(server, waits):
    names = [f"web{number}" for number in range(8)]
    server.script(f"{APPS}/deployments", listing("Deployment", *map(workload, names)))
    sets = (workload(f"{name}-a") for name in names)
    server.script(f"{APPS}/replicasets", listing("ReplicaSet", *sets))
    for name in names:
        await waits.register(WAIT | {"resource": {"namespace": "shop", "deployment": name}}, AGENT)
    await advance(waits, 0)
    server.requests.clear()
    await advance(waits, 6)
    assert [each.url.path for each in server.requests] == [f"{APPS}/deployments"]


async def test_a_token_is_never_sent_without_tls(server, waits):
    await first_look(waits, WAIT)
    assert server.requests and not any("authorization" in each.headers for each in server.requests)


@pytest.mark.parametrize(
    ("resource", "cause"),
    [
        ({"namespace": "kube-system"}, "`namespaces`: shop"),
        ({"context": "prod"}, "agent cannot set `resource.context`"),
        ({"kubeconfig": "mine.yaml"}, "agent cannot set `resource.kubeconfig`"),
        ({"deployment": "statefulset/db"}, "only Deployments"),
        ({"deployment": "../secrets"}, "lower-case letters"),
    ],
)
async def test_an_agent_stays_within_its_connection(server, waits, resource, cause):
    with pytest.raises(RequestRefused, match=cause):
        await waits.register(WAIT | {"resource": WAIT["resource"] | resource}, AGENT)
    assert server.requests == []


async def test_a_context_that_now_names_another_cluster_is_not_read(system, settings, tmp_path):
    async with system(settings=settings) as waits:
        registered = await waits.register(WAIT, AGENT)
    async with ScriptedServer() as other:
        (tmp_path / "config").write_text(config(other.url))
        async with system(settings=settings) as waits:
            assert "another cluster" in (await look(waits, registered, 10)).error
    assert other.requests == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_kubeconfig_saved_on_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "config").write_text(config("https://k8s.test"), encoding, newline="\r\n")
    profile = kubeconfig.load(str(tmp_path / "config"), None, {})
    assert profile.config.cluster.server == "https://k8s.test"


@pytest.mark.parametrize(
    ("text", "context", "cause"),
    [
        (config("https://k8s.test", "{token: [hush-hush"), None, "not valid YAML at line 11"),
        (json.dumps(["hush-hush"]), None, "lacks a field"),
        (config("https://k8s.test").replace("user: u", "user: v"), None, "no user `v`"),
        ("", None, "no current context"),
        (config("https://k8s.test"), "dve", "Did you mean `dev`"),
    ],
)
def test_a_bad_kubeconfig_is_explained_without_quoting_it(tmp_path, text, context, cause):
    (tmp_path / "config").write_text(text)
    with pytest.raises(AccessDenied, match=cause) as denial:
        kubeconfig.load(str(tmp_path / "config"), context, {})
    assert "hush" not in str(denial.value)


@pytest.mark.parametrize(
    "change", [{"namespaces": ["docs"]}, {"context": "prod"}, {"kubeconfig": "other"}], ids=str
)
async def test_an_agent_loses_what_its_connection_no_longer_allows(
    server, system, settings, change
):
    def make_true():
        server.script(f"{APPS}/deployments", listing("Deployment", workload(**DONE)))

    await expect_lost_access(system, settings, WAIT, change, make_true, environ={})
