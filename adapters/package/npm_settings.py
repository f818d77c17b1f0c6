"""The registry that `npm install` would use, and the user's credential for it."""

import asyncio
import json
import re
from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from wakeon.adapters.contract import AccessDenied, CouldNotLook
from wakeon.adapters.package.index import Index
from wakeon.adapters.programs import output_of
from wakeon.adapters.tokens import basic


async def read_settings(environ: Mapping[str, str], project: str | None) -> dict[str, str]:
    """npm reports its effective settings without the secret ones, which are in the files."""

    async def npm(*arguments: str) -> str:
        command = ["npm", *arguments, "--no-update-notifier", "--no-workspaces", "--logs-max=0"]
        return await output_of(command, environ, folder=project or "/")

    try:
        listed = dict(json.loads(await npm("config", "list", "--json")))
    except (ValueError, TypeError):
        raise CouldNotLook("`npm config list --json` printed no settings") from None
    reported = {
        name: value
        for name, value in listed.items()
        if isinstance(value, str) and "***" not in value
    }
    files = [Path(reported[name]) for name in ("globalconfig", "userconfig") if name in reported]
    if project:
        files.append(Path((await npm("prefix")).strip()) / ".npmrc")
    settings: dict[str, str] = {}
    for path in files:
        with suppress(OSError):
            text = await asyncio.to_thread(path.read_text, "utf-8-sig", "replace")
            settings |= parse_npmrc(text, environ)
    for name, value in environ.items():
        if name.lower().startswith("npm_config_") and value:
            key = name[len("npm_config_") :]
            settings[key if key.startswith("//") else key.lower()] = value
    return settings | reported


def parse_npmrc(text: str, environ: Mapping[str, str]) -> dict[str, str]:
    def expand(part: str) -> str:
        quoted = re.fullmatch(r"([\"'])(.*)\1", part.strip())
        plain = quoted[2] if quoted else re.split("[;#]", part)[0].strip()
        return re.sub(r"\$\{([^${}?]+)\??\}", lambda name: environ.get(name[1], ""), plain)

    pairs = (line.partition("=") for line in text.splitlines())
    return {key: expand(value) for name, equals, value in pairs if equals and (key := expand(name))}


def registry(settings: Mapping[str, str], named: str | None, package: str) -> Index:
    scope = package.partition("/")[0]
    url = named or settings.get(f"{scope}:registry") or settings.get("registry", "")
    index = Index.at(url, settings.get("cafile"))
    if index is None:
        raise AccessDenied("npm's settings name no usable registry")
    return replace(index, authorization=_login(settings, index.url) or index.authorization)


def _login(settings: Mapping[str, str], url: str) -> str | None:
    """The credential whose `//host/path/` is the longest prefix of the registry's address."""
    place = url.partition(":")[2]
    while place.strip("/"):
        for prefix in (f"{place}/", place):
            token, pair, username, password = (
                settings.get(f"{prefix}:{name}")
                for name in ("_authToken", "_auth", "username", "_password")
            )
            if token or pair:
                return f"Bearer {token}" if token else f"Basic {pair}"
            if username and password:
                with suppress(ValueError):
                    return basic(username, b64decode(password).decode())
        place = place.rpartition("/")[0]
    return None
