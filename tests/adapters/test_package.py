"""What pypiserver and Verdaccio do not serve, scripted from the specifications, and settings."""

import pytest

from tests.adapters.loopback import Answer
from tests.adapters.scripted_server import (
    AGENT,
    PERSON,
    USELESS,
    ScriptedServer,
    expect_lost_access,
    expect_only_errors,
    first_look,
    look,
    request,
)
from wakeon import RequestRefused
from wakeon.adapters.package import npm_settings, pip_settings
from wakeon.adapters.tokens import basic
from wakeon.testing import AdapterContract, Scenario

PAGE = "/simple/shop-client/"
WAIT = request("package", {"name": "Shop_Client", "version": "1.2"})
PYTHON_WAIT = WAIT | {"resource": WAIT["resource"] | {"ecosystem": "python"}}
HTML = {"content-type": "text/html; charset=utf-8"}
ENVIRON = {"SECRET": "hush-hush"}


def files(*names, yanked=False, **headers):
    body = {"versions": ["1.2"], "files": [{"filename": each, "yanked": yanked} for each in names]}
    return Answer(
        body=body, headers={"content-type": "application/vnd.pypi.simple.v1+json"} | headers
    )


def link(attributes=""):
    anchor = f'<a href="../f/shop_client-1.2%2Bcpu-py3-none-any.whl#sha256=0" {attributes}>x</a>'
    return Answer(anchor.encode(), headers=HTML)


@pytest.fixture
async def server():
    async with ScriptedServer() as index:
        yield index


@pytest.fixture
def settings(server):
    python = {"index_url": f"{server.url}/simple/", "token_env": "SECRET", "packages": ["shop-*"]}
    npm = {"source": "package", "registry_url": server.url, "token_env": "SECRET"}
    return {"connections": {"package": python, "npm": npm}}


@pytest.fixture
async def waits(system, settings):
    async with system(settings=settings, environ=ENVIRON) as opened:
        yield opened


class TestContract(AdapterContract):
    @pytest.fixture
    def scenario(self, server, settings):
        return Scenario(
            WAIT,
            lambda: server.script(PAGE, files("shop_client-1.2.tar.gz")),
            break_reads=server.fail,
            repair_reads=server.repair,
            secrets=["hush-hush", basic("__token__", "hush-hush")],
            settings=settings,
            options={"environ": ENVIRON},
        )


@pytest.mark.parametrize(
    ("answer", "published"),
    [
        (files("Shop.Client-1.2.0.zip", "junk", "x.whl"), True),
        (files(), False),
        (files("shop_client-1.2.1.tar.gz", "shop_client-1.2rc1.tar.gz", "other-1.2.zip"), False),
        (files("shop_client-1.2.tar.gz", yanked="broken"), False),
        (link(), True),
        (link("data-yanked"), False),
        (Answer(b"<html>Sign in to get shop-client 1.2</html>", headers=HTML), False),
    ],
)
async def test_a_python_version_needs_a_file_that_is_not_yanked(server, waits, answer, published):
    server.script(PAGE, answer)
    view = await first_look(waits, WAIT)
    assert (view.status, view.error) == ("satisfied" if published else "active", None)


@pytest.mark.parametrize(
    ("document", "published"),
    [
        ({"versions": {"1.2.0": {"deprecated": "old"}}, "dist-tags": {"latest": "2.0.0"}}, True),
        ({"versions": {"1.2.0-rc.1": {}}, "dist-tags": {"latest": "1.2.0"}}, False),
        ({"time": {"unpublished": {"versions": ["1.2.0"]}}}, False),
    ],
)
async def test_an_npm_version_is_an_exact_key(server, waits, document, published):
    server.script("/@shop%2fclient", Answer({"name": "@shop/client", **document}))
    wait = request("package", {"name": "@shop/client", "version": "1.2.0"}) | {"connection": "npm"}
    view = await first_look(waits, wait)
    assert (view.status, view.error) == ("satisfied" if published else "active", None)
    assert server.requests[0].headers["authorization"] == "Bearer hush-hush"


async def test_a_useless_answer_is_no_version(server, waits):
    registered = await waits.register(WAIT, AGENT)
    await expect_only_errors(waits, registered, server, USELESS.values())


async def test_versions_of_one_project_share_a_conditional_read(server, waits):
    page = files("shop_client-1.1.tar.gz", etag='"1"')
    server.script(
        PAGE, lambda asked: Answer(status=304) if "if-none-match" in asked.headers else page
    )
    for version in ("1.2", "1.3", "2.0"):
        wait = request("package", {"name": "shop-client", "version": version})
        registered = await waits.register(wait, AGENT)
    await look(waits, registered)
    server.requests.clear()
    view = await look(waits, registered, 6)
    assert view.last_seen == "not published yet; the highest is 1.1"
    assert [each.headers["if-none-match"] for each in server.requests] == ['"1"']


async def test_a_redirect_to_another_index_carries_no_credential(server, waits):
    async with ScriptedServer() as other:
        other.script(PAGE, link())
        server.script(PAGE, Answer(status=303, headers={"location": other.url + PAGE}))
        assert (await first_look(waits, WAIT)).wake.evidence["index"] == other.host
    assert "authorization" not in other.requests[0].headers


