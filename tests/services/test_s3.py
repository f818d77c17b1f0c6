"""Objects in a real SeaweedFS, which checks every signature."""

import secrets

import pytest

from tests.adapters.scripted_server import AGENT, PERSON, first_look, look, request
from tests.services.stores import BUCKET, PASSWORD, USER, seaweedfs
from tests.services.tool import expect_a_wake_from_the_tool
from wakeon import RequestRefused
from wakeon.testing import AdapterContract, Scenario


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with seaweedfs(tmp_path_factory.mktemp("s3")) as client:
        yield client


@pytest.fixture
def environ(tmp_path):
    return {
        "AWS_ACCESS_KEY_ID": USER,
        "AWS_SECRET_ACCESS_KEY": PASSWORD,
        "AWS_CONFIG_FILE": str(tmp_path / "config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "credentials"),
    }


@pytest.fixture
def settings(s3):
    return {"connections": {"s3": {"endpoint_url": s3.meta.endpoint_url}}}


@pytest.fixture
async def waits(system, settings, environ):
    async with system(settings=settings, environ=environ) as opened:
        yield opened


@pytest.fixture
def key():
    return f"{secrets.token_hex(4)}/report.csv"


def wait(key, condition="available", bucket=BUCKET):
    return request("s3", {"url": f"s3://{bucket}/{key}"}, condition)


class TestContract(AdapterContract):
    @pytest.fixture
    def scenario(self, s3, key, settings, environ):
        return Scenario(
            wait(key),
            lambda: s3.put_object(Bucket=BUCKET, Key=key, Body=b"a"),
            secrets=[PASSWORD],
            settings=settings,
            options={"environ": environ},
        )


@pytest.mark.parametrize(
    "name", ["a b+c.txt", "100%25.txt", "día/報告.csv", "q?x=1#f", "d=1/~*'(),;"]
)
async def test_any_key_is_signed_and_sent_as_it_is(s3, waits, name):
    registered = await waits.register(wait(name), AGENT)
    view = await look(waits, registered)
    assert (view.status, view.error) == ("active", None)
    written = s3.put_object(Bucket=BUCKET, Key=name, Body=b"abc")
    evidence = (await look(waits, registered, 30)).wake.evidence
    assert (f'"{evidence["etag"]}"', evidence["size"]) == (written["ETag"], 3)


async def test_a_prefix_of_other_keys_is_not_an_object(s3, waits, key):
    s3.put_object(Bucket=BUCKET, Key=f"{key}/part-0", Body=b"a")
    assert (await first_look(waits, wait(key))).status == "active"


async def test_an_unfinished_upload_does_not_count(s3, waits, key):
    target = {"Bucket": BUCKET, "Key": key}
    target["UploadId"] = s3.create_multipart_upload(**target)["UploadId"]
    part = s3.upload_part(**target, PartNumber=1, Body=b"a")
    registered = await waits.register(wait(key), AGENT)
    assert (await look(waits, registered, 30)).status == "active"
    parts = {"Parts": [{"PartNumber": 1, "ETag": part["ETag"]}]}
    s3.complete_multipart_upload(**target, MultipartUpload=parts)
    assert (await look(waits, registered, 60)).status == "satisfied"


async def test_replaced_waits_out_a_deletion(s3, waits, key):
    old = s3.put_object(Bucket=BUCKET, Key=key, Body=b"old")
    registered = await waits.register(wait(key, "replaced"), AGENT)
    assert (await look(waits, registered, 30)).last_seen.startswith("unchanged")
    s3.delete_object(Bucket=BUCKET, Key=key)
    assert (await look(waits, registered, 60)).last_seen.startswith("deleted")
    s3.put_object(Bucket=BUCKET, Key=key, Body=b"new")
    wake = (await look(waits, registered, 120)).wake
    assert wake.summary.endswith("was replaced")
    assert wake.evidence["previous"]["etag"] == old["ETag"].strip('"')


async def test_a_new_version_with_the_same_content_is_a_replacement(s3, waits, key):
    s3.create_bucket(Bucket="versioned")
    s3.put_bucket_versioning(Bucket="versioned", VersioningConfiguration={"Status": "Enabled"})
    s3.put_object(Bucket="versioned", Key=key, Body=b"")
    registered = await waits.register(wait(key, "replaced", "versioned"), AGENT)
    written = s3.put_object(Bucket="versioned", Key=key, Body=b"")
    assert (await look(waits, registered, 30)).wake.evidence["versionId"] == written["VersionId"]


async def test_a_mistyped_bucket_or_a_wrong_key_is_refused_at_once(waits, key, environ):
    with pytest.raises(RequestRefused, match="has no bucket `biulds`"):
        await waits.register(wait(key, bucket="biulds"), AGENT)
    environ["AWS_SECRET_ACCESS_KEY"] = "wrong"
    with pytest.raises(RequestRefused, match="SignatureDoesNotMatch"):
        await waits.register(wait(key), AGENT)


async def test_a_profile_gives_the_endpoint_and_the_keys(s3, system, environ, tmp_path):
    (tmp_path / "config").write_text(
        f"[profile ci]\nservices = local\n[services local]\n"
        f"s3 =\n  endpoint_url = {s3.meta.endpoint_url}\n"
    )
    (tmp_path / "credentials").write_text(
        f"[ci]\naws_access_key_id = {USER}\naws_secret_access_key = {PASSWORD}\n"
    )
    del environ["AWS_ACCESS_KEY_ID"], environ["AWS_SECRET_ACCESS_KEY"]
    async with system(environ=environ | {"AWS_PROFILE": "ci"}) as waits:
        assert (await first_look(waits, wait("ready"), PERSON)).status == "satisfied"


async def test_without_credentials_it_says_so_and_is_never_satisfied(waits, environ):
    del environ["AWS_ACCESS_KEY_ID"], environ["AWS_SECRET_ACCESS_KEY"]
    view = await first_look(waits, wait("ready"))
    assert view.status == "active"
    assert "missing or forbidden" in view.error
    assert "No AWS credentials were found" in view.notes[-1]


def test_the_command(s3, key, terminal, environ):
    terminal.configure("[polling]\nbase_seconds = 0.05\n")
    url, endpoint = f"s3://{BUCKET}/{key}", s3.meta.endpoint_url
    s3.put_object(Bucket=BUCKET, Key=key, Body=b"old")
    waiting = terminal.detach("s3", url, "replaced", "--endpoint-url", endpoint, env=environ)
    s3.put_object(Bucket=BUCKET, Key=key, Body=b"new")
    assert terminal.json("attach", waiting)["summary"] == f"{url} was replaced"


async def test_the_tool(waits, host):
    await expect_a_wake_from_the_tool(waits, host, wait("ready"))
