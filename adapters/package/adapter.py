"""`package`: a version on a Python index or an npm registry."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from wakeon.adapters.contract import (
    AccessDenied,
    Adapter,
    Caller,
    Condition,
    Context,
    CouldNotLook,
    Evaluation,
    Pending,
    Pin,
    RequestRefused,
    Resource,
    Satisfied,
    Watch,
)
from wakeon.adapters.package import npm, python
from wakeon.adapters.package.finder import SETTINGS, Finder, PackageConnection
from wakeon.adapters.package.index import Index, IndexClient
from wakeon.adapters.targets import Address, check_allowed, check_unchanged, only_for_people
from wakeon.adapters.values import Text

Ecosystem = Literal["python", "npm"]

# How long what pip and npm said is used: to register a wait, and to read.
_PIN_SECONDS, _READ_SECONDS = 5, 300
_FORMATS: Mapping[str, Any] = {"python": python, "npm": npm}


class Package(Resource):
    name: Text
    version: Text = Field(max_length=256, description="Exact.")
    ecosystem: Ecosystem | None = None
    index: SkipJsonSchema[Address | None] = None


class Available(Condition):
    """The version is published, and not yanked."""

    type: Literal["available"] = "available"
    file: Text | None = Field(default=None, description="Python: a pattern such as *cp312*.whl")
    tag: Text | None = Field(default=None, description="npm: a dist-tag that must point to it.")


class PackageAdapter(Adapter[Package, Available, PackageConnection]):
    """A version of a Python or npm package."""

    source = "package"
    resource = Package
    conditions = (Available,)
    settings = PackageConnection
    example: ClassVar = {
        "resource": {"ecosystem": "python", "name": "shop-client", "version": "1.4.2"},
        "condition": {"type": "available"},
    }

    def __init__(self, context: Context[PackageConnection]) -> None:
        super().__init__(context)
        self._finder = Finder(context)
        self._clients: dict[Index, IndexClient] = {}
        # For each key and index, the last ETag and what was parsed under it.
        self._parsed: dict[str, dict[str, tuple[str | None, Any]]] = {}

    async def pin(self, resource: Package, condition: Available, caller: Caller) -> Pin:
        only_for_people(resource, caller, "index")
        ecosystem = self._ecosystem(resource, condition, caller)
        try:
            name, version = _FORMATS[ecosystem].normalise(resource.name, resource.version)
        except ValueError as error:
            raise RequestRefused(f"{error}.") from None
        check_allowed(name, self.context.settings.packages, "packages", caller)
        # An agent could write a project's .npmrc, and so choose where a token goes.
        project = caller.workspace if ecosystem == "npm" and caller.role == "person" else None
        indexes = await self._finder.find(ecosystem, name, resource.index, project, _PIN_SECONDS)
        hosts = {index.id: index.host for index in indexes}
        return Pin(
            " ".join(filter(None, (ecosystem, name, *hosts, project))),
            f"{name} {version} on {', '.join(hosts.values())}",
            {
                "ecosystem": ecosystem,
                "name": name,
                "version": version,
                "indexes": hosts,
                "project": project,
                "address": self.context.settings.address_for(ecosystem),
            },
        )

    async def read(
        self, key: str, watches: Sequence[Watch[Package, Available]]
    ) -> Sequence[tuple[str, Any]]:
        """For each index, its host and then its releases, None or why it could not be read."""
        pinned, named = watches[0].pinned, watches[0].resource.index
        ecosystem, name, project = pinned["ecosystem"], pinned["name"], pinned["project"]
        try:
            await self._finder.find(ecosystem, name, named, project, _READ_SECONDS)
        except CouldNotLook:
            if not all(self._finder.known(each, project) for each in pinned["indexes"]):
                raise
        answers: list[tuple[str, Any]] = []
        for identity, host in pinned["indexes"].items():
            try:
                if (index := self._finder.known(identity, project)) is None:
                    raise AccessDenied(f"the settings no longer name the index on {host}")
                answers.append(await self._releases(key, index, pinned))
            except CouldNotLook as error:
                answers.append((host, error))
        if all(isinstance(answer, CouldNotLook) for _, answer in answers):
            raise answers[0][1]
        return answers

    def evaluate(
        self, watch: Watch[Package, Available], snapshot: Sequence[tuple[str, Any]]
    ) -> Evaluation:
        ecosystem, name, version = (watch.pinned[each] for each in ("ecosystem", "name", "version"))
        settings, caller = self.context.settings, watch.caller
        check_unchanged(
            watch.pinned["address"], settings.address_for(ecosystem), SETTINGS[ecosystem], caller
        )
        check_allowed(name, settings.packages, "packages", caller)
        waiting = failure = None
        for host, releases in snapshot:
            if isinstance(releases, CouldNotLook):
                failure = releases
            elif releases is not None:
                narrowing = watch.condition.file or watch.condition.tag
                found = _FORMATS[ecosystem].evaluate(releases, name, version, narrowing)
                if isinstance(found, Satisfied):
                    facts = {"name": name, "version": version, "index": host}
                    evidence = facts | (found.evidence or {})
                    return replace(found, summary=f"{found.summary} on {host}", evidence=evidence)
                waiting = found
        if failure and waiting:
            # An index on a bucket denies every name that it lacks, so this is no lost access.
            raise CouldNotLook(f"{waiting.progress}, but {failure}", retry_at=failure.retry_at)
        if failure:
            raise failure.with_traceback(None)
        return waiting or Pending(f"no package named {name} is visible yet")

    def detach(self, key: str) -> None:
        self._parsed.pop(key, None)

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()

    def _ecosystem(self, resource: Package, condition: Available, caller: Caller) -> str:
        settings = self.context.settings
        signs = {
            "python": (resource.ecosystem == "python", condition.file),
            "npm": (resource.ecosystem == "npm", condition.tag, resource.name.startswith("@")),
        }
        configured = {each: settings.address_for(each) for each in signs}
        meant = [each for each in signs if any(signs[each])]
        if len(meant) > 1:
            raise RequestRefused("`file` is only for Python; `tag` and scopes are only for npm.")
        meant = meant or [each for each in configured if configured[each]]
        if len(meant) != 1:
            raise RequestRefused("Set `resource.ecosystem` to `python` or `npm`.")
        if caller.role != "person" and any(configured.values()) and not configured[meant[0]]:
            raise RequestRefused(f"This connection has no address for {meant[0]} packages.")
        return meant[0]

    async def _releases(self, key: str, index: Index, pinned: Mapping[str, Any]) -> tuple[str, Any]:
        form, name = _FORMATS[pinned["ecosystem"]], pinned["name"]
        if index not in self._clients:
            self._clients.setdefault(index, await IndexClient.open(index, self.context))
        reply = await self._clients[index].document(form.path(name), form.ACCEPT)
        if reply.status == 404:
            return index.host, None
        parsed, etag = self._parsed.setdefault(key, {}), reply.ok().headers.get("etag")
        if not (reply.unchanged and index.id in parsed and parsed[index.id][0] == etag):
            parsed[index.id] = etag, await asyncio.to_thread(form.parse, reply, name)
        # An index may pass the question on to another, and the answer should say whose it is.
        return reply.url.netloc.decode(), parsed[index.id][1]
