"""Versions on a real pypiserver and a real Verdaccio, found through the real pip and npm."""

import os
import secrets

import pytest

from tests.adapters.scripted_server import PERSON, first_look, look, request
from tests.services.process import TOOLS, bare_environment
from tests.services.stores import PASSWORD, USER, pypiserver, verdaccio
from tests.services.tool import expect_a_wake_from_the_tool
from wakeon import Caller
from wakeon.adapters.package import npm_settings, pip_settings
from wakeon.testing import AdapterContract, Scenario


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    with pypiserver(tmp_path_factory.mktemp("python"), private=True) as started:
        yield started


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with verdaccio(tmp_path_factory.mktemp("npm")) as started:
        yield started


@pytest.fixture
def name():
    return f"shop_{secrets.token_hex(4)}"


@pytest.fixture
def environ(tmp_path):
    """A user with pip and npm, and none of this machine's settings for them."""
    return bare_environment(tmp_path) | {
        "PATH": f"{TOOLS / 'python/bin'}{os.pathsep}{os.environ['PATH']}",
        "PIP_CONFIG_FILE": os.devnull,
        "npm_config_globalconfig": str(tmp_path / "global-npmrc"),
    }


def wait(name, version, ecosystem=None, **parameters):
    resource = {"name": name, "version": version, "ecosystem": ecosystem}
    return request("package", resource, **parameters)


def with_password(url):
    return url.replace("//", f"//{USER}:{PASSWORD}@")


class TestPythonContract(AdapterContract):
    @pytest.fixture
    def scenario(self, index, name):
        table = {"index_url": index.url, "username": USER, "token_env": "SECRET"}
        index.publish(f"{name}-1.2.10.tar.gz")
        return Scenario(
            wait(name.upper(), "1.2.1"),
            lambda: index.publish(f"{name}-1.2.1-py3-none-any.whl"),
            secrets=[PASSWORD],
            settings={"connections": {"package": table}},
            options={"environ": {"SECRET": PASSWORD}},
        )


class TestNpmContract(AdapterContract):
    @pytest.fixture
    def scenario(self, registry, name):
        table = {"registry_url": registry.url, "token_env": "SECRET"}
        return Scenario(
            wait(f"@private/{name}", "1.0.0"),
            lambda: registry.publish(f"@private/{name}", "1.0.0"),
            secrets=[registry.token],
            settings={"connections": {"package": table}},
            options={"environ": {"SECRET": registry.token}},
        )


async def test_pips_settings_give_the_index_and_its_password(index, name, system, environ):
    environ["PIP_INDEX_URL"] = with_password(index.url)
    index.publish(f"{name}-2.0.tar.gz")
    async with system(environ=environ) as waits:
        wheel = wait(name, "2.0.0", "python", file="*cp312*.whl")
        registered = await waits.register(wheel, PERSON)
        assert "no file matches" in (await look(waits, registered)).last_seen
        # Another shell, with other settings, uses the same daemon.
        environ["PIP_INDEX_URL"] = f"{index.url}other/"
        index.publish(f"{name}-2.0-cp312-cp312-win_amd64.whl")
        view = await look(waits, registered, 30)
    assert view.wake.evidence["files"] == [f"{name}-2.0-cp312-cp312-win_amd64.whl"]
    assert PASSWORD not in view.model_dump_json()


async def test_an_extra_index_counts_and_netrc_opens_it(index, name, system, environ, tmp_path):
    config = tmp_path / "pip.conf"
    config.write_text(
        f"[global]\nindex-url = {index.url}none/\n[install]\nextra-index-url =\n"
        f"  file:///wheels\n  {index.url}\n"
    )
    (tmp_path / ".netrc").write_text(f"machine 127.0.0.1 login {USER} password {PASSWORD}\n")
    index.publish(f"{name}-1.0.tar.gz")
    async with system(environ=environ | {"PIP_CONFIG_FILE": str(config)}) as waits:
        assert (await first_look(waits, wait(name, "1.0", "python"), PERSON)).status == "satisfied"


async def test_with_no_settings_the_tools_own_defaults_are_found(environ):
    """They are only asked for, never read."""
    pip = await pip_settings.read_settings(environ)
    npm = await npm_settings.read_settings(environ, None)
    assert pip["index-url"].startswith("https://") and pip["index-url"].endswith("/simple")
    assert npm["registry"].startswith("https://")


async def test_a_dist_tag_can_be_required(registry, name, system, environ, tmp_path):
    (tmp_path / ".npmrc").write_text(registry.npmrc)
    registry.publish(name, "1.0.0")
    registry.publish(name, "2.0.0", tag="next")
    async with system(environ=environ) as waits:
        assert (await first_look(waits, wait(name, "v2.0.0", "npm"), PERSON)).status == "satisfied"
        registered = await waits.register(wait(name, "2.0.0", tag="latest"), PERSON)
        assert "`latest` points to 1.0.0" in (await look(waits, registered)).last_seen
        registry.npm("dist-tag", "add", f"{name}@2.0.0", "latest")
        assert (await look(waits, registered, 30)).wake.evidence["tags"] == ["latest", "next"]


async def test_a_projects_npmrc_counts_only_for_a_person(registry, name, system, environ, tmp_path):
    (tmp_path / ".npmrc").write_text(f"registry={registry.url}\n")
    project = tmp_path / "project"
    (project / "src").mkdir(parents=True)
    (project / "package.json").write_text("{}")
    (project / ".npmrc").write_text(registry.npmrc.replace(registry.token, "${NPM_TOKEN}"))
    registry.publish(f"@private/{name}", "1.0.0")
    environ["NPM_TOKEN"] = registry.token
    callers = [
        Caller(session_id=role, role=role, workspace=str(project / "src"))
        for role in ("person", "agent")
    ]
    async with system(settings={"connections": {"package": {}}}, environ=environ) as waits:
        person, agent = [
            await first_look(waits, wait(f"@private/{name}", "1.0.0"), each) for each in callers
        ]
    assert person.status == "satisfied"
    assert agent.status == "active" and "denied access" in agent.error


def test_the_command(index, registry, name, terminal, environ):
    index.publish(f"{name}-1.0.tar.gz")
    registry.publish(f"@shop/{name}", "1.0.0")
    environ["PIP_INDEX_URL"] = with_password(index.url)
    for arguments, code in [
        ([f"{name}==1.0"], 0),
        ([f"{name}==1.1", "--timeout", "1s"], 124),
        ([f"@shop/{name}@1.0.0", "--index", registry.url], 0),
        ([f"@shop/{name}"], 2),
    ]:
        assert terminal.run("package", *arguments, env=environ).returncode == code, arguments


async def test_the_tool(registry, name, system, host, environ):
    registry.publish(name, "1.0.0")
    settings = {"connections": {"package": {"registry_url": registry.url}}}
    async with system(settings=settings, environ=environ) as waits:
        await expect_a_wake_from_the_tool(waits, host, wait(name, "1.0.0"))
