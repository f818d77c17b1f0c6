"""The daemon's Host. It passes each wake to the Host that its caller named."""

from typing import Literal

from wakeon.hosts.daemon.peer import Peer
from wakeon.messages.base import Model
from wakeon.messages.errors import RequestRefused
from wakeon.messages.wake import Admission, Admitted, Busy, Refused, Wake
from wakeon.rendering import render

TERMINAL = "terminal"


class Answer(Model):
    answer: Literal["admitted", "busy", "refused"]
    reason: str | None = None


class Router:
    def __init__(self) -> None:
        self._attached: dict[str, Peer] = {}

    def attach(self, name: str, peer: Peer) -> None:
        if name == TERMINAL or self._attached.get(name, peer) is not peer:
            raise RequestRefused(f"A Host named `{name}` is attached already.")
        self.detach(peer)
        self._attached[name], peer.host_name = peer, name

    def detach(self, peer: Peer) -> None:
        if peer.host_name is not None:
            del self._attached[peer.host_name]
            peer.host_name = None

    async def admit(self, wake: Wake) -> Admission:
        name = wake.provenance.caller.host or TERMINAL
        if name == TERMINAL:
            # There is no Turn to start. The result stays in the store for `attach` and `show`.
            return Admitted()
        if (peer := self._attached.get(name)) is None:
            return Busy(f"the Host `{name}` is not attached")
        reply = Answer.model_validate(await peer.ask("admit", {"wake": wake, "text": render(wake)}))
        if reply.answer == "admitted":
            return Admitted()
        kind = Busy if reply.answer == "busy" else Refused
        return kind(reply.reason) if reply.reason else kind()

    def deduplicates(self, wake: Wake) -> bool:
        # A label, because this must be known after a restart and before the Host is back.
        return (wake.provenance.caller.labels or {}).get("deduplicates") != "false"
