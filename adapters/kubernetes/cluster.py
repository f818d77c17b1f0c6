"""Reads Deployments and ReplicaSets from one cluster."""

import asyncio
import importlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import httpx

from wakeon.adapters.client import Client, Reply
from wakeon.adapters.contract import AccessDenied, Allowance, Context, CouldNotLook, Throttled
from wakeon.adapters.kubernetes.objects import Page, PageHead, Workload
from wakeon.adapters.memo import Memo
from wakeon.adapters.tokens import authorized

if TYPE_CHECKING:
    from wakeon.adapters.kubernetes.kubeconfig import Login, Profile

# An API server has no fixed quota. This is the default of its own Go client: five a second.
ALLOWANCE = Allowance(limit=3_000, window_seconds=600, reserve=0)
_PAGE_SIZE = 250


class Place(NamedTuple):
    """A cluster, as pinned: a later `kubectl config use-context` moves no wait."""

    kubeconfig: str
    context: str
    server: str


async def load_profile(paths: str, context: str | None, environ: Mapping[str, str]) -> "Profile":
    # The extra is slow to import, so that too happens off the loop.
    module = await asyncio.to_thread(importlib.import_module, f"{__package__}.kubeconfig")
    profile: Profile = await asyncio.to_thread(module.load, paths, context, environ)
    return profile


class _ApiClient(Client):
    """It keeps no connection open, so a new login can replace it at any time."""

    def __init__(self, profile: "Profile", login: "Login", context: Context[Any]) -> None:
        server = httpx.URL(profile.config.cluster.server)
        tls_name = profile.cluster.get("tls-server-name")
        super().__init__(
            str(server.copy_with(host=tls_name) if tls_name else server),
            context.now,
            quota=context.quota(f"kubernetes {server.netloc.decode()}", ALLOWANCE),
            tls=login.tls,
            keep_alive=False,
        )
        self.addresses = [server.host] if tls_name else None
        self.lifetime = login.expires_at - context.now() - 30
        self._authorization = login.authorization

    async def credentials(self, request: httpx.Request) -> Mapping[str, str]:
        # As in kubectl, a credential never travels without TLS.
        return authorized(self._authorization if request.url.scheme == "https" else None)

    async def check(self, reply: Reply, quota: Any) -> None:
        if reply.status == 401:
            raise _LoginRejected(f"{reply.url.host} rejected the kubeconfig's credential")
        if reply.status == 403:
            *_, namespace, kind = reply.url.path.split("/")
            raise AccessDenied(f"the kubeconfig's user may not list {kind} in `{namespace}`")
        await super().check(reply, quota)


class _LoginRejected(AccessDenied):
    pass


class Clusters:
    def __init__(self, context: Context[Any]) -> None:
        self._context = context
        self._clients = Memo[_ApiClient](context.now)

    async def find(
        self, place: Place, namespace: str, kind: str, **selectors: str
    ) -> list[Workload]:
        """Every match, or `CouldNotLook`."""
        try:
            return await self._list(place, namespace, kind, selectors)
        except _LoginRejected:
            return await self._list(place, namespace, kind, selectors)

    async def _list(
        self, place: Place, namespace: str, kind: str, selectors: Mapping[str, str]
    ) -> list[Workload]:
        client = await self._clients.get(
            place, lambda: self._connect(place), lambda client: client.lifetime
        )
        try:
            replies = await client.pages(
                f"/apis/apps/v1/namespaces/{namespace}/{kind}",
                params={"limit": _PAGE_SIZE, **selectors},
                following=_next_page,
                max_pages=200,
                redirects=False,
                connect_to=client.addresses,
            )
        except Throttled:
            raise
        except CouldNotLook:
            # Tokens rotate and clusters are rebuilt, so the next attempt reads the files again.
            self._clients.forget(place)
            raise
        return await asyncio.to_thread(_items, replies)

    async def _connect(self, place: Place) -> _ApiClient:
        environ = self._context.environ
        profile = await load_profile(place.kubeconfig, place.context, environ)
        if profile.config.cluster.server != place.server:
            raise AccessDenied(f"the context `{place.context}` now names another cluster")
        from wakeon.adapters.kubernetes.kubeconfig import log_in

        return _ApiClient(profile, await log_in(profile, environ), self._context)


def _next_page(reply: Reply) -> httpx.URL | None:
    token = reply.parse(PageHead).metadata.token
    return reply.url.copy_set_param("continue", token) if token else None


def _items(replies: list[Reply]) -> list[Workload]:
    return [item for reply in replies for item in reply.parse(Page).items]
