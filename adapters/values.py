"""Forms that people and models give a request's values in."""

from pydantic import BeforeValidator

# For a list parameter: one value stands for a list of one.
ONE_OR_MORE = BeforeValidator(lambda given: [given] if isinstance(given, str | int) else given)
