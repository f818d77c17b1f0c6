"""`http`: an endpoint is healthy, or serves a given version, on several looks in a row."""

import asyncio
import json
import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

import httpx
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from wakeon.adapters.allowlist import host_name, is_loopback
from wakeon.adapters.client import Client, Reply, web_url
from wakeon.adapters.client.reply import REDIRECTS
from wakeon.adapters.contract import (
    AccessDenied,
    Caller,
    Condition,
    Context,
    CouldNotLook,
    Pin,
    Quota,
    Resource,
    Satisfied,
    Watch,
)
from wakeon.adapters.probing import PROBE_SECONDS, Probe, ProbeConnection, ProbingAdapter
from wakeon.adapters.tokens import Variable, authorized, secret
from wakeon.adapters.values import ONE_OR_MORE, Text
from wakeon.messages.text import one_line

MAX_JSON_BYTES = 2_000_000
_MAX_VALUE = 200
_HEADERS = {"cache-control": "no-cache", "accept": "*/*"}
_SECRET_PARAMETER = re.compile(
    r"token|secret|passw|signature|credential|api.?key|^(sig|key)$", re.I
)
_SECRET_HEADER = re.compile(r"cookie|authoriz|token|secret|api.?key", re.I)


def _usual_scheme(bare: str) -> str:
    try:
        url = httpx.URL(f"//{bare}")
    except (httpx.InvalidURL, UnicodeError):
        return "https"
    return "https" if url.port == 443 or not (url.port or is_loopback(url.host)) else "http"


def _web_url(text: str) -> str:
    url = web_url(text if re.match(r"\w+://", text) else f"{_usual_scheme(text)}://{text}")
    if url is None:
        raise ValueError("give an http or https address, such as http://localhost:3000/health")
    if url.userinfo or any(map(_SECRET_PARAMETER.search, url.params)):
        raise ValueError(
            "it is stored, so it may hold no password or token; a connection's `token_env` "
            "and `token_urls` can send one"
        )
    return str(url.copy_with(fragment=None, raw_path=url.raw_path))


def _as_text(value: Any) -> Any:
    if isinstance(value, float):
        raise ValueError("put it in quotes, since the numbers 1.1 and 1.10 cannot be told apart")
    return json.dumps(value) if isinstance(value, int) else value


WebUrl = Annotated[Text, AfterValidator(_web_url)]
_Statuses = Annotated[tuple[Annotated[int, Field(ge=200, le=599)], ...], ONE_OR_MORE]
_Value = Annotated[str, Field(min_length=1, max_length=_MAX_VALUE), BeforeValidator(_as_text)]


class Endpoint(Resource):
    url: WebUrl


class Ready(Condition):
    """It answers as expected several times in a row."""

    type: Literal["ready"] = "ready"
    status: _Statuses | None = Field(None, min_length=1, max_length=20, description="Default 2xx.")
    field: _Value | None = Field(None, description="In the JSON, as in build.version.")
    header: _Value | None = None
    equals: _Value | None = Field(None, description="The field's or header's whole value.")
    consecutive: int = Field(3, ge=1, le=100)

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if (self.field is not None) + (self.header is not None) != (self.equals is not None):
            raise ValueError("`equals` goes with exactly one of `field` and `header`")
        if self.field and re.search(r"^\$[.\[]|^\.|[\[*]", self.field):
            raise ValueError("`field` is names joined by dots, such as build.version; no JSONPath")
        if self.header and not re.fullmatch(r"[\w-]+", self.header, re.ASCII):
            raise ValueError("`header` is a name alone, such as X-Version")
        if self.header and _SECRET_HEADER.search(self.header):
            raise ValueError("`header` cannot be one that carries a secret, since it is stored")
        return self


class HttpConnection(ProbeConnection):
    token_env: Variable | None = None
    # Only these very addresses are sent the token, so no caller chooses where it goes.
    token_urls: tuple[WebUrl, ...] = ()

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if bool(self.token_env) != bool(self.token_urls):
            raise ValueError("`token_env` and `token_urls` go together")
        return self


class _Prober(Client):
    """A new connection each time, since a kept one would stick to one backend of a balancer."""

    def __init__(self, url: str, context: Context[HttpConnection]) -> None:
        super().__init__(url, context.now, seconds=PROBE_SECONDS, keep_alive=False)
        variable = context.settings.token_env if url in context.settings.token_urls else None
        self._token = variable and secret(context.environ, variable)

    async def credentials(self, request: httpx.Request) -> Mapping[str, str]:
        return authorized(self._token and f"Bearer {self._token}")

    async def check(self, reply: Reply, quota: Quota | None) -> None:
        """Here every status is an answer."""

    def redacted(self, value: str | None) -> str | None:
        """An endpoint can repeat the token, and what it says is stored."""
        return value.replace(self._token, "…") if value and self._token else value


