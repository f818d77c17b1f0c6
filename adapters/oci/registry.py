"""Reads one registry by the OCI distribution protocol, with its token handshake."""

import hashlib
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple
from urllib.request import parse_http_list

import httpx

from wakeon.adapters.client import Client, Payload, Reply, same_origin
from wakeon.adapters.contract import AccessDenied, Allowance, Context, CouldNotLook, Quota
from wakeon.adapters.memo import Memo
from wakeon.adapters.oci.reference import DIGEST
from wakeon.adapters.tokens import authorized

# Registries meter pulls, and a HEAD is not one. This limit is wakeon's own: five a second.
ALLOWANCE = Allowance(limit=3_000, window_seconds=600, reserve=0)
# Without all four, a registry may hide a tag or answer with one platform's digest.
_MEDIA_TYPES = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)
_LOGIN_SECONDS = 300


class Manifest(NamedTuple):
    digest: str
    media_type: str


class Hidden(CouldNotLook):
    """Many registries deny a repository that does not exist yet, so this proves no lost access."""


class _Token(Payload, frozen=True):
    token: str | None = None
    access_token: str | None = None
    expires_in: float = 60


class _Challenged(Client):
    """Leaves 401 and 403 to its caller."""

    async def check(self, reply: Reply, quota: Quota | None) -> None:
        if reply.status not in (401, 403):
            await super().check(reply, quota)


class _TokenService(_Challenged):
    authorization: str | None = None

    async def credentials(self, request: httpx.Request) -> Mapping[str, str]:
        return authorized(self.authorization)


class Registry(_Challenged):
    def __init__(
        self,
        url: str,
        context: Context[Any],
        find_login: Callable[[], Awaitable[str | None]],
        token_url: str | None,
    ) -> None:
        self.host = httpx.URL(url).netloc.decode()
        super().__init__(url, context.now, quota=context.quota(f"oci {self.host}", ALLOWANCE))
        self._find_login = find_login
        self._trusted = [url, *filter(None, [token_url])]
        self._logins = Memo[str | None](context.now)
        self._tokens = Memo[_Token](context.now)
        # The registry's last challenge. Answering it up front saves a request on each read.
        self._scheme = ""
        self._challenge: dict[str, str] = {}

    async def ping(self) -> bool:
        """Whether this address serves the registry API at all."""
        reply = await self.get("/v2/", redirects=False)
        self._learn(reply)
        is_page = reply.media_type == "text/html" and reply.body
        return reply.status in (401, 403) or (reply.status == 200 and not is_page)

    async def manifest(self, repository: str, reference: str) -> Manifest | None:
        reply = await self._ask("HEAD", repository, reference)
        if reply.status == 200 and "docker-content-digest" not in reply.headers:
            reply = await self._ask("GET", repository, reference)
        if reply.status == 404:
            return None
        media_type = reply.ok().media_type
        computed = f"sha256:{hashlib.sha256(reply.body).hexdigest()}"
        digest = reply.headers.get("docker-content-digest", computed)
        if reply.status != 200 or media_type not in _MEDIA_TYPES or not DIGEST.fullmatch(digest):
            raise CouldNotLook(f"{self.host} answered with something other than a manifest")
        return Manifest(digest, media_type)

    async def credentials(self, request: httpx.Request) -> Mapping[str, str]:
        repository = request.url.path.partition("/v2/")[2].rpartition("/manifests/")[0]
        if repository and self._scheme == "bearer":
            token = await self._tokens.get(
                repository, lambda: self._fetch_token(repository), lambda it: it.expires_in - 10
            )
            return authorized(f"Bearer {token.token or token.access_token}")
        return authorized(await self._login() if repository and self._scheme == "basic" else None)

    async def _ask(self, method: str, repository: str, reference: str) -> Reply:
        path = f"/v2/{repository}/manifests/{reference}"
        headers = {"accept": ", ".join(_MEDIA_TYPES)}
        for _ in range(2):
            reply = await self.request(method, path, headers=headers, max_bytes=4_194_304)
            if reply.status not in (401, 403):
                return reply
            self._learn(reply)
            self._tokens.forget(repository)
        if self._scheme == "bearer":
            raise await self._hidden(repository)
        raise self._rejected()

    def _learn(self, reply: Reply) -> None:
        if "www-authenticate" in reply.headers and same_origin(reply.url, self.base_url):
            scheme, _, rest = reply.headers["www-authenticate"].partition(" ")
            pairs = (each.partition("=") for each in parse_http_list(rest))
            self._scheme = scheme.lower()
            self._challenge = {name.lower(): value.strip('"') for name, _, value in pairs}

    async def _fetch_token(self, repository: str) -> _Token:
        realm = self._realm()
        if not (self._trusts(realm) or (realm.scheme == "https" and realm.host)):
            raise AccessDenied(f"{self.host} names a token service that does not use HTTPS")
        service = _TokenService(str(realm), self.now, quota=self.quota)
        service.authorization = await self._login() if self._trusts(realm) else None
        query = {"scope": f"repository:{repository}:pull"}
        if "service" in self._challenge:
            query["service"] = self._challenge["service"]
        try:
            reply = await service.get(realm, params=query, redirects=False, max_bytes=1_000_000)
        finally:
            await service.close()
        if reply.status == 401 and service.authorization:
            raise self._rejected()
        if reply.status in (401, 403):
            raise await self._hidden(repository)
        token = reply.ok().parse(_Token)
        if not (token.token or token.access_token):
            raise CouldNotLook(f"{realm.host} answered with no token")
        return token

    def _realm(self) -> httpx.URL:
        try:
            return httpx.URL(self._challenge.get("realm", ""))
        except httpx.InvalidURL:
            raise CouldNotLook(f"{self.host} names its token service by no valid URL") from None

    def _trusts(self, realm: httpx.URL) -> bool:
        return any(same_origin(realm, each) for each in self._trusted)

    async def _login(self) -> str | None:
        return await self._logins.get(None, self._find_login, _LOGIN_SECONDS)

    def _rejected(self) -> AccessDenied:
        self._logins.forget(None)
        return AccessDenied(f"{self.host} denied access; check the credential or `docker login`")

    async def _hidden(self, repository: str) -> Hidden:
        message = f"{self.host}/{repository} is missing or private"
        realm = self._realm()
        if not await self._login():
            return Hidden(f"{message}, and there is no login for it")
        if not self._trusts(realm):
            return Hidden(f"{message}; to log in at {realm.host}, set the connection's `token_url`")
        return Hidden(message)
