"""Addresses here are only data: nothing is looked up or connected to."""

import pytest
from pydantic import TypeAdapter, ValidationError

from wakeon.adapters import allowlist
from wakeon.adapters.allowlist import Allowlist, host_name, permitted, resolve
from wakeon.adapters.contract import AccessDenied

PUBLIC = "93.184.215.14"


@pytest.fixture(autouse=True)
def lookups(monkeypatch):
    asked = []

    async def look_up(host):
        asked.append(host)
        return [PUBLIC, "10.0.0.5"]

    monkeypatch.setattr(allowlist, "_look_up", look_up)
    return asked


@pytest.mark.parametrize(
    ("allow", "host", "port", "address"),
    [
        (["app.example.com"], "app.example.com", 443, PUBLIC),
        (["App.Example.com.:443"], "app.example.com", 443, PUBLIC),
        (["*.example.com"], "a.b.example.com", 80, PUBLIC),
        (["*"], PUBLIC, 80, PUBLIC),
        (["db.internal", "10.0.0.0/8:5432"], "db.internal", 5432, "10.1.2.3"),
        (["localhost:3000-3999"], "127.0.0.1", 3999, "127.0.0.1"),
        (["localhost"], "::1", 22, "::1"),
        (["[fd12::/16]:80"], "fd12::1", 80, "fd12::1"),
        (["fd12::/16"], "fd12::1", 80, "fd12::1"),
        (["169.254.10.1"], "169.254.10.1", 80, "169.254.10.1"),
    ],
)
def test_what_is_listed_is_permitted(allow, host, port, address):
    assert permitted(allow, host, port, [address]) == [address]


@pytest.mark.parametrize(
    ("allow", "host", "port", "address"),
    [
        ([], "localhost", 80, "127.0.0.1"),
        (["app.example.com:443"], "app.example.com", 444, PUBLIC),
        (["*.example.com"], "example.com", 443, PUBLIC),
        (["*.example.com"], "badexample.com", 443, PUBLIC),
        (["localhost:3000-3999"], "localhost", 4000, "127.0.0.1"),
        (["localhost"], "127.0.0.2", 80, "127.0.0.2"),
        (["db.internal", "10.0.0.0/8:5432"], "db.internal", 22, "10.1.2.3"),
        (["0.0.0.0/0"], "169.254.169.254", 80, "169.254.169.254"),
        (["::/0"], "::ffff:10.0.0.1", 80, "::ffff:10.0.0.1"),
        (["fc00::/7"], "fd00:ec2::254", 80, "fd00:ec2::254"),
    ],
)
def test_anything_else_is_denied(allow, host, port, address):
    with pytest.raises(AccessDenied, match="`allow`"):
        permitted(allow, host, port, [address])


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.0.0.1", "192.168.1.1", "100.64.0.1", "224.0.0.1"),
        *("169.254.169.254", "168.63.129.16", "::", "::1", "fe80::1%eth0", "fec0::1", "fd12::1"),
        *("::ffff:127.0.0.1", "::127.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"),
    ],
)
def test_a_listed_name_stands_only_for_public_addresses(address):
    with pytest.raises(AccessDenied, match="not public"):
        permitted(["*", "app.example.com"], "app.example.com", 80, [address])


async def test_only_the_permitted_addresses_are_returned():
    assert await resolve("app.example.com", 443, ["*.example.com"]) == [PUBLIC]
    assert await resolve("app.example.com", 443, None) == [PUBLIC, "10.0.0.5"]
    assert await resolve("app.localhost", 80, ["127.0.0.1"]) == ["127.0.0.1"]


async def test_a_name_that_is_not_listed_is_not_looked_up(lookups):
    with pytest.raises(AccessDenied, match=r"lists: 10\.0\.0\.0/8"):
        await resolve("leak.example.net", 80, ["10.0.0.0/8"])
    assert lookups == []


@pytest.mark.parametrize(
    "entry", ["", "https://example.com", "example.com/health", "a b", "x:0", "x:9-1", "a*.com"]
)
def test_a_bad_entry_is_refused_with_examples(entry):
    with pytest.raises(ValidationError, match="localhost:3000-3999"):
        TypeAdapter(Allowlist).validate_python([entry])


@pytest.mark.parametrize(
    ("typed", "name"),
    [(" Example.COM. ", "example.com"), ("[0:0::1]", "::1"), ("bücher.de", "xn--bcher-kva.de")],
)
def test_a_host_has_one_spelling(typed, name):
    assert host_name(typed) == name
