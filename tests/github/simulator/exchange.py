"""One request and its answer."""

from dataclasses import dataclass, field


@dataclass
class Request:
    method: str
    base: str
    path: str
    query: dict
    headers: dict
    body: bytes = b""
    token: object = None
    route: str = ""


@dataclass
class Response:
    status: int
    body: object = None
    headers: dict = field(default_factory=dict)


class Refusal(Exception):
    def __init__(self, status, message, headers=None):
        body = {"message": message, "documentation_url": "https://docs.github.com/rest"}
        self.response = Response(status, body, headers or {})


def found(thing):
    if thing is None:
        raise Refusal(404, "Not Found")
    return thing
