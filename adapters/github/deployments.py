"""`deployment`: one commit's deployment to one environment."""

from dataclasses import dataclass
from typing import Any

from wakeon.adapters.contract import (
    Evaluation,
    Invalidated,
    Pending,
    Pin,
    RequestRefused,
    Satisfied,
    Watch,
)
from wakeon.adapters.github.checks import listed
from wakeon.adapters.github.kind import Kind, Watches
from wakeon.adapters.github.payloads import Deployment, DeploymentStatus
from wakeon.adapters.github.pulls import head_moved, pin_head, pull_named
from wakeon.adapters.github.references import Reference
from wakeon.adapters.github.repository import Repository
from wakeon.adapters.github.requests import Deployed, GitHubResource

DeploymentWatch = Watch[GitHubResource, Deployed]

_RESULTS = ("success", "failure", "error")


@dataclass(frozen=True)
class Reading:
    at: float
    deployments: list[Deployment]
    histories: dict[int, list[DeploymentStatus]]
    head: str | None
    interval: float


class Deployments(Kind[Deployed, Reading]):
    name = "deployment"

    async def pin(self, repo: Repository, reference: Reference, condition: Deployed) -> Pin:
        pinned: dict[str, Any]
        if reference.number:
            pull = await pull_named(repo, reference.number)
            if pull.merged_at and pull.merge_commit_sha and (reference.branch or not reference.sha):
                pinned = {"sha": pull.merge_commit_sha}
            else:
                pinned = await pin_head(repo, pull, reference.sha)
                pinned |= {"number": pull.number, "url": pull.html_url}
        elif reference.sha:
            pinned = {"sha": await repo.full_sha(reference.sha)}
        else:
            raise RequestRefused("`deployment` needs a commit or a pull request.")
        sha = pinned["sha"]
        pinned["after"] = 0
        if (newest := _newest(await repo.deployments(sha), condition)) and condition.fresh:
            ended = _ending(await repo.deployment_statuses(newest.id)) is not None
            pinned["after"] = newest.id if ended else newest.id - 1
        title = f"deployment of {repo.name}@{sha[:7]} to {condition.environment}"
        subject = f"{sha}/{pinned['number']}" if "number" in pinned else sha
        return self.make_pin(repo, subject, title, (), **pinned)

    async def read(
        self, repo: Repository, key: str, watches: Watches[Deployed], glance: Any
    ) -> Reading:
        pinned, at = watches[0].pinned, self.now()
        deployments = await repo.deployments(pinned["sha"])
        chosen = {each.id for watch in watches if (each := _chosen(watch, deployments))}
        histories = {number: await repo.deployment_statuses(number) for number in chosen}
        head = (await repo.pull(pinned["number"])).head_sha if "number" in pinned else None
        age = at - max(watch.registered_at for watch in watches)
        interval = self.pace.interval(key, "core", hurried=bool(chosen), age=age)
        return Reading(at, deployments, histories, head, interval)

    def evaluate(self, watch: DeploymentWatch, snapshot: Reading) -> Evaluation:
        if snapshot.head and (moved := head_moved(watch, snapshot.head, snapshot.at)):
            return moved
        sha, environment = watch.pinned["sha"], watch.condition.environment
        deployment = _chosen(watch, snapshot.deployments)
        if deployment is None:
            new = "new " if watch.pinned["after"] else ""
            progress = f"no {new}deployment of {sha[:7]} to {environment} was created"
            if others := listed(each.environment for each in snapshot.deployments):
                progress += f" (it has deployments to {others})"
            return Pending(progress, look_after=snapshot.interval)
        history = snapshot.histories[deployment.id]
        subject = f"deployment of {sha[:7]} to {deployment.environment}"
        if (status := _ending(history)) is None:
            state = max(history, key=lambda each: each.id).state if history else "created"
            return Pending(
                f"the {subject} is {state.replace('_', ' ')}",
                cursor=deployment.id,
                look_within=snapshot.interval,
                look_after=snapshot.interval,
            )
        replaced = any(each.state == "inactive" for each in history)
        evidence = {
            "repo": watch.pinned["repo"],
            "sha": sha,
            "environment": deployment.environment,
            "deploymentId": deployment.id,
            "state": status.state,
            "inactive": replaced,
            "description": status.description,
            "url": status.environment_url,
            "logUrl": status.log_url,
        }
        version = f"{deployment.id}/{'inactive' if replaced else status.state}"
        if status.state == "inactive":
            return Invalidated(f"The {subject} was replaced before it ended", evidence, version)
        return Satisfied(
            f"The {subject} ended as {status.state}" + (", and is no longer active" * replaced),
            "success" if status.state == "success" else "failure",
            evidence,
            version,
            event_id=f"deployment-status:{status.id}",
        )


def _newest(deployments: list[Deployment], condition: Deployed) -> Deployment | None:
    wanted = condition.environment.casefold()
    matching = (each for each in deployments if each.environment.casefold() == wanted)
    return max(matching, key=lambda each: each.id, default=None)


def _chosen(watch: DeploymentWatch, deployments: list[Deployment]) -> Deployment | None:
    """The one in the cursor for as long as it exists, and until then the newest."""
    own = [d for d in deployments if d.sha == watch.pinned["sha"] and d.id > watch.pinned["after"]]
    return next((d for d in own if d.id == watch.cursor), None) or _newest(own, watch.condition)


def _ending(history: list[DeploymentStatus]) -> DeploymentStatus | None:
    """The last result, though a later deployment may have made this one `inactive` since."""
    ordered = sorted(history, key=lambda each: each.id)
    last = next((each for each in reversed(ordered) if each.state != "inactive"), None)
    if last and last.state in _RESULTS:
        return last
    return ordered[-1] if ordered and ordered[-1].state == "inactive" else None
