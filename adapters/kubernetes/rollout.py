"""What a Deployment and its ReplicaSets mean for one wait. It follows `kubectl rollout status`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from wakeon.adapters.contract import Evaluation, Invalidated, Pending, Satisfied
from wakeon.adapters.kubernetes.objects import Workload


@dataclass(frozen=True)
class Snapshot:
    deployment: Workload
    # Read after the controller had observed the Deployment, and empty until it has.
    replica_sets: tuple[Workload, ...] = ()

    @cached_property
    def current(self) -> Workload | None:
        digest = self.deployment.template_digest
        matching = (each for each in self.replica_sets if each.template_digest == digest)
        return max(matching, key=lambda each: each.revision, default=None)

    @cached_property
    def revision(self) -> int:
        """The revision of the template as it stands.

        The Deployment's own number lags: after an undo, while paused, and while `Recreate` waits
        for old pods to stop. Trusting it would credit one revision with the pods of another.
        """
        stated = self.deployment.revision
        if self.current and self.current.revision >= stated:
            return self.current.revision
        # Updated pods prove that a ReplicaSet ran this template, even if it has gone since.
        has_gone = not self.current and self.deployment.status.updated_replicas
        return stated if has_gone else stated + 1

    @property
    def rolled_back(self) -> bool:
        return bool(self.current and (self.current.reused or self.current.revision < self.revision))


@dataclass(frozen=True)
class Target:
    """The rollout that a wait is for: of an image, a revision, or else one exact template."""

    image: str | None = None
    revision: int | None = None
    template: str | None = None
    # None until the Deployment exists.
    uid: str | None = None
    # The Deployment's revision at registration.
    since: int = 0
    # The Deployment has had the image or template.
    began: bool = False

    @classmethod
    def pin(cls, deployment: Workload | None, image: str | None, revision: int | None) -> "Target":
        if deployment is None:
            return cls(image, revision)
        template = None if image or revision else deployment.template_digest
        target = cls(image, revision, template, deployment.metadata.uid, deployment.revision)
        return replace(target, began=target.describes(deployment))

    def describes(self, workload: Workload) -> bool:
        if self.image:
            return workload.runs(self.image)
        return self.template in (None, workload.template_digest)


def evaluate(name: str, target: Target, snapshot: Snapshot | None, soon: float) -> Evaluation:
    """A `Pending` carries the target as its cursor, with what this look added to it."""
    deployment = snapshot.deployment if snapshot else None
    if snapshot is None or deployment is None or deployment.metadata.deletion_timestamp:
        if target.uid is None:
            return Pending(f"{name} does not exist yet")
        return Invalidated(f"{name} was deleted", {"state": "deleted"})
    if target.uid not in (None, deployment.metadata.uid):
        return Invalidated(f"{name} was deleted and created again", {"state": "deleted"})

    wanted = target.describes(deployment)
    target = replace(target, uid=deployment.metadata.uid, began=target.began or wanted)
    if not deployment.observed:
        found: Evaluation = Pending("the controller has not seen the change", look_within=soon)
    elif wanted and target.revision in (None, snapshot.revision):
        found = _progress(name, snapshot, soon)
    elif _has_passed(target, snapshot):
        found = _overtaken(name, snapshot)
    else:
        awaited = target.image or f"revision {target.revision}"
        found = Pending(f"{awaited} is not applied yet; {name} is at {_label(snapshot)}")
    return replace(found, cursor=vars(target)) if isinstance(found, Pending) else found


def _has_passed(target: Target, snapshot: Snapshot) -> bool:
    if target.revision:
        return snapshot.revision >= target.revision
    # A rollout can come and go between two looks. Its ReplicaSet stays behind.
    return target.began or any(
        target.since < each.revision < snapshot.revision and target.describes(each)
        for each in snapshot.replica_sets
    )


def _overtaken(name: str, snapshot: Snapshot) -> Evaluation:
    label, version = _label(snapshot), _version(snapshot)
    if snapshot.rolled_back:
        evidence = _evidence("rolled_back", snapshot)
        return Satisfied(f"{name} was rolled back, to {label}", "failure", evidence, version)
    evidence = _evidence("superseded", snapshot)
    return Invalidated(f"The rollout of {name} was superseded by {label}", evidence, version)


def _progress(name: str, snapshot: Snapshot, soon: float) -> Evaluation:
    spec, status = snapshot.deployment.spec, snapshot.deployment.status
    label, version = _label(snapshot), _version(snapshot)
    if _timed_out(snapshot):
        summary = f"{name} exceeded its progress deadline at {label}"
        return Satisfied(summary, "failure", _evidence("failed", snapshot), version)
    if status.updated_replicas < spec.replicas:
        progress = f"{status.updated_replicas} of {spec.replicas} replicas are updated"
    elif status.replicas > status.updated_replicas:
        progress = f"old replicas remain: {status.replicas - status.updated_replicas}"
    elif status.available_replicas < status.updated_replicas:
        progress = (
            f"{status.available_replicas} of {status.updated_replicas} replicas are available"
        )
    else:
        summary = f"{name} rolled out {label}{'' if spec.replicas else ', with no replicas'}"
        return Satisfied(summary, "success", _evidence("succeeded", snapshot), version)
    detail = _evidence("paused" if spec.paused else "progressing", snapshot)
    if spec.paused:
        return Pending(f"paused; {progress}", detail, version)
    return Pending(progress, detail, version, look_within=soon)


def _timed_out(snapshot: Snapshot) -> bool:
    condition = snapshot.deployment.condition("Progressing")
    if condition is None or condition.reason != "ProgressDeadlineExceeded":
        return False
    # The condition lingers for a while after an undo, naming the ReplicaSet that was left.
    blamed = snapshot.current or snapshot.deployment
    return f'"{blamed.metadata.name}"' in condition.message


def _label(snapshot: Snapshot) -> str:
    return f"revision {snapshot.revision} ({', '.join(snapshot.deployment.images)})"


def _version(snapshot: Snapshot) -> str:
    return f"{snapshot.deployment.metadata.uid}/{snapshot.revision}"


def _evidence(state: str, snapshot: Snapshot) -> dict[str, Any]:
    deployment, status = snapshot.deployment, snapshot.deployment.status
    return {
        "state": state,
        "revision": snapshot.revision,
        "images": deployment.images,
        "replicas": {
            "desired": deployment.spec.replicas,
            "total": status.replicas,
            "updated": status.updated_replicas,
            "available": status.available_replicas,
        },
        "conditions": {each.type: f"{each.reason}: {each.message}" for each in status.conditions},
    }
