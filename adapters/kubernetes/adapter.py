"""`kubernetes`: the rollout of a Deployment."""

import asyncio
import os
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field
from pydantic.json_schema import SkipJsonSchema

from wakeon.adapters.contract import (
    AccessDenied,
    Adapter,
    Batch,
    Caller,
    Condition,
    Connection,
    Context,
    CouldNotLook,
    Evaluation,
    Pin,
    RequestRefused,
    Resource,
    Watch,
)
from wakeon.adapters.kubernetes.cluster import Place, load_profile
from wakeon.adapters.kubernetes.namespaces import Namespaces
from wakeon.adapters.kubernetes.objects import Workload
from wakeon.adapters.kubernetes.rollout import Snapshot, Target, evaluate
from wakeon.adapters.memo import Memo
from wakeon.adapters.programs import home
from wakeon.adapters.targets import (
    Patterns,
    address,
    check_allowed,
    check_unchanged,
    only_for_people,
)
from wakeon.adapters.values import Text


def _name(text: Any) -> Any:
    """Accept `deployment/web`, as kubectl prints it."""
    if not isinstance(text, str):
        return text
    name = re.sub(r"^deploy(ments?)?(\.apps)?/", "", text.strip())
    if re.fullmatch(r"[a-z][a-z.]*/[a-z0-9.-]+", name):
        raise ValueError("only Deployments are supported; give the name, as in deployment/web")
    if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", name):
        raise ValueError("give a name of lower-case letters, digits, `-` and `.`")
    return name


_Name = Annotated[str, BeforeValidator(_name)]


class Deployment(Resource):
    deployment: _Name
    namespace: _Name | None = Field(default=None, description="Default: the context's.")
    context: SkipJsonSchema[Text | None] = None
    kubeconfig: SkipJsonSchema[Text | None] = None


class Rollout(Condition):
    """The rollout succeeds, fails or is rolled back."""

    type: Literal["rollout"] = "rollout"
    image: Text | None = Field(
        default=None, description="The new image. Without it or a revision: the spec as it is now."
    )
    revision: int | None = Field(default=None, ge=1, lt=2**63)


class KubernetesConnection(Connection):
    kubeconfig: Text | None = None
    context: Text | None = None
    namespaces: Patterns = ("*",)


class KubernetesAdapter(Adapter[Deployment, Rollout, KubernetesConnection]):
    """The rollout of a Kubernetes Deployment."""

    source = "kubernetes"
    resource = Deployment
    conditions = (Rollout,)
    settings = KubernetesConnection
    example: ClassVar = {
        "resource": {"namespace": "shop", "deployment": "web"},
        "condition": {"type": "rollout", "image": "registry.example.com/web:1.4.2"},
    }
    requires = ("lightkube", "kubernetes")
    batch_size = 1_000

    def __init__(self, context: Context[KubernetesConnection]) -> None:
        super().__init__(context)
        self._namespaces = Namespaces(context)
        self._slots = asyncio.Semaphore(self.concurrency)
        self._baselines = Memo[Mapping[str, Workload]](context.now)

    async def pin(self, resource: Deployment, condition: Rollout, caller: Caller) -> Pin:
        only_for_people(resource, caller, "context", "kubeconfig")
        settings, environ, name = self.context.settings, self.context.environ, resource.deployment
        paths = _absolute(resource.kubeconfig or settings.kubeconfig, environ, caller)
        try:
            profile = await load_profile(paths, resource.context or settings.context, environ)
            config = profile.config
            place = Place(paths, config.context_name, _checked(config.cluster.server))
            namespace = resource.namespace or config.namespace
            check_allowed(namespace, settings.namespaces, "namespaces", caller)
            key = f"{place.context}/{namespace}/{name} in {paths} at {place.server}"
            found = await self._baselines.get(
                key, lambda: self._namespaces.deployments(place, namespace, [name])
            )
        except AccessDenied as error:
            raise RequestRefused(f"Cannot watch `{name}`: {str(error).rstrip('.')}.") from None
        if name not in found and not (condition.image or condition.revision):
            raise RequestRefused(
                f"`{namespace}` in the context `{place.context}` has no Deployment `{name}`. "
                "To wait for one that is yet to be created, give its `image`."
            )
        target = Target.pin(found.get(name), condition.image, condition.revision)
        return Pin(
            key,
            f"rollout of {namespace}/{name} in {place.context}",
            pinned={"place": place, "namespace": namespace, "kubeconfig": settings.kubeconfig},
            cursor=vars(target),
        )

    async def read_many(self, batch: Batch[Deployment, Rollout]) -> Mapping[str, Any]:
        namespaces: dict[tuple[Place, str], dict[str, str]] = defaultdict(dict)
        for key, (watch, *_) in batch.items():
            where = Place(*watch.pinned["place"]), watch.pinned["namespace"]
            namespaces[where][watch.resource.deployment] = key
        results = await asyncio.gather(
            *(self._read(*where, keys) for where, keys in namespaces.items())
        )
        return {key: snapshot for result in results for key, snapshot in result.items()}

    def evaluate(self, watch: Watch[Deployment, Rollout], snapshot: Snapshot | None) -> Evaluation:
        settings, pinned, caller = self.context.settings, watch.pinned, watch.caller
        context = Place(*pinned["place"]).context
        check_unchanged(pinned["kubeconfig"], settings.kubeconfig, "kubeconfig", caller)
        check_unchanged(context, settings.context or context, "context", caller)
        check_allowed(pinned["namespace"], settings.namespaces, "namespaces", caller)
        name = f"{pinned['namespace']}/{watch.resource.deployment}"
        soon = 2 * self.context.polling.base_seconds
        return evaluate(name, Target(**watch.cursor), snapshot, soon)

    def detach(self, key: str) -> None:
        self._namespaces.forget(key)

    async def _read(
        self, place: Place, namespace: str, keys: Mapping[str, str]
    ) -> Mapping[str, Snapshot | CouldNotLook | None]:
        try:
            async with self._slots:
                return await self._namespaces.read(place, namespace, keys)
        except CouldNotLook as error:
            return dict.fromkeys(keys.values(), error)


def _absolute(paths: str | None, environ: Mapping[str, str], caller: Caller) -> str:
    # An agent can write in its workspace, and a kubeconfig names programs to run.
    folder = Path((caller.role == "person" and caller.workspace) or "")
    entries = (paths or environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
    return os.pathsep.join(
        str(home(environ) / each[2:] if each.startswith("~/") else (folder / each).absolute())
        for each in entries
        if each
    )


def _checked(server: str) -> str:
    try:
        address(server)
    except ValueError as error:
        raise AccessDenied(f"the kubeconfig's `server` is not usable: {error}") from None
    return server