class HttpAdapter(ProbingAdapter[Endpoint, Ready, HttpConnection]):
    """A web endpoint."""

    source = "http"
    resource = Endpoint
    conditions = (Ready,)
    settings = HttpConnection
    example: ClassVar = {
        "resource": {"url": "https://staging.example.com/health"},
        "condition": {"type": "ready", "field": "version", "equals": "1.4.2"},
    }

    def target(self, resource: Endpoint) -> tuple[str, int]:
        url = httpx.URL(resource.url)
        return host_name(url.host), url.port or (443 if url.scheme == "https" else 80)

    def looks_needed(self, condition: Ready) -> int:
        return condition.consecutive

    def lane(self, watch: Watch[Endpoint, Ready]) -> Hashable:
        """A body that is too large or never ends must not hold up the waits that ignore it."""
        return super().lane(watch), watch.condition.field is None

    async def pin(self, resource: Endpoint, condition: Ready, caller: Caller) -> Pin:
        await self.authorise(resource, caller)
        _Prober(resource.url, self.context)  # This refuses if the token is missing.
        wanted = "be ready" if condition.equals is None else f"serve {condition.equals}"
        return Pin(resource.url, f"{resource.url} to {wanted}")

    async def probe(
        self, watches: Sequence[Watch[Endpoint, Ready]], addresses: list[str] | None
    ) -> Probe:
        url = watches[0].key
        fields = {watch.condition.field for watch in watches if watch.condition.field}
        client = _Prober(url, self.context)
        try:
            reply = await client.get(
                url,
                headers=_HEADERS,
                redirects=False,
                connect_to=addresses,
                max_bytes=MAX_JSON_BYTES,
                keep_tail=None if fields else 0,
            )
        except AccessDenied:
            raise
        except CouldNotLook as error:
            return Probe(str(error))
        finally:
            await client.close()
        values = await asyncio.to_thread(_values, reply.body, fields) if fields else {}
        values = values and {name: client.redacted(each) for name, each in values.items()}
        wanted = {watch.condition.header for watch in watches if watch.condition.header}
        headers = {name: client.redacted(reply.headers.get(name)) for name in wanted}
        facts = {"status": reply.status, "headers": headers, "fields": values}
        rest = client.retry_after(reply) if reply.status in (429, 503) else None
        return Probe(facts=facts, rest=rest or 0)

    def judge(self, watch: Watch[Endpoint, Ready], facts: Mapping[str, Any]) -> Satisfied | str:
        wanted, status = watch.condition, facts["status"]
        if status not in (wanted.status or range(200, 300)):
            is_redirect = status in REDIRECTS
            return f"HTTP {status}" + (", a redirect, which is not followed" if is_redirect else "")
        evidence = {"url": watch.key, "status": status, "looksInARow": wanted.consecutive}
        if wanted.equals is None:
            return Satisfied(f"{watch.key} is ready (HTTP {status})", "success", evidence)

        kind, name = ("header", wanted.header) if wanted.header else ("field", wanted.field)
        if facts[f"{kind}s"] is None:
            return f"HTTP {status}, but the body is not JSON"
        if (value := facts[f"{kind}s"].get(name)) is None:
            return f"HTTP {status}, but no value in the {kind} {name}"
        if value != wanted.equals:
            return f"{name} is {one_line(value, 80)}, not {wanted.equals}"
        evidence |= {kind: name, "value": value}
        return Satisfied(f"{watch.key} serves {name} {value}", "success", evidence, value)


def _values(body: bytes, fields: Collection[str]) -> dict[str, str | None] | None:
    """The fields' values as they are written, or None if the body is not JSON."""
    try:
        data = json.loads(body, parse_int=str, parse_float=str, parse_constant=str)
    except (ValueError, RecursionError):
        return None
    return {field: _value_at(data, field) for field in fields}


def _value_at(data: Any, path: str) -> str | None:
    while isinstance(data, dict) and path not in data and "." in path:
        name, _, path = path.partition(".")
        data = data.get(name)
    value = _as_text(data.get(path)) if isinstance(data, dict) else None
    return value[: _MAX_VALUE + 1] if isinstance(value, str) else None
