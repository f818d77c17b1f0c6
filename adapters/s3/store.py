"""Signed reads of one S3 endpoint."""

import asyncio
import math
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx

from wakeon.adapters.client import Client, Reply
from wakeon.adapters.contract import AccessDenied, Allowance, Context, CouldNotLook, Quota
from wakeon.adapters.memo import Memo
from wakeon.adapters.s3.location import Location

# S3 allows 5,500 reads a second on each prefix, but bills for them. This is 100.
ALLOWANCE = Allowance(limit=60_000, window_seconds=600, reserve=0)


class Place(NamedTuple):
    endpoint: str
    region: str
    profile: str | None
    # A fingerprint of the settings and variables that chose the credential.
    login: str


class Stored(NamedTuple):
    """An object as it stands. A write changes one of these, even with the same content."""

    etag: str
    modified: str | None
    version_id: str | None
    size: int | None

    def differs_from(self, other: "Stored") -> bool:
        """A header that one of the two answers lacks is no difference."""
        pairs = zip(self, other, strict=True)
        return any(mine != theirs for mine, theirs in pairs if None not in (mine, theirs))


class Hidden(CouldNotLook):
    """S3 answers 403 for a missing key too, unless the caller may list the bucket."""


class WrongRegion(CouldNotLook):
    def __init__(self, region: str) -> None:
        super().__init__(f"the bucket is in the region {region}")
        self.region = region


class Store(Client):
    def __init__(
        self, place: Place, context: Context[Any], find_credentials: Callable[[], Awaitable[Any]]
    ) -> None:
        host = httpx.URL(place.endpoint).netloc.decode()
        super().__init__(place.endpoint, context.now, quota=context.quota(f"s3 {host}", ALLOWANCE))
        self._region = place.region
        self._find_credentials = find_credentials
        self._credentials = Memo[Any](context.now)

    async def credentials(self, request: httpx.Request) -> Mapping[str, str]:
        if (found := await self._found()) is None:
            return {}
        from wakeon.adapters.s3 import aws

        return aws.sign(request, await asyncio.to_thread(aws.current, found), self._region)

    def is_throttling(self, reply: Reply) -> bool:
        return reply.status in (429, 503)

    async def check(self, reply: Reply, quota: Quota | None) -> None:
        region = reply.headers.get("x-amz-bucket-region", self._region)
        moved = reply.status in (301, 307, 400) and region != self._region
        if moved and re.fullmatch(r"[a-z0-9-]{1,40}", region):
            raise WrongRegion(region)
        if reply.status != 403:
            await super().check(reply, quota)

    async def head(self, location: Location) -> Stored | None:
        path = f"/{location.bucket}/{quote(location.key)}"
        # A compressing proxy would change the ETag and the size.
        plain = {"accept-encoding": "identity"}
        reply = await self.request("HEAD", path, headers=plain, redirects=False)
        if reply.status == 404:
            return None
        if reply.status in (400, 403):
            # An answer to HEAD has no body, so the cause takes a second request.
            if await self.may_list(location.bucket):
                raise AccessDenied(f"the credential may not read {location}; it needs s3:GetObject")
            if reply.status == 403:
                raise Hidden(f"{location} is missing or forbidden; s3:ListBucket would tell which")
        headers = reply.ok().headers
        if reply.status != 200 or not headers.get("etag"):
            raise CouldNotLook(f"{reply.url.host} answered in an unexpected form")
        size = headers.get("content-length", "")
        return Stored(
            headers["etag"].removeprefix("W/").strip('"'),
            headers.get("last-modified"),
            headers.get("x-amz-version-id"),
            int(size) if size.isdecimal() else None,
        )

    async def may_list(self, bucket: str) -> bool:
        """Raises if the bucket is missing or the credential is not valid at all."""
        query = {"list-type": 2, "max-keys": 1}
        reply = await self.get(f"/{bucket}", params=query, redirects=False, max_bytes=100_000)
        if reply.status == 200 and b"<ListBucketResult" in reply.body:
            return True
        host = reply.url.host
        match = re.search(rb"<Code>(\w{1,60})</Code>", reply.body)
        if match is None:
            raise CouldNotLook(f"{host} does not answer as S3 does (HTTP {reply.status})")
        code = match[1].decode()
        if code == "NoSuchBucket":
            raise AccessDenied(f"{host} has no bucket `{bucket}`")
        if reply.status not in (400, 403):
            raise CouldNotLook(f"{host} answered {code}")
        if code != "AccessDenied":
            self.forget_credentials()
            raise AccessDenied(f"{host} rejected the credential ({code})")
        return False

    def forget_credentials(self) -> None:
        self._credentials.forget(None)

    async def is_anonymous(self) -> bool:
        return await self._found() is None

    async def _found(self) -> Any:
        """Kept until they are rejected. Temporary ones renew themselves."""
        return await self._credentials.get(
            None, self._find_credentials, lambda found: math.inf if found else 10
        )
