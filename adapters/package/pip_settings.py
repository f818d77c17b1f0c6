"""The indexes that `pip install` would use, as pip itself reports them."""

import ast
import asyncio
import netrc
import re
import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import httpx

from wakeon.adapters.client import same_origin
from wakeon.adapters.contract import AccessDenied
from wakeon.adapters.package.index import Index
from wakeon.adapters.programs import home, output_of
from wakeon.adapters.tokens import basic


async def read_settings(environ: Mapping[str, str]) -> dict[str, str]:
    # pip runs outside the workspace, where it would miss the file and use its default index.
    if (config := environ.get("PIP_CONFIG_FILE")) and not Path(config).is_absolute():
        raise AccessDenied("PIP_CONFIG_FILE must be an absolute path")
    found = (shutil.which(name, path=environ.get("PATH")) for name in ("pip", "pip3"))
    pip = next(([path] for path in found if path), [sys.executable, "-m", "pip"])
    # PIP_QUIET would silence the list, and a narrow terminal would wrap the help.
    environ = {**environ, "PIP_QUIET": "0", "COLUMNS": "1000", "PYTHONUTF8": "1"}
    settings = parse_settings(await output_of([*pip, "config", "list"], environ))
    if "index-url" not in settings:
        usage = await output_of([*pip, "install", "--help"], environ)
        if default := re.search(r"--index-url <url>[^(]*\(default:?\s+([^\s)]+)\)", usage):
            settings["index-url"] = default[1]
    return settings


def parse_settings(listing: str) -> dict[str, str]:
    """The values that `pip install` takes from the output of `pip config list`."""
    settings = {}
    for section in ("global", "install", ":env:"):
        for name, text in re.findall(rf"^{section}\.([\w-]+)=(['\"].*['\"])$", listing, re.M):
            if value := ast.literal_eval(text).strip():
                settings[name] = value
    return settings


async def indexes(
    settings: Mapping[str, str], named: str | None, environ: Mapping[str, str]
) -> list[Index]:
    """pip takes a version from any of its indexes, so all of them count unless one is named."""
    urls = f"{settings.get('index-url', '')} {settings.get('extra-index-url', '')}".split()
    ca_file = settings.get("cert")
    found = [index for url in urls if (index := Index.at(url, ca_file))]
    if named:
        logins = (each.authorization for each in found if same_origin(each.url, named))
        found = [Index(named, next(filter(None, logins), None), ca_file)]
    if not found:
        raise AccessDenied("pip's settings name no index on the web")
    return await asyncio.to_thread(lambda: [_with_netrc(each, environ) for each in found])


def _with_netrc(index: Index, environ: Mapping[str, str]) -> Index:
    with suppress(OSError, ValueError, netrc.NetrcParseError):
        # Its `default` entry is left out: that would go to every index.
        machines = netrc.netrc(environ.get("NETRC") or home(environ) / ".netrc").hosts
        if not index.authorization and (entry := machines.get(httpx.URL(index.url).host)):
            return replace(index, authorization=basic(entry[0], entry[2]))
    return index
