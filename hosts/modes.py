"""What a wake's mode allows in the Turn that it starts."""

from collections.abc import Set

from wakeon.messages.request import Mode
from wakeon.messages.wake import Wake
from wakeon.policy import Allow, Policy
from wakeon.tools import CANCEL, LIST, WAIT

WAIT_TOOLS = (WAIT, LIST, CANCEL)

_STRICTEST_FIRST: tuple[Mode, ...] = ("notify", "analyze", "continue")


class Granted(Policy):
    """For a Host whose own code, and so its user, chose the mode `continue`."""

    def may_act(self, wake: Wake) -> Allow:
        return Allow()


def may_use(tool: str, mode: Mode, read_only: Set[str]) -> bool:
    """Ask when listing a Turn's tools and again at each call: a model can name an unlisted one.

    `read_only` holds the names of the tools that change nothing, whatever their arguments.
    """
    return mode == "continue" or (mode == "analyze" and (tool in read_only or tool in WAIT_TOOLS))


def stricter(granted: Mode, *current: Mode) -> Mode:
    """The mode for a new wait, so that a read-only Turn cannot gain rights by waiting again."""
    return min([granted, *current], key=_STRICTEST_FIRST.index)
