"""Who may do what. Each method runs on the event loop, so it must not block."""

from wakeon.adapters.contract import AnyWatch
from wakeon.messages.base import record
from wakeon.messages.request import Caller, Request
from wakeon.messages.wake import Wake


@record
class Allow:
    """Go ahead."""


@record
class Deny:
    reason: str


@record
class Ask:
    """Keep the wait, but observe nothing until the user has agreed to this question."""

    question: str


_ALLOW = Allow()


class Policy:
    """Override the checks that you need.

    They add to the adapters' own, which keep an agent to its workspace, its commands and the
    configured connections.
    """

    def may_register(self, request: Request, caller: Caller) -> Allow | Deny | Ask:
        """Asked before the provider is contacted, and for each member of a group by itself."""
        return _ALLOW

    def may_observe(self, watch: AnyWatch) -> Allow | Deny:
        """Asked at registration and at every look. A later denial ends the wait as `failed`."""
        return _ALLOW

    def may_follow_up(self, wake: Wake) -> Allow | Deny:
        """Asked before each claim. A denial is final, and no Turn starts."""
        return _ALLOW

    def may_act(self, wake: Wake) -> Allow | Deny:
        """Asked before a wake in `continue` mode is claimed. A denial makes it `analyze`.

        The default denies, because only the user can grant it and only the Host knows if they did.
        """
        return Deny("the user has not granted `continue`")
