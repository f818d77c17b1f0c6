"""Forms that people and models give a request's values in."""

from typing import Annotated

from pydantic import BeforeValidator, StringConstraints

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4096)]
# For a list parameter: one value stands for a list of one.
ONE_OR_MORE = BeforeValidator(lambda given: [given] if isinstance(given, str | int) else given)
