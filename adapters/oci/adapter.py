"""`oci`: an image, chart or other artifact in an OCI registry."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, Self

import httpx
from pydantic import AfterValidator, Field, model_validator

from wakeon.adapters.allowlist import is_loopback
from wakeon.adapters.contract import (
    AccessDenied,
    Adapter,
    Caller,
    Condition,
    Connection,
    Context,
    Evaluation,
    Pending,
    Pin,
    RequestRefused,
    Resource,
    Satisfied,
    Watch,
)
from wakeon.adapters.memo import Memo
from wakeon.adapters.oci.logins import docker_login
from wakeon.adapters.oci.reference import Reference, parse_reference
from wakeon.adapters.oci.registry import Hidden, Manifest, Registry
from wakeon.adapters.targets import Address, Patterns, address, check_allowed, check_unchanged
from wakeon.adapters.tokens import Variable, basic, secret
from wakeon.adapters.values import Text

_PING_SECONDS = 60


class Image(Resource):
    image: Annotated[Text, AfterValidator(lambda image: str(parse_reference(image)))] = Field(
        description="As for `docker pull`."
    )


class Available(Condition):
    """The tag exists, and has the digest if the name gives one."""

    type: Literal["available"] = "available"


class Moved(Condition):
    """The tag points to another digest than at this call."""

    type: Literal["moved"] = "moved"


class OciConnection(Connection):
    registry_url: Address | None = None
    username: Text | None = None
    password_env: Variable | None = None
    # A token service on another origin that may be given the credential.
    token_url: Address | None = None
    repositories: Patterns = ("*",)

    @model_validator(mode="after")
    def _whole_login(self) -> Self:
        if bool(self.username) != bool(self.password_env):
            raise ValueError("Set both `username` and `password_env`, or neither")
        if (self.username or self.token_url) and not self.registry_url:
            raise ValueError("Set `registry_url`, so that the credential goes nowhere else")
        return self


class OciAdapter(Adapter[Image, Condition, OciConnection]):
    """A container image or other artifact in an OCI registry."""

    source = "oci"
    resource = Image
    conditions = (Available, Moved)
    settings = OciConnection
    example: ClassVar = {
        "resource": {"image": "registry.example.com/shop/web:1.4.2"},
        "condition": {"type": "available"},
    }

    def __init__(self, context: Context[OciConnection]) -> None:
        super().__init__(context)
        self._registries: dict[str, Registry] = {}
        self._pings = Memo[bool](context.now)
        self._baselines = Memo[Manifest | None](context.now)

    async def pin(self, resource: Image, condition: Condition, caller: Caller) -> Pin:
        image = parse_reference(resource.image)
        url = self._registry_url(image, caller)
        check_allowed(image.repository, self.context.settings.repositories, "repositories", caller)
        if isinstance(condition, Moved) and image.digest:
            raise RequestRefused("A digest never moves. Name only the tag, or use `available`.")
        registry = self._registry(url)
        if not await self._pings.get(url, registry.ping, _PING_SECONDS):
            raise RequestRefused(
                f"{url} does not serve the registry API. If the registry has it on another host, "
                "set that as a connection's `registry_url` and leave the host out of the name."
            )
        image = image._replace(host=registry.host)
        key = f"{url}/{image.repository}/{image.tag or image.digest}"
        baseline = None
        if isinstance(condition, Moved):
            try:
                baseline = await self._baselines.get(key, lambda: _look(registry, image))
            except (AccessDenied, Hidden) as error:
                raise RequestRefused(f"Cannot tell where {image} points now: {error}.") from None
        pinned = {"registry": url, "image": image, "baseline": baseline and baseline.digest}
        return Pin(key, f"image {image}", pinned)

    async def read(self, key: str, watches: Sequence[Watch[Image, Condition]]) -> Manifest | None:
        pinned = watches[0].pinned
        try:
            return await _look(self._registry(pinned["registry"]), Reference(*pinned["image"]))
        except Hidden as error:
            if any(watch.pinned["baseline"] or watch.cursor for watch in watches):
                raise AccessDenied(str(error)) from None
            raise

    def evaluate(self, watch: Watch[Image, Condition], snapshot: Manifest | None) -> Evaluation:
        image, baseline = Reference(*watch.pinned["image"]), watch.pinned["baseline"]
        settings, caller = self.context.settings, watch.caller
        check_unchanged(watch.pinned["registry"], settings.registry_url, "registry_url", caller)
        check_allowed(image.repository, settings.repositories, "repositories", caller)
        # The cursor records that the repository could be read, so a later denial is a real one.
        if snapshot is None:
            return Pending("the tag was removed" if baseline else "not pushed yet", cursor=True)
        digest = snapshot.digest
        if digest == baseline or (image.tag and image.digest not in (None, digest)):
            return Pending(f"the tag points to {digest[:19]}", version=digest, cursor=True)
        name = image._replace(digest=None) if image.tag else image
        evidence = {"image": str(name), "digest": digest, "mediaType": snapshot.media_type}
        if baseline:
            evidence["previousDigest"] = baseline
        summary = f"{name} {'moved to' if baseline else 'is available as'} {digest[:19]}"
        return Satisfied(summary, "success", evidence, digest)

    async def close(self) -> None:
        for registry in self._registries.values():
            await registry.close()

    def _registry_url(self, image: Reference, caller: Caller) -> str:
        configured = self.context.settings.registry_url
        own = httpx.URL(configured).netloc.decode() if configured else None
        if configured and image.host in (None, own):
            return configured
        if image.host is None:
            raise RequestRefused(
                f"`{image}` names no registry, and wakeon has no default one. Begin the name with "
                "the registry's host, or set the connection's `registry_url`."
            )
        if caller.role != "person":
            allowed = f"only {own}" if own else "none, since it has no `registry_url`"
            raise RequestRefused(
                f"An agent cannot name the registry {image.host}. This connection allows {allowed}."
            )
        try:
            url = address(f"https://{image.host}")
        except ValueError:
            raise RequestRefused(f"`{image.host}` is not a valid host and port.") from None
        # As in Docker, a registry on this machine needs no TLS.
        return f"http://{image.host}" if is_loopback(httpx.URL(url).host) else url

    def _registry(self, url: str) -> Registry:
        if url not in self._registries:
            settings = self.context.settings
            token_url = settings.token_url if url == settings.registry_url else None
            self._registries[url] = Registry(url, self.context, lambda: self._login(url), token_url)
        return self._registries[url]

    async def _login(self, url: str) -> str | None:
        settings, environ = self.context.settings, self.context.environ
        if url == settings.registry_url and settings.username and settings.password_env:
            return basic(settings.username, secret(environ, settings.password_env))
        return await docker_login(self._registries[url].host, environ)


async def _look(registry: Registry, image: Reference) -> Manifest | None:
    return await registry.manifest(image.repository, image.tag or image.digest or "")
