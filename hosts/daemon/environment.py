"""The variables that clients lend to the daemon."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

# These choose a cluster, a store or an index, so their absence means something too.
_CHOICES = ("KUBECONFIG", "AWS_", "PIP_", "NPM_CONFIG_", "DOCKER_CONFIG")


class Environment(Mapping[str, str]):
    """A token that any client lent stays. A choice holds only until the next client's."""

    def __init__(self, own: Mapping[str, str]) -> None:
        self._shared = dict(own)
        self._in_use: ContextVar[list[dict[str, str]] | None] = ContextVar("lent", default=None)

    def borrow(self, lent: Mapping[str, str]) -> None:
        self._shared = self._with(lent)

    @contextmanager
    def of(self, lent: Mapping[str, str]) -> Iterator[None]:
        """Serve one call from its own client's variables, whoever else connects meanwhile."""
        holder = [self._with(lent)]
        token = self._in_use.set(holder)
        try:
            yield
        finally:
            # An actor that was started during the call has a copy of the context.
            holder.clear()
            self._in_use.reset(token)

    def __getitem__(self, name: str) -> str:
        return self._current()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._current())

    def __len__(self) -> int:
        return len(self._current())

    def _current(self) -> dict[str, str]:
        return next(iter(self._in_use.get() or ()), self._shared)

    def _with(self, lent: Mapping[str, str]) -> dict[str, str]:
        if not lent:
            return self._shared
        kept = (each for each in self._shared.items() if not each[0].upper().startswith(_CHOICES))
        return {**dict(kept), **lent}
