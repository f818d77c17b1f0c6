"""A real Kubernetes control plane. It has no kubelet, so the tests say when pods are ready."""

import json
import secrets
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.services.process import (
    LOOPBACK,
    TOOLS,
    answers,
    bare_environment,
    free_ports,
    running,
    until,
)


@dataclass
class Cluster:
    folder: Path
    url: str
    tokens: dict

    def kubeconfig(self, name="admin", user=None):
        """Write a kubeconfig whose certificate paths are relative, as installers write them."""
        cluster = {"server": self.url, "certificate-authority": "server.crt"}
        path = self.folder / f"{name}.kubeconfig"
        path.write_text(
            json.dumps(
                {
                    "apiVersion": "v1",
                    "kind": "Config",
                    "current-context": "test",
                    "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
                    "clusters": [{"name": "test", "cluster": cluster}],
                    "users": [{"name": name, "user": user or {"token": self.tokens[name]}}],
                }
            )
        )
        return path

    def kubectl(self, *arguments, check=True, stdin=None):
        result = subprocess.run(
            [TOOLS / "conda/bin/kubectl", "--kubeconfig=admin.kubeconfig", *arguments],
            cwd=self.folder,
            env=bare_environment(self.folder),
            input=stdin,
            capture_output=True,
            text=True,
        )
        assert not (check and result.returncode), result.stderr
        return result

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "-o", "json").stdout)

    def apply(self, *manifests):
        items = {"apiVersion": "v1", "kind": "List", "items": manifests}
        self.kubectl("apply", "--validate=false", "-f", "-", stdin=json.dumps(items))

    def start_pods(self, namespace, name, image, count):
        """Do the kubelet's part for `count` more pods of this image, as they are created."""
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        patch = ["--subresource=status", "--type=merge", "-p", json.dumps({"status": status})]

        def waiting_pods():
            return [
                pod["metadata"]["name"]
                for pod in self.get("pods", "-n", namespace, "-l", f"app={name}")["items"]
                if pod["spec"]["containers"][0]["image"] == image
                and pod["status"]["phase"] == "Pending"
            ]

        for _ in range(count):
            self.kubectl("patch", "pod", until(waiting_pods)[0], "-n", namespace, *patch)

    def rollout_status(self, namespace, name, *options):
        """What `kubectl rollout status` makes of a deployment right now."""
        arguments = ["rollout", "status", f"deployment/{name}", "-n", namespace, "--watch=false"]
        result = self.kubectl(*arguments, *options, check=False)
        meanings = {
            "successfully rolled out": "succeeded",
            "exceeded its progress deadline": "failed",
            "is different from the running revision": "superseded",
            "Waiting for": "pending",
        }
        output = result.stdout + result.stderr
        (meaning,) = (meaning for words, meaning in meanings.items() if words in output)
        return meaning


def deployment(namespace, name, image, **spec):
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "replicas": 1,
            "selector": {"matchLabels": {"app": name}},
            "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {"containers": [{"name": "app", "image": image}]},
            },
            **spec,
        },
    }


def self_signed(folder, name, subject):
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 "
        f"-keyout {name}.key -out {name}.crt -subj {subject} "
        f"-addext subjectAltName=IP:{LOOPBACK},DNS:{name}.test"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)


@contextmanager
def kubernetes(folder):
    client_port, peer_port, api_port = free_ports(3)
    etcd, peer = f"http://{LOOPBACK}:{client_port}", f"http://{LOOPBACK}:{peer_port}"
    groups = {"admin": "system:masters", "watcher": "watchers", "stranger": "strangers"}
    tokens = {user: secrets.token_hex(16) for user in groups}
    (folder / "tokens.csv").write_text(
        "".join(f"{tokens[user]},{user},{user},{group}\n" for user, group in groups.items())
    )
    self_signed(folder, "server", "/CN=server")
    self_signed(folder, "client", "/CN=watcher/O=watchers")
    cluster = Cluster(folder, f"https://{LOOPBACK}:{api_port}", tokens)
    admin = {"Authorization": f"Bearer {tokens['admin']}"}
    with (
        running(
            folder,
            "conda/bin/etcd",
            "--data-dir=etcd",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            ready=lambda: answers(f"{etcd}/health"),
        ),
        running(
            folder,
            "conda/bin/kube-apiserver",
            f"--etcd-servers={etcd}",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={api_port}",
            "--endpoint-reconciler-type=none",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--client-ca-file=client.crt",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            f"--service-account-issuer={cluster.url}",
            "--service-account-key-file=server.crt",
            "--service-account-signing-key-file=server.key",
            "--service-cluster-ip-range=192.0.2.0/24",
            "--disable-admission-plugins=ServiceAccount",
            ready=lambda: answers(f"{cluster.url}/readyz", headers=admin, verify=False),
        ),
        running(
            folder,
            "conda/bin/kube-controller-manager",
            f"--kubeconfig={cluster.kubeconfig()}",
            "--controllers=deployment,replicaset",
            f"--bind-address={LOOPBACK}",
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=500",
            ready=lambda: True,
        ),
    ):
        yield cluster
