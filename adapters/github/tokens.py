"""Finds the connection's token, anew whenever it may have been replaced."""

import asyncio
import shutil
import subprocess
from contextlib import suppress

from wakeon.adapters.contract import AccessDenied, Context
from wakeon.adapters.github.references import web_host
from wakeon.adapters.github.requests import GitHubConnection, is_loopback

_ASK_GH_EVERY_SECONDS = 60
_GH_SECONDS = 10
# Repeated 401s lock out the account's good tokens too, but a lone one can be GitHub's mistake.
_RETRY_REJECTED_SECONDS = 300


class Tokens:
    def __init__(self, context: Context[GitHubConnection]) -> None:
        self._context = context
        self._host = web_host(context.settings.api_url)
        self._from_gh: str | None = None
        self._asked_gh_at = -float("inf")
        self._asking = asyncio.Lock()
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
        self._asked_gh_at = -float("inf")

    @property
    def remedy(self) -> str:
        return f"set {self._variables()[0]} or run `gh auth login`"

    def _rejection(self) -> AccessDenied:
        return AccessDenied(
            f"{self._host} rejects the token from {self.source} as wrong or expired; {self.remedy}"
        )

    async def _find(self) -> str | None:
        for name in self._variables():
            if token := self._context.environ.get(name, "").strip():
                self.source = name
                return token
        async with self._asking:
            if abs(self._context.now() - self._asked_gh_at) >= _ASK_GH_EVERY_SECONDS:
                self._from_gh = await self._ask_gh()
                self._asked_gh_at = self._context.now()
        self.source = "`gh auth token`" if self._from_gh else "no token"
        return self._from_gh

    def _variables(self) -> list[str]:
        host, configured = self._host, self._context.settings.token_env
        # GH_TOKEN belongs to github.com, or to the server whose Actions runner set it.
        runner = web_host(self._context.environ.get("GITHUB_API_URL", ""))
        if host in ("github.com", runner) or host.endswith(".ghe.com") or is_loopback(host):
            usual = ["GH_TOKEN", "GITHUB_TOKEN"]
        else:
            usual = ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"]
        return [configured, *usual] if configured else usual

    async def _ask_gh(self) -> str | None:
        environ = dict(self._context.environ)
        program = shutil.which("gh", path=environ.get("PATH", ""))
        if program is None:
            return None
        with suppress(OSError, subprocess.TimeoutExpired):
            answer = await asyncio.to_thread(
                subprocess.run,
                [program, "auth", "token", "--hostname", self._host],
                env=environ,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_GH_SECONDS,
            )
            return (
                answer.stdout.decode(errors="replace").strip() if answer.returncode == 0 else None
            )
        # A locked keyring says nothing about the token that it gave earlier.
        return self._from_gh
