"""Which hosts and ports an agent may name, checked on the address that will be connected to.

A name must be listed before it is even looked up, since a DNS query can carry data out. It then
stands only for its public addresses: a private or loopback address must be listed itself.
"""

import asyncio
import re
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Annotated

import httpx
from pydantic import AfterValidator, Field

from wakeon.adapters.contract import AccessDenied, CouldNotLook

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

_LOOPBACK = ("127.0.0.1", "::1")
_NAT64 = ip_network("64:ff9b::/96")
# Clouds hand out credentials at these, so no wider network includes them.
_METADATA = tuple(
    ip_network(each)
    for each in (
        "169.254.0.0/16",
        "fe80::/10",
        "fd00:ec2::/32",
        "fd20:ce::254",
        "100.100.100.200",
        "168.63.129.16",
        "192.0.0.192",
    )
)
_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
_WITH_PORTS = re.compile(r"(?:\[(.+)\]|([^:]+))(?::(\d{1,5})(?:-(\d{1,5}))?)?")


class Unresolved(CouldNotLook):
    """The name has no address at present."""


@dataclass(frozen=True)
class _Rule:
    ports: range
    name: str = ""
    networks: tuple[Network, ...] = ()

    def lists(self, name: str) -> bool:
        return name.endswith(self.name[1:]) if self.name.startswith("*") else name == self.name

    def covers(self, address: Address) -> bool:
        is_metadata = any(address in each for each in _METADATA)
        return any(
            address in each and (each.num_addresses == 1 or not is_metadata)
            for each in self.networks
        )


def host_name(text: str) -> str:
    """One spelling for a host: lower case, ASCII, no brackets and no final dot."""
    bare = text.strip().removeprefix("[").removesuffix("]").removesuffix(".")
    if (address := _literal(bare)) is not None:
        return str(address)
    try:
        name = httpx.URL(scheme="http", host=bare).raw_host.decode()
    except httpx.InvalidURL:
        name = ""
    if len(name) > 253 or not _NAME.fullmatch(name):
        raise ValueError("give a host name or an IP address, such as localhost or 10.0.0.5")
    return name


def is_loopback(host: str) -> bool:
    """Whether a host is this machine, as far as that is known with no DNS."""
    address = _literal(host)
    return _is_local(host) if address is None else address.is_loopback


def endpoint(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@lru_cache(maxsize=4_096)
def _rule(entry: str) -> _Rule:
    text = entry.strip().lower()
    parts = _WITH_PORTS.fullmatch(text)
    host, first, last = (parts[1] or parts[2], parts[3], parts[4]) if parts else (text, None, None)
    ports = range(int(first or 1), int(last or first or 65_535) + 1)
    if not ports or ports[0] < 1 or ports[-1] > 65_535:
        raise ValueError("ports run from 1 to 65535")
    if host == "localhost":
        return _Rule(ports, networks=tuple(map(ip_network, _LOOPBACK)))
    if "/" in host or _literal(host) is not None:
        return _Rule(ports, networks=(ip_network(host, strict=False),))
    if host == "*":
        return _Rule(ports, host)
    wildcard = "*." if host.startswith("*.") else ""
    return _Rule(ports, wildcard + host_name(host.removeprefix(wildcard)))


def _checked(entry: str) -> str:
    try:
        _rule(entry)
    except ValueError:
        raise ValueError(
            "write a host, an address or a network, with a port if you like: "
            "localhost:3000-3999, *.example.com:443, 10.0.0.0/8"
        ) from None
    return entry


# The type of a connection's `allow` setting.
Allowlist = Annotated[tuple[Annotated[str, AfterValidator(_checked)], ...], Field(max_length=1_000)]


def permitted(allow: Sequence[str], host: str, port: int, found: Sequence[str]) -> list[str]:
    """Those of a host's addresses that an agent may reach, or `AccessDenied` if there are none."""
    rules = _rules_for(allow, port)
    is_listed = any(rule.lists(host) for rule in rules)

    def may_reach(address: Address) -> bool:
        return (is_listed and _is_public(address)) or any(rule.covers(address) for rule in rules)

    if reachable := [each for each in found if may_reach(_unwrapped(ip_address(each)))]:
        return reachable
    if is_listed and not _is_local(host):
        raise AccessDenied(
            f"{host} leads to an address that is not public. An agent may use it only if the "
            "connection's `allow` also lists that address or its network."
        )
    raise _not_listed(allow, host, port)


async def resolve(host: str, port: int, allow: Sequence[str] | None) -> list[str]:
    """The addresses to connect to, for a `host_name`. `allow` is None for a person.

    Connect to these and never to the name, which could answer differently a second time.
    """
    if _literal(host) is not None:
        found = [host]
    elif _is_local(host):
        found = list(_LOOPBACK)
    else:
        if allow is not None and not any(rule.lists(host) for rule in _rules_for(allow, port)):
            raise _not_listed(allow, host, port)
        found = await _look_up(host)
    return found if allow is None else permitted(allow, host, port, found)


async def _look_up(host: str) -> list[str]:
    try:
        answers = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError:
        raise Unresolved(f"the name {host} does not resolve") from None
    return list(dict.fromkeys(str(answer[4][0]) for answer in answers))


def _rules_for(allow: Sequence[str], port: int) -> list[_Rule]:
    return [rule for rule in map(_rule, allow) if port in rule.ports]


def _not_listed(allow: Sequence[str], host: str, port: int) -> AccessDenied:
    return AccessDenied(
        f"An agent may not use {endpoint(host, port)}. The connection's `allow` lists: "
        f"{', '.join(allow) or 'nothing'}. Only the user can add to it."
    )


def _literal(host: str) -> Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def _is_local(host: str) -> bool:
    """Whether the host needs no DNS. Names under `localhost` are loopback by RFC 6761."""
    return _literal(host) is not None or f".{host}".endswith(".localhost")


def _unwrapped(address: Address) -> Address:
    """The IPv4 address that an IPv6 address stands for, if any."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def _is_public(address: Address) -> bool:
    site_local = isinstance(address, IPv6Address) and address.is_site_local
    special = address.is_multicast or address.is_reserved or site_local
    return address.is_global and not special and not any(address in each for each in _METADATA)
