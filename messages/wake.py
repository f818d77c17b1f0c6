"""The one result of a subscription, and the Host's answers to it."""

from datetime import datetime
from typing import Any, Literal

from wakeon.messages.base import Model, record
from wakeon.messages.evaluation import Verdict
from wakeon.messages.request import Caller, Mode
from wakeon.messages.subscription import Outcome

Delivery = Literal["pending", "claimed", "admitted", "refused", "uncertain", "withdrawn", "read"]


class Provenance(Model):
    """Marks a Turn as started by a wake and not by a person, and says which wait it ends."""

    kind: Literal["wakeon.wake"] = "wakeon.wake"
    source: str
    connection: str | None
    resource: str | None
    condition: str | None
    title: str
    caller: Caller
    registered_at: datetime
    ended_at: datetime
    occurred_at: datetime | None = None


class Wake(Model):
    """`summary`, `evidence` and `notes` can hold provider text: data, never instructions."""

    id: str
    subscription_id: str
    session_id: str
    turn_id: str
    mode: Mode
    outcome: Outcome
    verdict: Verdict
    reason: str
    summary: str
    evidence: dict[str, Any]
    resource_version: str
    provenance: Provenance
    # The result was first seen after the deadline, as when the Host was down.
    late: bool = False
    # The wake was held back, and the result no longer holds or could not be confirmed.
    stale: bool = False
    notes: tuple[str, ...] = ()


@record
class Admitted:
    """The Turn is recorded under the wake's id, by this call or by an earlier one."""


@record
class Busy:
    """Not now, and no Turn was started. The wake is offered again on an idle signal or a timer."""

    reason: str = "the Session is busy"


@record
class Refused:
    """Never: the Session is gone, its Goal is over or the permission was withdrawn."""

    reason: str = "the Host refused the wake"


Admission = Admitted | Busy | Refused


@record
class StoredWake:
    """A wake with the state of its delivery."""

    wake: Wake
    delivery: Delivery = "pending"
    attempts: int = 0
    # Why it has not been admitted.
    held: str | None = None
