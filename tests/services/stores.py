"""Real servers that hold artifacts, each with the means to publish to it."""

import base64
import hashlib
import json
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import botocore.config
import botocore.exceptions
import botocore.session
import httpx

from tests.services.process import LOOPBACK, answers, bare_environment, free_ports, running

USER, PASSWORD = "reader", "correct-horse"
PASSWORD_BCRYPT = "$2b$04$HJYGJZ2nRar2cFBe3cAVUuNIjrDK/jg9WnnySdQG7VoBtz95kPK8K"
BUCKET = "builds"
OCI_MANIFEST = "application/vnd.oci.image.manifest.v1+json"
OCI_INDEX = "application/vnd.oci.image.index.v1+json"


@contextmanager
def seaweedfs(folder):
    """Yield a botocore client that may write. The key `USER` may only read and list."""
    identities = [
        {
            "name": name,
            "credentials": [{"accessKey": name, "secretKey": PASSWORD}],
            "actions": actions,
        }
        for name, actions in [("admin", ["Admin"]), (USER, ["Read", "List"])]
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    names = [
        f"{part}.port{kind}"
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    client = botocore.session.Session().create_client(
        "s3",
        region_name="us-east-1",
        endpoint_url=f"http://{LOOPBACK}:{ports['s3.port']}",
        aws_access_key_id="admin",
        aws_secret_access_key=PASSWORD,
        config=botocore.config.Config(
            proxies={}, defaults_mode="legacy", retries={"total_max_attempts": 1}
        ),
    )

    def stores_objects():
        with suppress(botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
            with suppress(
                client.exceptions.BucketAlreadyOwnedByYou, client.exceptions.BucketAlreadyExists
            ):
                client.create_bucket(Bucket=BUCKET)
            return client.put_object(Bucket=BUCKET, Key="ready", Body=b"yes")

    with running(
        folder,
        "conda/bin/weed",
        f"-logdir={folder}",
        "server",
        f"-dir={folder}",
        f"-ip={LOOPBACK}",
        f"-ip.bind={LOOPBACK}",
        *(f"-{name}={port}" for name, port in ports.items()),
        "-master.telemetry=false",
        "-master.peers=none",
        "-master.volumeSizeLimitMB=16",
        "-volume.max=32",
        "-volume.minFreeSpace=0",
        "-filer.localSocket=filer.sock",
        "-s3",
        "-s3.config=s3.json",
        "-s3.localSocket=s3.sock",
        "-s3.port.iceberg=0",
        ready=stores_objects,
    ):
        yield client
    # It has no option to put these elsewhere.
    for port in ports.values():
        for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
            leftover.unlink()


@dataclass
class Registry:
    host: str
    client: httpx.Client

    def push(self, repository, tag, content="first"):
        """Push an image with no layers, as `docker push` would, and return its digest."""
        return self._push_manifest(repository, tag, content)["digest"]

    def push_index(self, repository, tag):
        image = self._push_manifest(repository, f"{tag}-arm64", "arm64")
        platform = {"os": "linux", "architecture": "arm64"}
        index = {"mediaType": OCI_INDEX, "manifests": [{**image, "platform": platform}]}
        return self._put(repository, tag, index)["digest"]

    def _push_manifest(self, repository, tag, content):
        config = json.dumps({"comment": content}).encode()
        blob = _descriptor("application/vnd.oci.image.config.v1+json", config)
        upload = self.client.post(f"/v2/{repository}/blobs/uploads/").raise_for_status()
        location = httpx.URL(upload.headers["Location"]).copy_add_param("digest", blob["digest"])
        self.client.put(location, content=config).raise_for_status()
        return self._put(repository, tag, {"mediaType": OCI_MANIFEST, "config": blob, "layers": []})

    def _put(self, repository, tag, manifest):
        body = json.dumps({"schemaVersion": 2, **manifest}).encode()
        self.client.put(
            f"/v2/{repository}/manifests/{tag}",
            content=body,
            headers={"Content-Type": manifest["mediaType"]},
        ).raise_for_status()
        return _descriptor(manifest["mediaType"], body)


def _descriptor(media_type, body):
    digest = f"sha256:{hashlib.sha256(body).hexdigest()}"
    return {"mediaType": media_type, "size": len(body), "digest": digest}


@contextmanager
def docker_registry(folder, *, private=False):
    (port,) = free_ports(1)
    host = f"{LOOPBACK}:{port}"
    config = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(folder)}, "delete": {"enabled": True}},
        "http": {"addr": host},
    }
    if private:
        (folder / "htpasswd").write_text(f"{USER}:{PASSWORD_BCRYPT}\n")
        config["auth"] = {"htpasswd": {"realm": "test", "path": "htpasswd"}}
    (folder / "config.yml").write_text(json.dumps(config))
    with (
        running(
            folder,
            "debian/usr/bin/docker-registry",
            "serve",
            "config.yml",
            ready=lambda: answers(f"http://{host}/"),
        ),
        httpx.Client(base_url=f"http://{host}", auth=(USER, PASSWORD), trust_env=False) as client,
    ):
        yield Registry(host, client)


