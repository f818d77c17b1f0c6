"""A provider whose resources a test sets by hand."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from wakeon.adapters.contract import (
    Adapter,
    Allowance,
    AnyAdapter,
    Caller,
    Condition,
    Connection,
    Context,
    Evaluation,
    Invalidated,
    Pending,
    Pin,
    Resource,
    Satisfied,
    Verdict,
    Watch,
)
from wakeon.testing.idle import hang


class Thing(Resource):
    name: str


class Ready(Condition):
    """The test has finished it."""

    type: Literal["ready"] = "ready"


class FakeProvider:
    """The source `fake`. Pass `adapters=[provider.adapter]`; it outlives restarts of the system."""

    def __init__(self, *, allowance: Allowance | None = None) -> None:
        self.allowance = allowance
        self.states: dict[str, Evaluation] = {}
        # An exception here is raised by each read of that resource, and a name here hangs it.
        self.errors: dict[str, BaseException] = {}
        self.hanging: set[str] = set()
        # Each read's resource and time.
        self.reads: list[tuple[str, float]] = []
        self.context: Context[Connection] | None = None
        self.adapter: type[AnyAdapter] = type("FakeAdapter", (_FakeAdapter,), {"provider": self})

    @staticmethod
    def request(name: str = "job", **fields: Any) -> dict[str, Any]:
        ready = {"type": "ready"}
        return {"source": "fake", "resource": {"name": name}, "condition": ready, **fields}

    def set(self, name: str, state: Evaluation, *, hint: bool = True) -> None:
        self.states[name] = state
        if hint:
            self.hint(name)

    def finish(self, name: str = "job", verdict: Verdict = "success", *, hint: bool = True) -> None:
        done = Satisfied(f"{name} is done", verdict, {"name": name}, "done", f"{name} finished")
        self.set(name, done, hint=hint)

    def invalidate(self, name: str = "job", *, hint: bool = True) -> None:
        self.set(name, Invalidated(f"{name} was superseded"), hint=hint)

    def hint(self, name: str = "job") -> None:
        if self.context is not None:
            self.context.hint(name)


class _FakeAdapter(Adapter[Thing, Ready, Connection]):
    provider: FakeProvider
    source = "fake"
    resource = Thing
    conditions = (Ready,)
    settings = Connection
    example: ClassVar = {"resource": {"name": "job"}, "condition": {"type": "ready"}}
    local = True

    def __init__(self, context: Context[Connection]) -> None:
        super().__init__(context)
        self.provider.context = context

    async def pin(self, resource: Thing, condition: Ready, caller: Caller) -> Pin:
        return Pin(resource.name, resource.name)

    async def read(self, key: str, watches: Sequence[Watch[Thing, Ready]]) -> Evaluation:
        provider = self.provider
        if provider.allowance is not None:
            await self.context.quota("fake", provider.allowance).spend()
        provider.reads.append((key, self.context.now()))
        if key in provider.hanging:
            await hang()
        if key in provider.errors:
            raise provider.errors[key]
        return provider.states.get(key, Pending("not ready"))

    def evaluate(self, watch: Watch[Thing, Ready], snapshot: Evaluation) -> Evaluation:
        return snapshot
