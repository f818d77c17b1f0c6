"""Takes snapshots of a namespace's Deployments, in few requests."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from wakeon.adapters.contract import Context
from wakeon.adapters.kubernetes.cluster import Clusters, Place
from wakeon.adapters.kubernetes.objects import Workload
from wakeon.adapters.kubernetes.rollout import Snapshot

# Up to this many Deployments are asked for one by one. For more, the namespace is listed.
_FEW = 4


class Namespaces:
    def __init__(self, context: Context[Any]) -> None:
        self._clusters = Clusters(context)
        # The last snapshot of each key. Its ReplicaSets hold until the Deployment changes.
        self._latest: dict[str, Snapshot] = {}

    async def read(
        self, place: Place, namespace: str, keys: Mapping[str, str]
    ) -> Mapping[str, Snapshot | None]:
        """`keys` maps each Deployment's name to its key. A missing Deployment gives None."""
        found = await self.deployments(place, namespace, list(keys))
        known = {name: _still_valid(self._latest.get(keys[name]), found[name]) for name in found}
        changed = [found[name] for name, sets in known.items() if sets is None]
        owned = await self._replica_sets(place, namespace, changed)
        snapshots = {
            keys[name]: Snapshot(each, known[name] or tuple(owned[each.metadata.uid]))
            for name, each in found.items()
        }
        self._latest.update(snapshots)
        return dict.fromkeys(keys.values()) | snapshots

    def forget(self, key: str) -> None:
        self._latest.pop(key, None)

    async def deployments(
        self, place: Place, namespace: str, names: Sequence[str]
    ) -> dict[str, Workload]:
        selectors = [f"metadata.name={name}" for name in names]
        found = await self._select(place, namespace, "deployments", "fieldSelector", selectors)
        by_name = {each.metadata.name: each for each in found}
        return {name: by_name[name] for name in names if name in by_name}

    async def _replica_sets(
        self, place: Place, namespace: str, deployments: Sequence[Workload]
    ) -> Mapping[str, list[Workload]]:
        """By the uid of their owner."""
        selectors = [
            ",".join(map("=".join, each.spec.selector.match_labels.items())) for each in deployments
        ]
        owned = defaultdict(list)
        for each in await self._select(place, namespace, "replicasets", "labelSelector", selectors):
            for owner in each.metadata.owner_references:
                owned[owner.uid].append(each)
        return owned

    async def _select(
        self, place: Place, namespace: str, kind: str, parameter: str, selectors: Sequence[str]
    ) -> list[Workload]:
        found = []
        for selector in selectors if len(selectors) <= _FEW else [""]:
            found += await self._clusters.find(place, namespace, kind, **{parameter: selector})
        return found


def _still_valid(last: Snapshot | None, deployment: Workload) -> tuple[Workload, ...] | None:
    """The ReplicaSets to evaluate with, or None if they must be read."""
    if not deployment.observed:
        return ()
    if last is None or last.current is None:
        return None
    before, now = (
        (each.metadata.uid, each.metadata.generation, each.revision)
        for each in (last.deployment, deployment)
    )
    return last.replica_sets if before == now else None
