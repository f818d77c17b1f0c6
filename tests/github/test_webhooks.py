import hashlib
import hmac
import json
import socket
from urllib.parse import urlencode

import httpx
import pytest

from tests.github.rig import Rig
from wakeon.adapters.github.webhooks import MAX_BODY_BYTES, is_signed
from wakeon.testing import advance

SECRET = "It's a Secret to Everybody"


def signature(body, secret=SECRET):
    return "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()


@pytest.fixture
def taken():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


@pytest.fixture
async def rig(system, host, github, stage, environ, taken):
    hooks = {"webhook_port": taken.getsockname()[1], "webhook_secret_env": "HOOK_SECRET"}
    async with Rig(system, host, github, environ | {"HOOK_SECRET": SECRET}, **hooks) as rig:
        yield rig


@pytest.fixture
async def deliver(rig, taken, github):
    url = f"http://127.0.0.1:{taken.getsockname()[1]}/"
    taken.close()
    await rig.register("merged")

    async def post(body, headers=()):
        github.exchanges.clear()
        headers = {"x-hub-signature-256": signature(body), **dict(headers)}
        response = await client.post(url, content=body, headers=headers)
        await advance(rig.waits, 0)
        return response.status_code

    async with httpx.AsyncClient(trust_env=False, verify=False) as client:
        yield post


@pytest.fixture
def merged(repo):
    claim = {"action": "closed", "pull_request": {"number": 1, "merged": True}}
    return json.dumps(claim | {"repository": {"id": repo.id}}).encode()


def test_githubs_own_test_vector():
    expected = b"sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    assert is_signed(b"Hello, World!", expected, SECRET)
    assert not is_signed(b"Hello, World?", expected, SECRET)


@pytest.mark.parametrize("as_form", [False, True])
async def test_a_delivery_wakes_with_no_time_passing(rig, deliver, pull, merged, as_form):
    pull.merge()
    form = {"content-type": "application/x-www-form-urlencoded"}
    body = urlencode({"payload": merged}).encode() if as_form else merged
    assert await deliver(body, form if as_form else {}) == 202
    assert len(rig.host.turns) == 1


async def test_a_delivery_only_triggers_one_read_and_polling_goes_on(
    rig, deliver, github, pull, merged
):
    await deliver(merged, {"x-github-delivery": "1"})
    assert github.requests() and not rig.host.turns
    assert await deliver(merged, {"x-github-delivery": "2"}) == 202
    assert not github.requests()
    pull.merge()
    assert (await rig.wake()).verdict == "success"


async def test_bad_deliveries_cause_no_read(deliver, github, merged):
    for body, headers, status in [
        (merged, {"x-hub-signature-256": signature(merged, "guess")}, 401),
        (merged, {"x-hub-signature-256": ""}, 401),
        (b"{", {}, 400),
        (b"[" * 100_000, {}, 400),
        (b"[]", {}, 202),
        (merged.replace(b'"id": ', b'"id": 1'), {}, 202),
        (merged + b" " * MAX_BODY_BYTES, {}, 413),
    ]:
        assert await deliver(body, headers) == status
        assert not github.requests()


async def test_a_port_in_use_leaves_polling_and_says_so(rig, pull):
    await rig.register("merged")
    pull.merge()
    assert (await rig.wake()).verdict == "success"
    notes = [note for service in (await rig.waits.status()).services for note in service.notes]
    assert any("polling only: cannot listen" in note for note in notes)
