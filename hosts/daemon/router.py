"""The daemon's Host. It passes each wake to the Host that its caller named."""

from collections.abc import Mapping, Sequence
from typing import Literal

from wakeon.hosts.agents import host as agents
from wakeon.hosts.command import CommandHost
from wakeon.hosts.daemon.peer import Peer
from wakeon.messages.base import Model
from wakeon.messages.errors import RequestRefused
from wakeon.messages.views import Change
from wakeon.messages.wake import Admission, Admitted, Busy, Refused, Wake
from wakeon.policy import Allow, Deny, Policy
from wakeon.rendering import render

TERMINAL = "terminal"


class Answer(Model):
    answer: Literal["admitted", "busy", "refused"]
    reason: str | None = None


class DaemonPolicy(Policy):
    def may_act(self, wake: Wake) -> Allow | Deny:
        # The agents' Host checks the grant itself, at the gate and together with the worktree.
        return Allow() if _host_name(wake) == agents.NAME else super().may_act(wake)


class Router:
    def __init__(self, agent_host: agents.AgentHost) -> None:
        self._agents = agent_host
        self.commands: Mapping[str, CommandHost] = {}
        self._attached: dict[str, Peer] = {}

    def attach(self, name: str, peer: Peer) -> None:
        if self._is_built_in(name) or self._attached.get(name, peer) is not peer:
            raise RequestRefused(f"A Host named `{name}` is attached already.")
        self.detach(peer)
        self._attached[name], peer.host_name = peer, name

    def detach(self, peer: Peer) -> None:
        if peer.host_name is not None:
            del self._attached[peer.host_name]
            peer.host_name = None

    async def admit(self, wake: Wake) -> Admission:
        return await self.admit_together([wake])

    async def admit_together(self, wakes: Sequence[Wake]) -> Admission:
        name = _host_name(wakes[0])
        if name == agents.NAME:
            return await self._agents.admit_together(wakes)
        if name == TERMINAL:
            # There is no Turn to start. The result stays in the store for `attach` and `show`.
            return Admitted()
        if command := self.commands.get(name):
            return await command.admit_together(wakes)
        if (peer := self._attached.get(name)) is None:
            return Busy(f"the Host `{name}` is not attached, nor under [hosts] in config.toml")
        (wake,) = wakes
        reply = Answer.model_validate(await peer.ask("admit", {"wake": wake, "text": render(wake)}))
        if reply.answer == "admitted":
            return Admitted()
        kind = Busy if reply.answer == "busy" else Refused
        return kind(reply.reason) if reply.reason else kind()

    def takes_together(self, wake: Wake) -> bool:
        return self._is_built_in(_host_name(wake))

    def changed(self, change: Change) -> None:
        self._agents.changed(change)

    def deduplicates(self, wake: Wake) -> bool:
        if _host_name(wake) in self.commands:
            return False
        # A label, because this must be known after a restart and before the Host is back.
        return (wake.provenance.caller.labels or {}).get("deduplicates") != "false"

    def _is_built_in(self, name: str) -> bool:
        return name in (TERMINAL, agents.NAME) or name in self.commands


def _host_name(wake: Wake) -> str:
    return wake.provenance.caller.host or TERMINAL
