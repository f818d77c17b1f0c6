"""Find a cluster and its credential the way kubectl does.

lightkube supplies the models, the in-cluster account and TLS. It neither merges several files nor
runs plug-ins of the current protocol version, so those two are done here.
"""

import asyncio
import json
import math
import os
import ssl
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from lightkube.config.client_adapter import verify_cluster
from lightkube.config.kubeconfig import SERVICE_ACCOUNT, KubeConfig, SingleConfig
from lightkube.config.models import User
from lightkube.core.exceptions import ConfigError
from pydantic import AwareDatetime, Field

from wakeon.adapters.client import Payload
from wakeon.adapters.contract import AccessDenied
from wakeon.adapters.programs import output_of
from wakeon.adapters.tokens import basic
from wakeon.messages.validation import suggest

_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass(frozen=True)
class Profile:
    """One context of a kubeconfig."""

    config: SingleConfig = field(repr=False)
    # The cluster's own entry, for the fields that lightkube drops.
    cluster: Mapping[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Login:
    tls: ssl.SSLContext
    authorization: str | None = field(repr=False)
    expires_at: float = math.inf


class _Credential(Payload, frozen=True):
    token: str | None = None
    certificate: str = Field(default="", alias="clientCertificateData")
    key: str = Field(default="", alias="clientKeyData")
    expires: AwareDatetime | None = Field(default=None, alias="expirationTimestamp")


def load(paths: str, context: str | None, environ: Mapping[str, str]) -> Profile:
    """`paths` has the form of `KUBECONFIG`. With no file at all, use the pod's own account."""
    files = [path for each in paths.split(os.pathsep) if (path := Path(each)).is_file()]
    entries: dict[str, Any] = {}
    try:
        if not files and "KUBERNETES_SERVICE_HOST" in environ:
            config = KubeConfig.from_service_account(SERVICE_ACCOUNT)
        elif files:
            config, entries = _merge(files)
        else:
            raise AccessDenied(f"there is no kubeconfig at {paths}")
        chosen = _choose(config, context, paths)
        return Profile(chosen, entries.get(chosen.context.cluster, {}))
    except (OSError, ValueError, LookupError, TypeError, AttributeError, ConfigError):
        # The library's messages can quote a token.
        raise AccessDenied(
            f"{paths} is unreadable, or an entry in it lacks a field; try `kubectl config view`"
        ) from None


def _choose(config: KubeConfig, context: str | None, paths: str) -> SingleConfig:
    def require(kind: str, name: str, defined: Mapping[str, Any]) -> None:
        if name not in defined:
            advice = suggest(name, defined) if defined else ""
            raise AccessDenied(f"{paths} has no {kind} `{name}`. {advice}".strip())

    name = context or config.current_context
    if not name:
        raise AccessDenied(f"{paths} has no current context; see `kubectl config use-context`")
    require("context", name, config.contexts)
    require("cluster", config.contexts[name].cluster, config.clusters)
    if user := config.contexts[name].user:
        require("user", user, config.users)
    chosen = config.get(name)
    assert chosen is not None
    return chosen


def _document(path: Path) -> Any:
    try:
        return yaml.safe_load(path.read_bytes()) or {}
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise AccessDenied(f"{path} is not valid YAML{where}") from None


def _merge(files: list[Path]) -> tuple[KubeConfig, dict[str, Any]]:
    """The first file to set a name or the current context wins."""
    named: dict[str, dict[str, Any]] = {"cluster": {}, "context": {}, "user": {}}
    current = None
    for path in files:
        document = _document(path)
        current = current or document.get("current-context")
        for kind, entries in named.items():
            for entry in document.get(f"{kind}s") or ():
                entries.setdefault(entry["name"], _anchored(entry.get(kind) or {}, path.parent))
    merged = {
        f"{kind}s": [{"name": name, kind: entry} for name, entry in entries.items()]
        for kind, entries in named.items()
    }
    return KubeConfig.from_dict({**merged, "current-context": current}), named["cluster"]


def _anchored(entry: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Paths are relative to the file that holds them."""
    if "/" in (entry.get("exec") or {}).get("command", ""):
        entry["exec"]["command"] = str(folder / entry["exec"]["command"])
    return entry | {name: str(folder / entry[name]) for name in _PATHS if entry.get(name)}


async def log_in(profile: Profile, environ: Mapping[str, str]) -> Login:
    user = profile.config.user or User()
    if profile.cluster.get("proxy-url"):
        raise AccessDenied("a kubeconfig's `proxy-url` is not supported; set HTTPS_PROXY instead")
    credential = await _run_plugin(user, profile, environ)
    return await asyncio.to_thread(_login, profile.config, user, credential)


async def _run_plugin(user: User, profile: Profile, environ: Mapping[str, str]) -> _Credential:
    if (plugin := user.exec) is None:
        return _Credential()
    extensions = {
        each["name"]: each["extension"] for each in profile.cluster.get("extensions") or ()
    }
    cluster = {**profile.cluster, "config": extensions.get("client.authentication.k8s.io/exec")}
    request = {
        "apiVersion": plugin.apiVersion,
        "kind": "ExecCredential",
        "spec": {"interactive": False, "cluster": cluster},
    }
    variables = {each.name: each.value for each in plugin.env or ()}
    variables["KUBERNETES_EXEC_INFO"] = json.dumps(request, default=str)
    output = await output_of([plugin.command, *(plugin.args or ())], {**environ, **variables})
    try:
        return _Credential.model_validate(json.loads(output)["status"])
    except (ValueError, LookupError, TypeError):
        raise AccessDenied(f"`{plugin.command}` did not print an ExecCredential") from None


def _login(config: SingleConfig, user: User, credential: _Credential) -> Login:
    if credential.certificate:
        user = User(
            client_cert_data=b64encode(credential.certificate.encode()).decode(),
            client_key_data=b64encode(credential.key.encode()).decode(),
        )
    try:
        tls = verify_cluster(config.cluster, user, config.abs_file)
        token = Path(user.token_file).read_text().strip() if user.token_file else user.token
    except (OSError, ValueError, TypeError):
        raise AccessDenied(
            f"a certificate, key or token file of the context `{config.context_name}` is unreadable"
        ) from None
    # Python 3.13 is stricter than kubectl, and rejects the authorities of many older clusters.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    token = (
        token or credential.token or (user.auth_provider or {}).get("config", {}).get("id-token")
    )
    password = basic(user.username, user.password) if user.username and user.password else None
    expires_at = credential.expires.timestamp() if credential.expires else math.inf
    return Login(tls, f"Bearer {token}" if token else password, expires_at)
