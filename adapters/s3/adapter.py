"""`s3`: an object in S3 or a compatible store."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field
from pydantic.json_schema import SkipJsonSchema

from wakeon.adapters.contract import (
    AccessDenied,
    Adapter,
    Caller,
    Condition,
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
from wakeon.adapters.s3.accounts import Accounts, S3Connection
from wakeon.adapters.s3.location import parse_location
from wakeon.adapters.s3.store import Hidden, Place, Stored
from wakeon.adapters.targets import Address, check_allowed, check_unchanged, only_for_people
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
        self._accounts = Accounts(context)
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
                lambda: self._accounts.find_bucket(location.bucket, *chosen),
                _BUCKET_SECONDS,
            )
            key = f"{location} at {place.endpoint} as {place.profile or 'default'} {place.login}"
            baseline = None
            if isinstance(condition, Replaced):
                baseline = await self._baselines.get(
                    key, lambda: self._accounts.store(place).head(location)
                )
        except (AccessDenied, Hidden) as error:
            raise RequestRefused(f"Cannot watch {location}: {error}.") from None
        notes = []
        if "*" in location.key:
            notes.append("`*` is no wildcard: this waits for an object with exactly that key.")
        if not listable:
            notes.append("Without s3:ListBucket, a missing object and a forbidden one look alike.")
            if await self._accounts.store(place).is_anonymous():
                notes.append("No AWS credentials were found, so only a public object can be seen.")
        pinned = {"place": place, "listable": listable, "baseline": baseline}
        return Pin(key, str(location), pinned, notes=tuple(notes))

    async def read(self, key: str, watches: Sequence[Watch[Object, Condition]]) -> Stored | None:
        store = self._accounts.store(Place(*watches[0].pinned["place"]))
        location = parse_location(watches[0].resource.url)
        try:
            stored = await store.head(location)
        except Hidden:
            if all(watch.pinned["listable"] for watch in watches):
                raise AccessDenied(f"the credential is gone, or may not read {location}") from None
            raise
        if stored and any(_is_new(stored, watch) for watch in watches):
            # A proxy's maintenance page has status 200 and an ETag too, but lists no bucket.
            await store.may_list(location.bucket)
        return stored

    def evaluate(self, watch: Watch[Object, Condition], snapshot: Stored | None) -> Evaluation:
        url, baseline = watch.resource.url, watch.pinned["baseline"]
        settings, endpoint = self.context.settings, Place(*watch.pinned["place"]).endpoint
        check_unchanged(endpoint, settings.endpoint_url or endpoint, "endpoint_url", watch.caller)
        check_allowed(parse_location(url).bucket, settings.buckets, "buckets", watch.caller)
        if snapshot is None:
            return Pending("deleted, and not written again" if baseline else "no such object yet")
        if not _is_new(snapshot, watch):
            return Pending(f"unchanged since {snapshot.modified or 'registration'}")
        evidence = {"url": url, **_facts(snapshot)}
        if baseline:
            evidence["previous"] = _facts(Stored(*baseline))
        summary = f"{url} {'was replaced' if baseline else 'exists'}"
        return Satisfied(summary, "success", evidence, " ".join(filter(None, snapshot[:3])))

    async def close(self) -> None:
        await self._accounts.close()


def _is_new(stored: Stored, watch: Watch[Object, Condition]) -> bool:
    baseline = watch.pinned["baseline"]
    return baseline is None or stored.differs_from(Stored(*baseline))


def _facts(stored: Stored) -> dict[str, Any]:
    names = ("etag", "lastModified", "versionId", "size")
    return {name: value for name, value in zip(names, stored, strict=True) if value is not None}
