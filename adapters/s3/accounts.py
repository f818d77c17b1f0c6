"""Finds the endpoint and the credential for a wait, and keeps the two together."""

import asyncio
import importlib
from collections.abc import Mapping
from typing import Any, Self

from pydantic import model_validator

from wakeon.adapters.contract import AccessDenied, Connection, Context
from wakeon.adapters.s3.store import Place, Store, WrongRegion
from wakeon.adapters.targets import Address, Patterns, address
from wakeon.adapters.tokens import Variable, fingerprint, secret
from wakeon.adapters.values import Text


class S3Connection(Connection):
    endpoint_url: Address | None = None
    region: Text | None = None
    profile: Text | None = None
    access_key_env: Variable | None = None
    secret_key_env: Variable | None = None
    # Ask EC2's metadata service when nothing else has credentials.
    instance_role: bool = False
    buckets: Patterns = ("*",)

    @model_validator(mode="after")
    def _whole_key(self) -> Self:
        if bool(self.access_key_env) != bool(self.secret_key_env):
            raise ValueError("Set both `access_key_env` and `secret_key_env`, or neither")
        return self


class Accounts:
    def __init__(self, context: Context[S3Connection]) -> None:
        self._context = context
        self._stores: dict[Place, Store] = {}

    def store(self, place: Place) -> Store:
        if place not in self._stores:
            self._stores[place] = Store(place, self._context, lambda: self._credentials(place))
        return self._stores[place]

    async def find_bucket(
        self, bucket: str, endpoint: str | None, profile: str | None
    ) -> tuple[Place, bool]:
        """Where it is, and whether the credential may list it."""
        settings, environ = self._context.settings, dict(self._context.environ)
        profile = profile or settings.profile
        # As in the AWS command line, keys in the environment outrank AWS_PROFILE.
        if not (profile or environ.get("AWS_ACCESS_KEY_ID")):
            profile = environ.get("AWS_PROFILE") or None
        place = await self._locate(endpoint, profile, settings.region, environ)
        self.store(place).forget_credentials()
        try:
            return place, await self.store(place).may_list(bucket)
        except WrongRegion as moved:
            place = await self._locate(endpoint, profile, moved.region, environ)
            return place, await self.store(place).may_list(bucket)

    async def close(self) -> None:
        for store in self._stores.values():
            await store.close()

    async def _locate(
        self,
        endpoint: str | None,
        profile: str | None,
        region: str | None,
        environ: Mapping[str, str],
    ) -> Place:
        settings, aws = self._context.settings, await _aws()
        endpoint, region = await asyncio.to_thread(
            aws.endpoint_and_region, profile, endpoint or settings.endpoint_url, region, environ
        )
        try:
            return Place(address(endpoint), region, profile, self._login(profile, environ))
        except ValueError as error:
            raise AccessDenied(f"the AWS endpoint is not usable: {error}") from None

    def _login(self, profile: str | None, environ: Mapping[str, str]) -> str:
        settings = self._context.settings
        key = settings.access_key_env or (None if profile else environ.get("AWS_ACCESS_KEY_ID"))
        files = environ.get("AWS_CONFIG_FILE"), environ.get("AWS_SHARED_CREDENTIALS_FILE")
        return fingerprint(repr((settings.endpoint_url, key, files)))

    async def _credentials(self, place: Place) -> Any:
        """None if those at hand are for another server, as another shell's may be."""
        settings, environ = self._context.settings, dict(self._context.environ)
        if place.login != self._login(place.profile, environ):
            meant_for = await self._locate(None, place.profile, place.region, environ)
            if meant_for.endpoint != place.endpoint:
                return None
        aws = await _aws()
        if settings.access_key_env and settings.secret_key_env:
            names = settings.access_key_env, settings.secret_key_env
            return aws.Credentials(*(secret(environ, name) for name in names))
        return await asyncio.to_thread(
            aws.find_credentials, place.profile, environ, settings.instance_role
        )


async def _aws() -> Any:
    return await asyncio.to_thread(importlib.import_module, f"{__package__}.aws")
