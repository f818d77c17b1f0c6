"""Finds the connection's token, anew whenever it may have been replaced."""

import shutil
from contextlib import suppress

from wakeon.adapters.allowlist import is_loopback
from wakeon.adapters.contract import AccessDenied, Context, CouldNotLook
from wakeon.adapters.github.connection import GitHubConnection
from wakeon.adapters.github.references import web_host
from wakeon.adapters.memo import Memo
from wakeon.adapters.programs import output_of

_ENTERPRISE = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
_USUAL = ("GH_TOKEN", "GITHUB_TOKEN", *_ENTERPRISE)
_ASK_GH_EVERY_SECONDS = 60
_GH_SECONDS = 10
# Repeated 401s lock out the account's good tokens too, but a lone one can be GitHub's mistake.
_RETRY_REJECTED_SECONDS = 300


class Tokens:
    def __init__(self, context: Context[GitHubConnection]) -> None:
        self._context = context
        self._host = web_host(context.settings.api_url)
        self._from_gh = Memo[str | None](context.now)
        self._rejected: tuple[str, float] | None = None
        self.source = "no token"

    async def current(self) -> str | None:
        token = await self._find()
        if (
            self._rejected
            and self._rejected[0] == token
            and self._context.now() < self._rejected[1]
        ):
            raise self._rejection()
        return token

    def reject(self, token: str) -> AccessDenied:
        self._rejected = token, self._context.now() + _RETRY_REJECTED_SECONDS
        self.forget()
        return self._rejection()

    def forget(self) -> None:
        """Ask `gh` again at the next use, since the user may be logging in right now."""
        self._from_gh.forget(self._host)

    @property
    def remedy(self) -> str:
        variable = next(iter(self._variables()), "`token_env` for the connection")
        where = "" if is_loopback(self._host) or self._host == "github.com" else f" -h {self._host}"
        return f"set {variable} or run `gh auth login{where}`"

    def _rejection(self) -> AccessDenied:
        return AccessDenied(
            f"{self._host} rejects the token from {self.source} as wrong or expired; {self.remedy}"
        )

    async def _find(self) -> str | None:
        for name in self._variables():
            if token := self._context.environ.get(name, "").strip():
                self.source = name
                return token
        found = await self._from_gh.get(self._host, self._ask_gh, _ASK_GH_EVERY_SECONDS)
        self.source = "`gh auth token`" if found else "no token"
        return found

    def _variables(self) -> list[str]:
        """The configured one, then those of `gh`'s that hold a token for this host."""
        environ, configured = self._context.environ, self._context.settings.token_env
        host = "github.com" if is_loopback(self._host) else self._host
        chosen = web_host(environ.get("GH_HOST", ""))
        cloud = chosen if chosen.endswith(".ghe.com") else "github.com"
        runner = web_host(environ.get("GITHUB_API_URL", ""))
        owners = {"GH_TOKEN": cloud, "GITHUB_TOKEN": runner or cloud}
        if host != "github.com" and not host.endswith(".ghe.com"):
            owners = dict.fromkeys(_ENTERPRISE, chosen or host) | owners
        usual = [name for name, owner in owners.items() if owner == host]
        return [configured, *usual] if configured else usual

    async def _ask_gh(self) -> str | None:
        # `gh` would hand back one of these variables, whichever host it is meant for.
        environ = {name: text for name, text in self._context.environ.items() if name not in _USUAL}
        with suppress(CouldNotLook):
            if program := shutil.which("gh", path=environ.get("PATH", "")):
                command = [program, "auth", "token", "--hostname", self._host]
                return (await output_of(command, environ, seconds=_GH_SECONDS)).strip()
        return None
