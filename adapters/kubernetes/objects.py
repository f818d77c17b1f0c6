"""The parts of the apps/v1 objects that a rollout depends on."""

import hashlib
import json
from functools import cached_property
from typing import Any, Literal

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from wakeon.adapters.client import Payload

_REVISION = "deployment.kubernetes.io/revision"


class _Part(Payload, frozen=True):
    model_config = ConfigDict(alias_generator=to_camel)


class Owner(_Part, frozen=True):
    uid: str


class Metadata(_Part, frozen=True):
    name: str
    uid: str
    generation: int
    annotations: dict[str, str] = Field(default_factory=dict)
    owner_references: tuple[Owner, ...] = ()
    deletion_timestamp: str | None = None


class Selector(_Part, frozen=True):
    match_labels: dict[str, str] = Field(default_factory=dict)


class Template(_Part, frozen=True):
    metadata: dict[str, Any] = Field(default_factory=dict)
    spec: dict[str, Any]


class Spec(_Part, frozen=True):
    replicas: int
    selector: Selector
    template: Template
    paused: bool = False


class StatusCondition(_Part, frozen=True):
    type: str
    reason: str = ""
    message: str = ""


class Status(_Part, frozen=True):
    """The API server leaves out counters that are zero."""

    observed_generation: int = 0
    replicas: int = 0
    updated_replicas: int = 0
    available_replicas: int = 0
    conditions: tuple[StatusCondition, ...] = ()


class Workload(_Part, frozen=True):
    """A Deployment or a ReplicaSet."""

    metadata: Metadata
    spec: Spec
    status: Status

    @property
    def revision(self) -> int:
        text = self.metadata.annotations.get(_REVISION, "")
        return int(text) if text.isdecimal() and len(text) < 20 else 0

    @property
    def reused(self) -> bool:
        """This ReplicaSet served an earlier revision too."""
        return f"{_REVISION}-history" in self.metadata.annotations

    @property
    def observed(self) -> bool:
        """Until then, the whole status describes the previous spec."""
        return self.status.observed_generation >= self.metadata.generation

    @cached_property
    def images(self) -> list[str]:
        pod = self.spec.template.spec
        containers = [*pod.get("containers", ()), *pod.get("initContainers", ())]
        return [container["image"] for container in containers if "image" in container]

    @cached_property
    def template_digest(self) -> str:
        """Equal for a Deployment and the ReplicaSet that runs its current template."""
        template = self.spec.template
        labels = {**template.metadata.get("labels", {}), "pod-template-hash": ""}
        text = json.dumps([{**template.metadata, "labels": labels}, template.spec], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    def runs(self, image: str) -> bool:
        return any(image in (each, each.partition("@")[0]) for each in self.images)

    def condition(self, kind: str) -> StatusCondition | None:
        return next((each for each in self.status.conditions if each.type == kind), None)


class Continuation(_Part, frozen=True):
    token: str = Field(default="", alias="continue")


class PageHead(_Part, frozen=True):
    """Only a whole, well-formed list is evidence that something is not in it."""

    kind: Literal["DeploymentList", "ReplicaSetList"]
    metadata: Continuation


class Page(PageHead, frozen=True):
    items: tuple[Workload, ...]
