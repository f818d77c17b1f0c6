"""The Host contract."""

from collections.abc import Awaitable
from typing import Protocol

from wakeon.messages.wake import Admission, Wake


class Host(Protocol):
    """The program that owns Sessions and runs Turns. Only `admit` is required.

    It may also define:

    `admit_together(wakes)`: like `admit`, for the wakes of one Session that are due together.
    They share a `turn_id`, and are offered through this method alone. A wake for which
    `takes_together(wake)` is False comes in a list of its own.

    `deduplicates(wake) -> bool`: False if the Host cannot record the wake's id atomically with
    the Turn. An offer of unknown fate then shows as `uncertain` and is not repeated.

    `changed(change)`: a wait has changed, for a UI. It may be async; if not, it must be quick.

    `gave_up(reason)`: wakeon has stopped working, and refuses calls until it is opened again.
    """

    def admit(self, wake: Wake, /) -> Awaitable[Admission] | Admission:
        """Record one Turn under `wake.id` and return, without waiting for the Turn to run.

        The same wake comes again until it is answered, so an id that is already recorded must
        get `Admitted` and no second Turn. If this is not `async`, it is called in a thread.
        """
