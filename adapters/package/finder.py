"""Finds the indexes to ask: the one that was named, the connection's, or those of pip and npm."""

from collections.abc import Mapping
from typing import Self

from pydantic import model_validator

from wakeon.adapters.contract import AccessDenied, Connection, Context, CouldNotLook
from wakeon.adapters.memo import Memo, of_environment
from wakeon.adapters.package import npm_settings, pip_settings
from wakeon.adapters.package.index import Index
from wakeon.adapters.targets import Address, Patterns
from wakeon.adapters.tokens import Variable, basic, secret
from wakeon.adapters.values import Text

SETTINGS = {"python": "index_url", "npm": "registry_url"}


class PackageConnection(Connection):
    index_url: Address | None = None
    registry_url: Address | None = None
    username: Text | None = None
    token_env: Variable | None = None
    packages: Patterns = ("*",)

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.username and not self.token_env:
            raise ValueError("`username` needs `token_env`, the variable with its password")
        if self.token_env and bool(self.index_url) == bool(self.registry_url):
            raise ValueError("`token_env` needs exactly one of `index_url` and `registry_url`")
        return self

    def address_for(self, ecosystem: str) -> str | None:
        return self.index_url if ecosystem == "python" else self.registry_url


class Finder:
    def __init__(self, context: Context[PackageConnection]) -> None:
        self._context = context
        self._tool_settings = Memo[Mapping[str, str] | CouldNotLook](context.now)
        # By id and project. A wait keeps its index when a later client brings other settings.
        self._known: dict[tuple[str, str | None], Index] = {}

    def known(self, identity: str, project: str | None) -> Index | None:
        return self._known.get((identity, project))

    async def find(
        self, ecosystem: str, name: str, named: str | None, project: str | None, max_age: float
    ) -> list[Index]:
        settings, environ = self._context.settings, self._context.environ
        configured = settings.address_for(ecosystem)
        named = named or configured
        if named and named == configured and settings.token_env:
            token, username = secret(environ, settings.token_env), settings.username
            is_bearer = ecosystem == "npm" and not username
            login = f"Bearer {token}" if is_bearer else basic(username or "__token__", token)
            found = [Index(named, login)]
        else:
            tool = await self._settings_of_tool(ecosystem, project, max_age, needed=not named)
            if ecosystem == "python":
                found = await pip_settings.indexes(tool, named, environ)
            else:
                found = [npm_settings.registry(tool, named, name)]
        for index in found:
            known = self.known(index.id, project)
            if index.authorization or not (known and known.authorization):
                self._known[index.id, project] = index
        return found

    async def _settings_of_tool(
        self, ecosystem: str, project: str | None, max_age: float, *, needed: bool
    ) -> Mapping[str, str]:
        environ = self._context.environ

        async def ask() -> Mapping[str, str] | CouldNotLook:
            try:
                if ecosystem == "python":
                    return await pip_settings.read_settings(environ)
                return await npm_settings.read_settings(environ, project)
            except CouldNotLook as error:
                return error

        key = ecosystem, project, of_environment(environ)
        answer = await self._tool_settings.get(key, ask, max_age)
        if not isinstance(answer, CouldNotLook):
            return answer
        if needed:
            tool = "npm" if ecosystem == "npm" else "pip"
            raise AccessDenied(
                f"{tool}'s settings could not be read: {answer}. To do without them, give "
                f"`--index` or the connection's `{SETTINGS[ecosystem]}`"
            )
        return {}
