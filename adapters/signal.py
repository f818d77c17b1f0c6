"""`signal`: a named event that a Host, a script or a person sends."""

import secrets
import time
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, StringConstraints
from pydantic_core import to_json

from wakeon.adapters.contract import (
    Adapter,
    Batch,
    Caller,
    Condition,
    Connection,
    Evaluation,
    Event,
    Pending,
    Pin,
    RequestRefused,
    Resource,
    Satisfied,
    Watch,
)
from wakeon.messages.base import freeze, thaw, utc
from wakeon.messages.validation import check_key, parse

MAX_PAYLOAD_BYTES = 8_192

_NOT_YET = Pending("no signal yet")


class Signal(Resource):
    name: Annotated[str, StringConstraints(strip_whitespace=True)] = Field(
        min_length=1, max_length=200
    )


class Received(Condition):
    """The signal is sent after this call."""

    type: Literal["received"] = "received"


class SignalAdapter(Adapter[Signal, Received, Connection]):
    """A named event that the Host, a script or a person sends."""

    source = "signal"
    resource = Signal
    conditions = (Received,)
    settings = Connection
    example: ClassVar = {"resource": {"name": "deploy-approved"}, "condition": {"type": "received"}}
    local = True
    lasting = True
    polls = False
    batch_size = 128
    concurrency = 2

    async def send(self, name: str, payload: Any, key: str | None) -> bool:
        name = parse(Signal, {"name": name}).name
        if key is not None:
            check_key(key)
        try:
            encoded = to_json(payload, inf_nan_mode="null")
            if len(encoded) > MAX_PAYLOAD_BYTES:
                raise RequestRefused(
                    f"The payload has {len(encoded)} bytes of JSON, and the limit is "
                    f"{MAX_PAYLOAD_BYTES}. Send a path or an id in its place."
                )
            data = thaw(encoded.decode())
        except ValueError:
            raise RequestRefused("A signal's payload must be JSON data.") from None
        # Time first keeps new rows together in the store's index.
        event_id = freeze([name, key]) if key else f"{time.time_ns():x}{secrets.token_hex(8)}"
        return await self.context.events.append(name, event_id, data)

    async def pin(self, resource: Signal, condition: Received, caller: Caller) -> Pin:
        baseline = await self.context.events.position()
        return Pin(resource.name, f"signal {resource.name}", baseline, progress=_NOT_YET.progress)

    async def read_many(self, batch: Batch[Signal, Received]) -> Mapping[str, Any]:
        marks = list({(key, watch.pinned) for key, watches in batch.items() for watch in watches})
        events = dict(zip(marks, await self.context.events.first_after(marks), strict=True))
        return dict.fromkeys(batch, events)

    def evaluate(
        self, watch: Watch[Signal, Received], snapshot: Mapping[tuple[str, int], Event | None]
    ) -> Evaluation:
        event = snapshot[watch.key, watch.pinned]
        if event is None:
            return _NOT_YET
        return Satisfied(
            f"Received the signal {watch.key}",
            evidence={
                "name": watch.key,
                "payload": event.payload,
                "sentAt": utc(event.seen_at).isoformat(),
            },
            version=str(event.position),
            occurred_at=event.seen_at,
        )
