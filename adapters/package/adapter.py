"""`package`: a version on a Python index or an npm registry."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from wakeon.adapters.contract import (
    AccessDenied,
    Adapter,
    Caller,
    Condition,
    Connection,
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
from wakeon.adapters.memo import Memo, of_environment
from wakeon.adapters.package import npm, npm_settings, pip_settings, python
from wakeon.adapters.package.index import Index, IndexClient
from wakeon.adapters.targets import Address, Patterns, check_allowed, only_for_people
from wakeon.adapters.tokens import basic, secret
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


class PackageConnection(Connection):
    index_url: Address | None = None
    registry_url: Address | None = None
    username: Text | None = None
    token_env: Text | None = None
    packages: Patterns = ("*",)

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.username and not self.token_env:
            raise ValueError("`username` needs `token_env`, the variable with its password")
        if self.token_env and bool(self.index_url) == bool(self.registry_url):
            raise ValueError("`token_env` needs exactly one of `index_url` and `registry_url`")
        return self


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
        self._tool_settings = Memo[Mapping[str, str]](context.now)
        # By id and project. A wait keeps its index when a later client brings other settings.
        self._known: dict[tuple[str, str | None], Index] = {}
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
        try:
            indexes = await self._indexes(ecosystem, resource, project, _PIN_SECONDS)
        except CouldNotLook as error:
            setting = "index_url" if ecosystem == "python" else "registry_url"
            raise RequestRefused(
                f"Cannot tell where to look for {name}: {error}. Give the address with `--index`, "
                f"or as the connection's `{setting}`."
            ) from None
        self._remember(indexes, project)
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
            },
        )

    async def read(
        self, key: str, watches: Sequence[Watch[Package, Available]]
    ) -> Sequence[tuple[str, Any]]:
        """For each index, its host and then its releases, None or why it could not be read."""
        pinned, resource = watches[0].pinned, watches[0].resource
        project = pinned["project"]
        try:
            indexes = await self._indexes(pinned["ecosystem"], resource, project, _READ_SECONDS)
            self._remember(indexes, project)
        except CouldNotLook:
            if not all((identity, project) in self._known for identity in pinned["indexes"]):
                raise
        answers: list[tuple[str, Any]] = []
        for identity, host in pinned["indexes"].items():
            try:
                if (identity, project) not in self._known:
                    raise AccessDenied(f"the settings no longer name the index on {host}")
                answers.append(await self._releases(key, self._known[identity, project], pinned))
            except CouldNotLook as error:
                answers.append((host, error))
        if all(isinstance(answer, CouldNotLook) for _, answer in answers):
            raise answers[0][1]
        return answers

    def evaluate(
        self, watch: Watch[Package, Available], snapshot: Sequence[tuple[str, Any]]
    ) -> Evaluation:
        ecosystem, name, version = (watch.pinned[each] for each in ("ecosystem", "name", "version"))
        waiting, failure = Pending(f"no package named {name} is visible yet"), None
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
        if failure:
            raise failure
        return waiting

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
        configured = {"python": settings.index_url, "npm": settings.registry_url}
        meant = [each for each in signs if any(signs[each])]
        if len(meant) > 1:
            raise RequestRefused("`file` is only for Python; `tag` and scopes are only for npm.")
        meant = meant or [each for each in configured if configured[each]]
        if len(meant) != 1:
            raise RequestRefused("Set `resource.ecosystem` to `python` or `npm`.")
        if caller.role != "person" and any(configured.values()) and not configured[meant[0]]:
            raise RequestRefused(f"This connection has no address for {meant[0]} packages.")
        return meant[0]

    async def _indexes(
        self, ecosystem: str, resource: Package, project: str | None, max_age: float
    ) -> list[Index]:
        settings, environ = self.context.settings, self.context.environ
        configured = settings.index_url if ecosystem == "python" else settings.registry_url
        named = resource.index or configured
        if named and named == configured and settings.token_env:
            token, username = secret(environ, settings.token_env), settings.username
            if ecosystem == "npm" and not username:
                return [Index(named, f"Bearer {token}")]
            return [Index(named, basic(username or "__token__", token))]

        tool = await self._tool_settings.get(
            (ecosystem, project, of_environment(environ)),
            lambda: self._ask_tool(ecosystem, project),
            max_age,
        )
        if not (tool or named):
            raise AccessDenied(
                f"{'npm' if ecosystem == 'npm' else 'pip'} is missing or does not run"
            )
        if ecosystem == "python":
            return await pip_settings.indexes(tool, named, environ)
        return [npm_settings.registry(tool, named, resource.name)]

    def _remember(self, indexes: Sequence[Index], project: str | None) -> None:
        for index in indexes:
            known = self._known.get((index.id, project))
            if index.authorization or not (known and known.authorization):
                self._known[index.id, project] = index

    async def _ask_tool(self, ecosystem: str, project: str | None) -> Mapping[str, str]:
        """A named index can be read without the tool, so its absence is no error yet."""
        try:
            if ecosystem == "python":
                return await pip_settings.read_settings(self.context.environ)
            return await npm_settings.read_settings(self.context.environ, project)
        except CouldNotLook:
            return {}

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
