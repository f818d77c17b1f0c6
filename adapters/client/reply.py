"""A whole answer, and the means to parse it that fail as `CouldNotLook`."""

import json
from dataclasses import dataclass
from functools import cache, reduce
from operator import getitem
from typing import Any, TypeVar

import httpx
from pydantic import BaseModel, TypeAdapter

from wakeon.adapters.contract import CouldNotLook

T = TypeVar("T")

REDIRECTS = (301, 302, 303, 307, 308)


class Payload(BaseModel, frozen=True, defer_build=True):
    """The base for a provider's JSON: fields that are not declared are ignored."""


@dataclass(frozen=True)
class Reply:
    status: int
    headers: httpx.Headers
    body: bytes
    url: httpx.URL
    # The server answered 304, and this is the reply that its ETag stands for.
    unchanged: bool = False

    def json(self) -> Any:
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            raise CouldNotLook(f"{self.url.host} did not answer with JSON") from None

    def parse(self, shape: type[T], *path: str) -> T:
        """The body, or its part at `path`, as a `Payload` or any type that pydantic knows."""
        validator: TypeAdapter[T] = _validator(shape)  # type: ignore[arg-type]
        try:
            if path:
                return validator.validate_python(reduce(getitem, path, self.json()))
            return validator.validate_json(self.body)
        except (ValueError, LookupError, TypeError):
            raise CouldNotLook(f"{self.url.host} answered in an unexpected form") from None

    def ok(self) -> "Reply":
        if not 200 <= self.status < 300:
            raise CouldNotLook(f"{self.url.host} answered HTTP {self.status}")
        return self

    @property
    def media_type(self) -> str:
        given: str = self.headers.get("content-type", "")
        return given.partition(";")[0].strip().lower()

    @property
    def is_redirect(self) -> bool:
        return self.status in REDIRECTS and "location" in self.headers

    @property
    def next_page(self) -> httpx.URL | None:
        link = httpx.Response(self.status, headers={"link": self.headers.get("link", "")}).links
        try:
            return self.url.join(link["next"]["url"]) if "next" in link else None
        except (httpx.InvalidURL, ValueError):
            raise CouldNotLook(f"{self.url.host} links to a page that is not a URL") from None


@cache
def _validator(shape: type[Any]) -> TypeAdapter[Any]:
    return TypeAdapter(shape)