def with_pip(folder, script):
    (folder / "pip").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "pip").chmod(0o700)
    return {"PATH": str(folder), "HOME": str(folder)}


async def test_an_extra_index_that_denies_the_name_does_not_end_the_wait(server, system, tmp_path):
    listing = f"global.index-url='{server.url}/simple'\nglobal.extra-index-url='{server.url}/more'"
    server.script(PAGE, files("shop_client-1.1.tar.gz"))
    server.script("/more/shop-client/", Answer(status=403))
    async with system(environ=with_pip(tmp_path, f'echo "{listing}"')) as waits:
        registered = await waits.register(PYTHON_WAIT, PERSON)
        assert "highest is 1.1, but" in (await look(waits, registered, 1_200)).error
        server.script(PAGE, link())
        assert (await look(waits, registered, 300)).status == "satisfied"


async def test_a_token_in_the_path_of_pips_index_is_not_stored(server, system, tmp_path):
    environ = with_pip(tmp_path, f"echo \"global.index-url='{server.url}/hush-hush/simple'\"")
    server.script(f"/hush-hush{PAGE}", link())
    async with system(environ=environ) as waits:
        assert (await first_look(waits, PYTHON_WAIT, PERSON)).status == "satisfied"
    assert not any(b"hush" in each.read_bytes() for each in (tmp_path / "store").glob("waits.db*"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": ">=1.2"}, "one exact version"),
        ({"version": 1.10}, "string"),
        ({"name": "shop-client[fast]"}, "extras"),
        ({"name": "payroll"}, "`packages`"),
        ({"ecosystem": "npm"}, "no address for npm"),
        ({"name": "@shop/a", "ecosystem": "python"}, "only for npm"),
        ({"index": "http://127.0.0.1:9"}, "agent cannot set `resource.index`"),
        ({"index": "http://user:pass@127.0.0.1:9"}, "no password"),
    ],
)
async def test_a_bad_request_is_refused_with_its_cause(waits, change, cause):
    with pytest.raises(RequestRefused, match=cause):
        await waits.register(WAIT | {"resource": WAIT["resource"] | change}, AGENT)


@pytest.mark.parametrize(
    ("more", "cause"),
    [({}, "`pip` exited with 2.*`--index`"), ({"PIP_CONFIG_FILE": "pip.conf"}, "absolute path")],
)
async def test_settings_that_pip_cannot_read_lead_to_no_other_index(system, tmp_path, more, cause):
    async with system(environ=with_pip(tmp_path, "exit 2") | more) as waits:
        with pytest.raises(RequestRefused, match=cause):
            await waits.register(PYTHON_WAIT, PERSON)


async def test_the_ecosystem_is_never_guessed(system):
    async with system(environ={}) as waits:
        with pytest.raises(RequestRefused, match="`python` or `npm`"):
            await waits.register(WAIT, PERSON)


def test_pips_environment_outranks_its_install_section_and_that_its_global_one():
    listing = (
        ":env:.index-url='http://env.test'\n:env:.cert=''\ndownload.cert='no'\n"
        "global.cert='a'\nglobal.index-url='http://global.test'\ninstall.cert='b'\n"
    )
    assert pip_settings.parse_settings(listing) == {"index-url": "http://env.test", "cert": "b"}


@pytest.mark.parametrize(
    ("package", "expected"),
    [
        ("left-pad", ("https://a.test/npm", "Bearer s3cret==")),
        ("@shop/x", ("https://a.test/npm/shop", basic("me", "pw"))),
        ("@open/x", ("https://a.test.example", None)),
    ],
)
def test_an_npm_credential_goes_only_to_its_own_registry(package, expected):
    npmrc = (
        "; registry=https://old.test\r\nregistry = 'https://a.test/npm/'\r\n"
        "@shop:registry=https://a.test/npm/shop/ # ours\r\n@open:registry=https://a.test.example\r\n"
        "//a.test/:_authToken=${TOKEN}\r\n"
        '//a.test/npm/shop/:username=me\r\n//a.test/npm/shop/:_password="cHc="\r\n'
    )
    settings = npm_settings.parse_npmrc(npmrc, {"TOKEN": "s3cret=="})
    index = npm_settings.registry(settings, None, package)
    assert (index.url, index.authorization) == expected


@pytest.mark.parametrize("change", [{"packages": ["docs-*"]}], ids=str)
async def test_an_agent_loses_what_its_connection_no_longer_allows(
    server, system, settings, change
):
    def make_true():
        server.script(PAGE, link())

    await expect_lost_access(system, settings, WAIT, change, make_true, environ=ENVIRON)


async def test_an_index_that_a_person_names_is_not_thereby_open_to_an_agent(
    server, system, settings
):
    async with system(settings=settings, environ=ENVIRON) as waits:
        agents = await waits.register(WAIT, AGENT)
    table = settings["connections"]["package"]
    named = WAIT | {"resource": WAIT["resource"] | {"index": table["index_url"]}}
    table["index_url"] += "moved"
    async with system(settings=settings, environ=ENVIRON | {"PIP_CONFIG_FILE": "unread"}) as waits:
        await first_look(waits, named, PERSON)
        server.script(PAGE, link())
        assert "`index_url` has changed" in (await look(waits, agents, 60)).error
