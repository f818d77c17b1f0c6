"""The GitHub source. It hands each condition to the kind of resource that it is about."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from wakeon.adapters.contract import (
    AccessDenied,
    Adapter,
    Batch,
    Caller,
    Condition,
    Context,
    CouldNotLook,
    Evaluation,
    Pin,
    RequestRefused,
    Result,
    Watch,
)
from wakeon.adapters.github import requests
from wakeon.adapters.github.ci import Ci
from wakeon.adapters.github.client import Deleted, GitHubClient, NoSuchCommit
from wakeon.adapters.github.connection import GitHubConnection
from wakeon.adapters.github.deployments import Deployments
from wakeon.adapters.github.glance import LARGEST_BATCH, Glances
from wakeon.adapters.github.kind import Kind
from wakeon.adapters.github.pace import Pace
from wakeon.adapters.github.pulls import resolve_branch
from wakeon.adapters.github.references import Reference
from wakeon.adapters.github.repository import Repositories
from wakeon.adapters.github.requests import GitHubResource
from wakeon.adapters.github.runs import Runs
from wakeon.adapters.github.threads import Threads
from wakeon.adapters.github.webhooks import Listener

GitHubWatch = Watch[GitHubResource, Condition]

_PIN_RETRY_SECONDS = (0, 0.5, 1.5)
_KIND_OF = {"required_ci": Ci.name, "run_terminal": Runs.name, "deployment": Deployments.name}


class GitHubAdapter(Adapter[GitHubResource, Condition, GitHubConnection]):
    """CI, workflow runs, merges, reviews, replies and deployments on GitHub."""

    source = "github"
    resource = GitHubResource
    conditions = (
        requests.RequiredCi,
        requests.RunTerminal,
        requests.Merged,
        requests.Closed,
        requests.Reopened,
        requests.Reviewed,
        requests.Approved,
        requests.MaintainerReply,
        requests.Deployed,
    )
    settings = GitHubConnection
    example: ClassVar = {
        "resource": {"url": "https://github.com/acme/widgets/pull/1"},
        "condition": {"type": "required_ci"},
    }
    batch_size = LARGEST_BATCH
    concurrency = 2
    read_seconds = 600  # A batch can take some hundred serial requests.

    def __init__(self, context: Context[GitHubConnection]) -> None:
        super().__init__(context)
        self._client = GitHubClient(context)
        self._repositories = Repositories(self._client)
        glances = Glances(self._client)
        self._pace = Pace(self._client, glances, context.polling.base_seconds)
        # CI comes last, so that its verdicts are the freshest part of a batch.
        self._kinds: dict[str, Kind[Any, Any]] = {
            kind.name: kind(self._repositories, glances, self._pace)
            for kind in (Threads, Deployments, Runs, Ci)
        }
        self._listener = Listener(context, self._keys)

    async def pin(self, resource: GitHubResource, condition: Condition, caller: Caller) -> Pin:
        reference = resource.reference()
        if not self.context.settings.serves(reference.host):
            raise RequestRefused(
                f"The connection `{self.context.connection}` is to {self._client.host}, not to "
                f"{reference.host}. Use a connection whose `api_url` is on that host, such as "
                f"https://{reference.host}/api/v3."
            )
        try:
            for pause in _PIN_RETRY_SECONDS:
                try:
                    return await self._pin(reference, condition)
                except CouldNotLook as error:
                    # A commit can be unknown for a moment after its push. Other answers stand.
                    if type(error) not in (CouldNotLook, NoSuchCommit):
                        raise
                await asyncio.sleep(pause)
            return await self._pin(reference, condition)
        except NoSuchCommit as error:
            raise RequestRefused(f"{error}. Push it first, or check the name.") from None
        except (AccessDenied, Deleted) as error:
            self._client.tokens.forget()
            raise RequestRefused(f"GitHub cannot be read: {error}") from None

    async def read_many(self, batch: Batch[GitHubResource, Condition]) -> Mapping[str, Any]:
        by_kind: defaultdict[Kind[Any, Any], dict[str, Any]] = defaultdict(dict)
        for key, watches in batch.items():
            by_kind[self._kind(key)][key] = watches
        snapshots: dict[str, Any] = {}
        for kind in self._kinds.values():
            glances = await kind.glance(by_kind[kind])
            for key, watches in by_kind[kind].items():
                try:
                    if isinstance(glance := glances.get(key), CouldNotLook):
                        raise glance
                    snapshots[key] = await kind.read(
                        kind.repository(watches[0]), key, watches, glance
                    )
                except CouldNotLook as error:
                    snapshots[key] = error
        return snapshots

    def evaluate(self, watch: GitHubWatch, snapshot: Any) -> Evaluation:
        return self._kind(watch.key).evaluate(watch, snapshot)

    def moved_on(self, watch: GitHubWatch, snapshot: Any, result: Result) -> str | None:
        return self._kind(watch.key).moved_on(watch, snapshot, result)

    def attach(self, key: str) -> None:
        self._kind(key).watched[key] = None
        self._listener.start()

    def detach(self, key: str) -> None:
        self._kind(key).watched.pop(key, None)
        self._pace.forget(key)

    def notes(self) -> Sequence[str]:
        return [f"credential: {self._client.tokens.source}", *self._listener.notes()]

    async def close(self) -> None:
        await self._listener.close()
        await self._client.close()

    async def _pin(self, reference: Reference, condition: Condition) -> Pin:
        assert reference.repo is not None
        repo = await self._repositories.named(reference.repo)
        if reference.branch and not (reference.number or reference.run_id):
            repo, reference = await resolve_branch(self._repositories, repo, reference)
        kind = self._kinds[_KIND_OF.get(condition.type, Threads.name)]
        return await kind.pin(repo, reference, condition)

    def _kind(self, key: str) -> Kind[Any, Any]:
        return self._kinds[key.split("/")[1]]

    def _keys(self) -> Iterator[str]:
        return (key for kind in self._kinds.values() for key in kind.watched)
