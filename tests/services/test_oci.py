"""Images in a real Docker registry that asks for a password."""

import base64
import json
import secrets

import pytest

from tests.adapters.scripted_server import AGENT, PERSON, first_look, look, request
from tests.services.stores import OCI_INDEX, PASSWORD, USER, docker_registry
from tests.services.tool import expect_a_wake_from_the_tool
from wakeon import RequestRefused
from wakeon.testing import AdapterContract, Scenario

LOGIN = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with docker_registry(tmp_path_factory.mktemp("oci"), private=True) as started:
        yield started


@pytest.fixture
def settings(registry):
    table = {"registry_url": f"http://{registry.host}", "username": USER, "password_env": "SECRET"}
    return {"connections": {"oci": table}}


@pytest.fixture
async def waits(system, settings):
    async with system(settings=settings, environ={"SECRET": PASSWORD}) as opened:
        yield opened


@pytest.fixture
def repository():
    return f"shop/{secrets.token_hex(4)}"


def wait(image, condition="available"):
    return request("oci", {"image": image}, condition)


class TestContract(AdapterContract):
    @pytest.fixture
    def scenario(self, registry, repository, settings):
        return Scenario(
            wait(f"{registry.host}/{repository}:1.0"),
            lambda: registry.push(repository, "1.0"),
            secrets=[PASSWORD, LOGIN],
            settings=settings,
            options={"environ": {"SECRET": PASSWORD}},
        )


async def test_a_multi_platform_tag_has_the_digest_of_its_index(registry, repository, waits):
    digest = registry.push_index(repository, "1.0")
    evidence = (await first_look(waits, wait(f"{repository}:1.0"))).wake.evidence
    assert (evidence["digest"], evidence["mediaType"]) == (digest, OCI_INDEX)


async def test_a_tag_has_moved_only_when_its_digest_differs(registry, repository, waits):
    old = registry.push(repository, "latest")
    registered = await waits.register(wait(repository, "moved"), AGENT)
    registry.push(repository, "latest")
    assert (await look(waits, registered, 30)).status == "active"
    new = registry.push(repository, "latest", "second")
    evidence = (await look(waits, registered, 60)).wake.evidence
    assert (evidence["previousDigest"], evidence["digest"]) == (old, new)


async def test_a_name_with_a_digest_needs_the_tag_to_point_to_it(registry, repository, waits):
    registry.push(repository, "stable")
    digest = registry.push(repository, "next", "second")
    assert (await first_look(waits, wait(f"{repository}@{digest}"))).status == "satisfied"
    registered = await waits.register(wait(f"{repository}:stable@{digest}"), AGENT)
    assert (await look(waits, registered, 30)).status == "active"
    registry.push(repository, "stable", "second")
    assert (await look(waits, registered, 60)).status == "satisfied"


@pytest.mark.parametrize("kept_in", ["file", "helper"])
async def test_a_person_needs_only_docker_login(registry, repository, system, tmp_path, kept_in):
    helper = tmp_path / "docker-credential-vault"
    answer = json.dumps({"Username": USER, "Secret": PASSWORD})
    helper.write_text(f"#!/bin/sh\nread host\n[ \"$host\" = {registry.host} ] && echo '{answer}'\n")
    helper.chmod(0o700)
    config = {
        "file": {"auths": {f"https://{registry.host}/v1/": {"auth": LOGIN}}},
        "helper": {"auths": {registry.host: {}}, "credsStore": "vault"},
    }
    (tmp_path / "config.json").write_text(json.dumps(config[kept_in]))
    registry.push(repository, "1.0")
    async with system(environ={"DOCKER_CONFIG": str(tmp_path), "PATH": str(tmp_path)}) as waits:
        view = await first_look(waits, wait(f"{registry.host}/{repository}:1.0"), PERSON)
    assert view.status == "satisfied"


async def test_a_wrong_password_ends_as_failed(registry, repository, system, settings):
    registry.push(repository, "1.0")
    async with system(settings=settings, environ={"SECRET": "wrong"}) as waits:
        with pytest.raises(RequestRefused, match="denied access"):
            await waits.register(wait(f"{repository}:1.0", "moved"), AGENT)
        registered = await waits.register(wait(f"{repository}:1.0"), AGENT)
        assert (await look(waits, registered, 1_200)).wake.outcome == "failed"


def test_the_command(registry, repository, terminal):
    terminal.configure("[polling]\nbase_seconds = 0.05\n")
    (terminal.cwd / "config.json").write_text(
        json.dumps({"auths": {registry.host: {"auth": LOGIN}}})
    )
    image = f"{registry.host}/{repository}:1.0"
    waiting = terminal.detach("image", image, env={"DOCKER_CONFIG": str(terminal.cwd)})
    digest = registry.push(repository, "1.0")
    assert terminal.json("attach", waiting)["evidence"]["digest"] == digest


async def test_the_tool(registry, repository, waits, host):
    registry.push(repository, "1.0")
    await expect_a_wake_from_the_tool(waits, host, wait(f"{repository}:1.0"))
