"""The methods of the socket protocol. docs/protocol.md describes them."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import TYPE_CHECKING, Any, TypeVar

from wakeon import __version__
from wakeon.hosts.agents import tools as agent_tools
from wakeon.hosts.agents.host import NAME as AGENTS
from wakeon.hosts.daemon.client import PROTOCOL
from wakeon.hosts.daemon.peer import Peer
from wakeon.messages.base import Model
from wakeon.messages.errors import RequestRefused
from wakeon.messages.request import Caller, Identifier
from wakeon.sources import describe_sources

if TYPE_CHECKING:
    from wakeon.hosts.daemon.server import Daemon

M = TypeVar("M", bound=Model)
Handler = Callable[["Daemon", Peer, M], Awaitable[Any]]

METHODS: dict[str, tuple[type[Model], Handler[Any]]] = {}


def method(name: str, params: type[M]) -> Callable[[Handler[M]], Handler[M]]:
    def add(handler: Handler[M]) -> Handler[M]:
        METHODS[name] = (params, handler)
        return handler

    return add


class Nothing(Model):
    pass


# A client of any version must be able to ask, so unknown fields are ignored here alone.
class Hello(Model, extra="ignore"):
    environ: dict[str, str] | None = None


class Attach(Model):
    name: Identifier


class Register(Model):
    request: Any
    caller: Caller
    key: str | None = None


class CallTool(Model):
    name: str
    arguments: dict[str, Any]
    caller: Caller
    key: str | None = None


class Send(Model):
    name: str
    payload: Any = None
    key: str | None = None


class Wait(Model):
    subscription_id: str
    caller: Caller | None = None


class Listing(Model):
    session_id: str | None = None
    finished: bool = False
    limit: int = 100


class Session(Model):
    session_id: Identifier


class Waiting(Session):
    goal_id: str | None = None


class Knock(Session):
    turn_id: Identifier


class Listen(Session):
    pid: int
    seconds: float


@method("hello", Hello)
async def hello(daemon: "Daemon", peer: Peer, params: Hello) -> Any:
    peer.environ = params.environ or {}
    daemon.environ.borrow(peer.environ)
    await daemon.reload_config()
    return _identity(daemon)


@method("stop", Hello)
async def stop(daemon: "Daemon", peer: Peer, params: Hello) -> Any:
    await daemon.stop()
    return _identity(daemon)


@method("attach", Attach)
async def attach(daemon: "Daemon", peer: Peer, params: Attach) -> None:
    daemon.router.attach(params.name, peer)
    await daemon.waits.session_idle()


@method("register", Register)
async def register(daemon: "Daemon", peer: Peer, params: Register) -> Any:
    return await daemon.waits.register(params.request, routed(params.caller, peer), key=params.key)


@method("tools", Nothing)
async def tools(daemon: "Daemon", peer: Peer, params: Nothing) -> Any:
    return await daemon.waits.tool_definitions()


@method("callTool", CallTool)
async def call_tool(daemon: "Daemon", peer: Peer, params: CallTool) -> Any:
    caller = routed(params.caller, peer)
    return await daemon.waits.call_tool(params.name, params.arguments, caller, key=params.key)


@method("commandHosts", Nothing)
async def command_hosts(daemon: "Daemon", peer: Peer, params: Nothing) -> Any:
    return [*daemon.config.hosts]


@method("agentTools", Nothing)
async def agent_tool_definitions(daemon: "Daemon", peer: Peer, params: Nothing) -> Any:
    return await agent_tools.definitions(daemon.agents)


@method("agentCallTool", agent_tools.Call)
async def agent_call_tool(daemon: "Daemon", peer: Peer, params: agent_tools.Call) -> Any:
    if (host := params.caller.host) not in (None, AGENTS, *daemon.config.hosts):
        raise RequestRefused(f"No wake could arrive: {daemon.home.config} has no [hosts.{host}].")
    return await agent_tools.call(daemon.agents, params)


@method("agentKnock", Knock)
async def agent_knock(daemon: "Daemon", peer: Peer, params: Knock) -> Any:
    return await daemon.agents.knock(params.session_id, params.turn_id)


@method("agentListen", Listen)
async def agent_listen(daemon: "Daemon", peer: Peer, params: Listen) -> Any:
    return await daemon.agents.await_due(params.session_id, params.pid, params.seconds)


@method("signal", Send)
async def signal(daemon: "Daemon", peer: Peer, params: Send) -> Any:
    return await daemon.waits.signal(params.name, params.payload, key=params.key)


@method("follow", Wait)
async def follow(daemon: "Daemon", peer: Peer, params: Wait) -> Any:
    async with aclosing(daemon.waits.follow(params.subscription_id, params.caller)) as views:
        async for view in views:
            if view.is_open:
                await peer.notify("progress", view)
    return view


@method("list", Listing)
async def listing(daemon: "Daemon", peer: Peer, params: Listing) -> Any:
    waits = daemon.waits
    return await waits.list_waits(params.session_id, finished=params.finished, limit=params.limit)


@method("waiting", Waiting)
async def waiting(daemon: "Daemon", peer: Peer, params: Waiting) -> Any:
    return await daemon.waits.waiting(params.session_id, params.goal_id)


@method("status", Nothing)
async def status(daemon: "Daemon", peer: Peer, params: Nothing) -> Any:
    return _identity(daemon) | (await daemon.waits.status()).model_dump()


@method("sources", Nothing)
async def sources(daemon: "Daemon", peer: Peer, params: Nothing) -> Any:
    return await asyncio.to_thread(describe_sources, daemon.waits.catalog)


def _forward(name: str, params: type[M], call: Callable[["Daemon", M], Awaitable[Any]]) -> None:
    method(name, params)(lambda daemon, peer, given: call(daemon, given))


_forward("show", Wait, lambda d, p: d.waits.show(p.subscription_id, p.caller))
_forward("cancel", Wait, lambda d, p: d.waits.cancel(p.subscription_id, p.caller))
_forward("pause", Wait, lambda d, p: d.waits.pause(p.subscription_id, p.caller))
_forward("resume", Wait, lambda d, p: d.waits.resume(p.subscription_id, p.caller))
_forward("confirm", Wait, lambda d, p: d.waits.confirm(p.subscription_id, p.caller))
_forward("redeliver", Wait, lambda d, p: d.waits.redeliver(p.subscription_id, p.caller))
_forward("collect", Wait, lambda d, p: d.waits.collect(p.subscription_id, p.caller))
_forward("sessionIdle", Session, lambda d, p: d.waits.session_idle(p.session_id))
_forward("personSpoke", Session, lambda d, p: d.waits.person_spoke(p.session_id))
_forward("deleteSession", Session, lambda d, p: d.waits.delete_session(p.session_id))


def routed(caller: Caller, peer: Peer) -> Caller:
    """The caller with the name of the Host that will get its wake."""
    if caller.host is not None:
        return caller
    if peer.host_name is None:
        raise RequestRefused("No Host would get this wake: `attach` first, or set `caller.host`.")
    return caller.model_copy(update={"host": peer.host_name})


def _identity(daemon: "Daemon") -> dict[str, Any]:
    return {
        "protocol": PROTOCOL,
        "version": __version__,
        "pid": os.getpid(),
        "socket": str(daemon.home.socket),
        "store": str(daemon.home.store),
        "config": str(daemon.home.config),
    }
