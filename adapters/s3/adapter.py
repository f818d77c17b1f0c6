"""`s3`: an object in S3 or a compatible store."""

import asyncio
import importlib
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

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
from wakeon.adapters.memo import Memo, of_environment
from wakeon.adapters.s3.location import parse_location
from wakeon.adapters.s3.store import Hidden, Place, Store, Stored, WrongRegion
from wakeon.adapters.targets import Address, Patterns, address, check_allowed, only_for_people
from wakeon.adapters.tokens import secret
from wakeon.adapters.values import Text

_BUCKET_SECONDS = 5


class Object(Resource):
    url: Annotated[Text, AfterValidator(lambda url: str(parse_location(url)))] = Field(
        description="s3://bucket/key"
    )
    endpoint: SkipJsonSchema[Address | None] = None
    profile: SkipJsonSchema[Text | None] = None


class Available(Condition):
    """The object exists."""

    type: Literal["available"] = "available"


class Replaced(Condition):
    """The object is written after this call."""

    type: Literal["replaced"] = "replaced"


class S3Connection(Connection):
    endpoint_url: Address | None = None
    region: Text | None = None
    profile: Text | None = None
    access_key_env: Text | None = None
    secret_key_env: Text | None = None
    # Ask EC2's metadata service when nothing else has credentials.
    instance_role: bool = False
    buckets: Patterns = ("*",)

    @model_validator(mode="after")
    def _whole_key(self) -> Self:
        if bool(self.access_key_env) != bool(self.secret_key_env):
            raise ValueError("Set both `access_key_env` and `secret_key_env`, or neither")
        return self


class S3Adapter(Adapter[Object, Condition, S3Connection]):
    """An object in S3 or a compatible store."""

    source = "s3"
    resource = Object
    conditions = (Available, Replaced)
    settings = S3Connection
    example: ClassVar = {
        "resource": {"url": "s3://builds/nightly/_SUCCESS"},
        "condition": {"type": "available"},
    }
    requires = ("botocore", "s3")

    def __init__(self, context: Context[S3Connection]) -> None:
        super().__init__(context)
        self._stores: dict[Place, Store] = {}
        self._buckets = Memo[tuple[Place, bool]](context.now)
        self._baselines = Memo[Stored | None](context.now)

    async def pin(self, resource: Object, condition: Condition, caller: Caller) -> Pin:
        only_for_people(resource, caller, "endpoint", "profile")
        settings, location = self.context.settings, parse_location(resource.url)
        check_allowed(location.bucket, settings.buckets, "buckets", caller)
        owns_credential = settings.endpoint_url or settings.access_key_env or settings.profile
        if owns_credential and resource.endpoint not in (None, settings.endpoint_url):
            raise RequestRefused(
                f"The credential of the connection `{self.context.connection}` is for another "
                f"server. Add a connection whose `endpoint_url` is {resource.endpoint}."
            )
        chosen = resource.endpoint, resource.profile
        try:
            place, listable = await self._buckets.get(
                (*chosen, location.bucket, of_environment(self.context.environ)),
                lambda: self._find_bucket(resource, location.bucket),
                _BUCKET_SECONDS,
            )
            key = f"{location} at {place.endpoint} as {place.profile or 'default'}"
            baseline = None
            if isinstance(condition, Replaced):
                baseline = await self._baselines.get(key, lambda: self._store(place).head(location))
        except (AccessDenied, Hidden) as error:
            raise RequestRefused(f"Cannot watch {location}: {error}.") from None
        notes = []
        if not listable:
            notes.append("Without s3:ListBucket, a missing object and a forbidden one look alike.")
            if await self._store(place).is_anonymous():
                notes.append("No AWS credentials were found, so only a public object can be seen.")
        pinned = {"place": place, "listable": listable, "baseline": baseline}
        return Pin(key, str(location), pinned, notes=tuple(notes))

    async def read(self, key: str, watches: Sequence[Watch[Object, Condition]]) -> Stored | None:
        store = self._store(Place(*watches[0].pinned["place"]))
        try:
            return await store.head(parse_location(watches[0].resource.url))
        except Hidden:
            if all(watch.pinned["listable"] for watch in watches):
                raise AccessDenied(
                    f"the credential may no longer read {watches[0].resource.url}"
                ) from None
            raise

    def evaluate(self, watch: Watch[Object, Condition], snapshot: Stored | None) -> Evaluation:
        url, baseline = watch.resource.url, watch.pinned["baseline"]
        if snapshot is None:
            return Pending("deleted, and not written again" if baseline else "no such object yet")
        if baseline and Stored(*baseline) == snapshot:
            return Pending(f"unchanged since {snapshot.modified}")
        evidence = {"url": url, **_facts(snapshot)}
        if baseline:
            evidence["previous"] = _facts(Stored(*baseline))
        summary = f"{url} {'was replaced' if baseline else 'exists'}"
        return Satisfied(summary, "success", evidence, " ".join(filter(None, snapshot[:3])))

    async def close(self) -> None:
        for store in self._stores.values():
            await store.close()

    async def _find_bucket(self, resource: Object, bucket: str) -> tuple[Place, bool]:
        place = await self._locate(resource, self.context.settings.region)
        self._store(place).forget_credentials()
        try:
            return place, await self._store(place).may_list(bucket)
        except WrongRegion as moved:
            place = await self._locate(resource, moved.region)
            return place, await self._store(place).may_list(bucket)

    async def _locate(self, resource: Object, region: str | None) -> Place:
        settings, environ = self.context.settings, self.context.environ
        profile = resource.profile or settings.profile
        # As in the AWS command line, keys in the environment outrank AWS_PROFILE.
        if not (profile or environ.get("AWS_ACCESS_KEY_ID")):
            profile = environ.get("AWS_PROFILE") or None
        aws = await _aws()
        endpoint, region = await asyncio.to_thread(
            aws.endpoint_and_region,
            profile,
            resource.endpoint or settings.endpoint_url,
            region,
            environ,
        )
        try:
            return Place(address(endpoint), region, profile)
        except ValueError as error:
            raise AccessDenied(f"the AWS endpoint is not usable: {error}") from None

    def _store(self, place: Place) -> Store:
        if place not in self._stores:
            self._stores[place] = Store(place, self.context, lambda: self._credentials(place))
        return self._stores[place]

    async def _credentials(self, place: Place) -> Any:
        settings, environ = self.context.settings, self.context.environ
        aws = await _aws()
        if settings.access_key_env and settings.secret_key_env:
            names = settings.access_key_env, settings.secret_key_env
            return aws.Credentials(*(secret(environ, name) for name in names))
        return await asyncio.to_thread(
            aws.find_credentials, place.profile, environ, settings.instance_role
        )


async def _aws() -> Any:
    return await asyncio.to_thread(importlib.import_module, f"{__package__}.aws")


def _facts(stored: Stored) -> dict[str, Any]:
    names = ("etag", "lastModified", "versionId", "size")
    return {name: value for name, value in zip(names, stored, strict=True) if value is not None}