@dataclass
class PythonIndex:
    url: str
    packages: Path

    def publish(self, filename):
        (self.packages / filename).write_bytes(filename.encode())


@contextmanager
def pypiserver(folder, *, private=False):
    (port,) = free_ports(1)
    index = PythonIndex(f"http://{LOOPBACK}:{port}/simple/", folder / "packages")
    index.packages.mkdir()
    digest = base64.b64encode(hashlib.sha1(PASSWORD.encode()).digest()).decode()
    (folder / "htpasswd").write_text(f"{USER}:{{SHA}}{digest}\n")
    with running(
        folder,
        "python/bin/pypi-server",
        "run",
        f"--interface={LOOPBACK}",
        f"--port={port}",
        "--disable-fallback",
        "--passwords=htpasswd",
        f"--authenticate={'list,download,update' if private else 'update'}",
        index.packages,
        ready=lambda: answers(f"http://{LOOPBACK}:{port}/health"),
    ):
        yield index


@dataclass
class NpmRegistry:
    url: str
    folder: Path
    token: str

    @property
    def npmrc(self):
        return f"registry={self.url}\n{self.url.removeprefix('http:')}:_authToken={self.token}\n"

    def npm(self, *arguments):
        """Run the real npm, which knows no registry but this one."""
        (self.folder / ".npmrc").write_text(self.npmrc)
        subprocess.run(
            ["npm", *arguments, f"--registry={self.url}", "--no-update-notifier"],
            cwd=self.folder / "project",
            env=bare_environment(self.folder),
            check=True,
            capture_output=True,
        )

    def publish(self, name, version, tag="latest"):
        manifest = {"name": name, "version": version}
        (self.folder / "project" / "package.json").write_text(json.dumps(manifest))
        self.npm("publish", f"--tag={tag}")


@contextmanager
def verdaccio(folder):
    """Anyone may read, except under the scope `@private`."""
    (port,) = free_ports(1)
    url = f"http://{LOOPBACK}:{port}/"
    writers = {"publish": "$authenticated", "unpublish": "$authenticated"}
    config = {
        "storage": "storage",
        "auth": {"htpasswd": {"file": "htpasswd"}},
        "uplinks": {},
        "packages": {
            "@private/*": {"access": "$authenticated", **writers},
            "**": {"access": "$all", **writers},
        },
        "middlewares": {"audit": {"enabled": False}},
        "web": {"enable": False},
        "log": {"type": "stdout", "level": "warn"},
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    (folder / "project").mkdir()
    with running(
        folder,
        "npm/node_modules/.bin/verdaccio",
        "--config=config.yaml",
        f"--listen={LOOPBACK}:{port}",
        ready=lambda: answers(f"{url}-/ping"),
    ):
        account = {"name": USER, "password": PASSWORD}
        added = httpx.put(f"{url}-/user/org.couchdb.user:{USER}", json=account, trust_env=False)
        yield NpmRegistry(url, folder, added.raise_for_status().json()["token"])
