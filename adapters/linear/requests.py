"""What a Linear wait names."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from wakeon.adapters.contract import Condition, Resource
from wakeon.adapters.linear.api import UUID
from wakeon.adapters.targets import Address, Patterns
from wakeon.adapters.tokens import TokenConnection, Variable
from wakeon.adapters.values import ONE_OR_MORE, Text

_IDENTIFIER = re.compile(r"(?:\S*/issue/|#)?([A-Z0-9]{1,20}-[0-9]{1,9})(?:[/?#]\S*)?", re.I | re.A)


def _reference(text: str) -> str:
    if re.fullmatch(UUID, text.lower()):
        return text.lower()
    if found := _IDENTIFIER.fullmatch(text):
        return found[1].upper()
    raise ValueError("give an identifier such as ENG-123, the issue's link or its UUID")


class IssueReference(Resource):
    issue: Annotated[Text, AfterValidator(_reference)] = Field(description="ENG-123 or a link.")


class Assigned(Condition):
    """It has an assignee or a delegate."""

    type: Literal["assigned"] = "assigned"
    to: Text | None = Field(None, description="An e-mail, a name or `me`.")
    changed: bool = Field(False, description="Only someone new counts.")


class StateReached(Condition):
    """It reaches one of these states; with none given, its state changes."""

    type: Literal["state"] = "state"
    to: Annotated[tuple[Text, ...], ONE_OR_MORE] = Field(
        (), max_length=20, description="Names, or types such as completed."
    )


class Unblocked(Condition):
    """No open issue blocks it."""

    type: Literal["unblocked"] = "unblocked"


LinearCondition = Assigned | StateReached | Unblocked


class LinearConnection(TokenConnection):
    api_url: Address = "https://api.linear.app/graphql"
    token_env: Variable = "LINEAR_API_KEY"
    # The keys of the teams whose issues agents may name.
    teams: Patterns = ("*",)
