"""`tcp`: a port accepts a connection. Nothing is sent on it."""

import asyncio
import errno
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field

from wakeon.adapters.allowlist import endpoint, host_name, resolve
from wakeon.adapters.contract import Caller, Condition, Pin, Resource, Satisfied, Watch
from wakeon.adapters.probing import PROBE_SECONDS, Probe, ProbeConnection, ProbingAdapter

_MAX_ADDRESSES = 8


class Port(Resource):
    host: Annotated[str, Field(max_length=300), AfterValidator(host_name)]
    port: int = Field(ge=1, le=65_535)


class Open(Condition):
    """It accepts a connection."""

    type: Literal["open"] = "open"


class TcpAdapter(ProbingAdapter[Port, Open, ProbeConnection]):
    """A TCP port."""

    source = "tcp"
    resource = Port
    conditions = (Open,)
    settings = ProbeConnection
    example: ClassVar = {
        "resource": {"host": "localhost", "port": 5432},
        "condition": {"type": "open"},
    }

    def target(self, resource: Port) -> tuple[str, int]:
        return resource.host, resource.port

    async def pin(self, resource: Port, condition: Open, caller: Caller) -> Pin:
        await self.authorise(resource, caller)
        key = endpoint(resource.host, resource.port)
        return Pin(key, f"{key} to accept connections")

    async def probe(
        self, watches: Sequence[Watch[Port, Open]], addresses: list[str] | None
    ) -> Probe:
        host, port = self.target(watches[0].resource)
        addresses = (addresses or await resolve(host, port, None))[:_MAX_ADDRESSES]
        failures = []
        for address in addresses:
            if (failure := await _connect(address, port, PROBE_SECONDS / len(addresses))) is None:
                return Probe(facts={"host": host, "port": port, "address": address})
            failures.append(failure)
        return Probe(failures[0])

    def judge(self, watch: Watch[Port, Open], facts: Mapping[str, Any]) -> Satisfied:
        return Satisfied(f"{watch.key} accepts connections", "success", dict(facts))


async def _connect(address: str, port: int, seconds: float) -> str | None:
    """Why the connection failed, or None."""
    try:
        async with asyncio.timeout(seconds):
            loop = asyncio.get_running_loop()
            transport, _ = await loop.create_connection(asyncio.Protocol, address, port)
    except TimeoutError:
        return "no answer"
    except ConnectionRefusedError:
        return "connection refused"
    except OSError as error:
        return f"no connection ({errno.errorcode.get(error.errno or 0, 'unknown cause')})"
    # The kernel may pick the very port as the source, and the socket then connects to itself.
    is_echo = transport.get_extra_info("sockname") == transport.get_extra_info("peername")
    transport.close()
    return "connection refused" if is_echo else None
