"""The endpoints of one repository, which stays the same one through renames."""

from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import quote

from wakeon.adapters.client import Reply
from wakeon.adapters.contract import CouldNotLook
from wakeon.adapters.github import payloads
from wakeon.adapters.github.client import (
    HOUR,
    Forbidden,
    GitHubClient,
    NoSuchCommit,
    NotFound,
    NotOnThisPlan,
)
from wakeon.adapters.github.requirements import Requirements
from wakeon.adapters.memo import Memo

T = TypeVar("T")

_ROLE_SECONDS = 300
_MAX_LOG_BYTES = 100_000_000
_LOG_TAIL_BYTES = 300_000


class Memory:
    """Answers that change seldom, each kept for one credential and as long as its user accepts."""

    def __init__(self, client: GitHubClient) -> None:
        self._client = client
        self._answers = Memo[Any](client.now)

    async def recall(self, key: Hashable, seconds: float, ask: Callable[[], Awaitable[T]]) -> T:
        answer: T = await self._answers.get((await self._client.identify(), key), ask, seconds)
        return answer


class Repositories:
    def __init__(self, client: GitHubClient) -> None:
        self.client = client
        self.memory = Memory(client)
        self._known: dict[int, Repository] = {}

    async def named(self, name: str) -> "Repository":
        async def ask() -> payloads.Repository:
            return (await self.client.get(f"/repos/{name}")).parse(payloads.Repository)

        found = await self.memory.recall(name.lower(), 60, ask)
        repository = self.pinned(found.id, found.node_id, found.full_name)
        repository.confirm(found)
        return repository

    def pinned(self, number: int, node_id: str, name: str) -> "Repository":
        if number not in self._known:
            self._known[number] = Repository(self, number, node_id, name)
        return self._known[number]

    async def viewer(self) -> str | None:
        """The token's own login. An App's token, like no token, has none."""

        async def ask() -> str | None:
            with suppress(Forbidden, NotFound):
                return (await self.client.get("/user")).parse(payloads.User).login
            return None

        return (
            await self.memory.recall("viewer", HOUR, ask) if await self.client.identify() else None
        )


class Repository:
    def __init__(self, repositories: Repositories, number: int, node_id: str, name: str) -> None:
        self.id, self.node_id, self.name = number, node_id, name
        self.client, self.memory = repositories.client, repositories.memory
        self.web_url = ""
        self.parent: str | None = None
        self._confirmed_until = 0.0

    def confirm(self, found: payloads.Repository) -> None:
        self.name, self.web_url = found.full_name, found.html_url
        self.parent = found.parent.full_name if found.parent else self.parent
        self._confirmed_until = self.client.now() + HOUR

    async def locate(self) -> None:
        """Make sure that the name still leads here, and not to whatever has taken it since."""
        found = (await self.client.get(f"/repos/{self.name}")).parse(payloads.Repository)
        if found.id != self.id:
            found = (await self.client.get(f"/repositories/{self.id}")).parse(payloads.Repository)
        self.confirm(found)

    async def pull(self, number: int) -> payloads.Pull:
        pull = (await self._read(f"pulls/{number}")).parse(payloads.Pull)
        if pull.repository.id != self.id:
            await self.locate()
            raise CouldNotLook(f"the repository has moved to {self.name}")
        self.confirm(pull.repository)
        return pull

    async def issue(self, number: int) -> payloads.Issue:
        return (await self._read(f"issues/{number}")).parse(payloads.Issue)

    async def pulls_with(self, sha: str) -> list[payloads.Pull]:
        return await self._all(f"commits/{sha}/pulls", payloads.Pull)

    async def pulls_from(self, source: "Repository", branch: str) -> list[payloads.Pull]:
        """The latest pull requests from a branch of this repository or of a fork, newest first."""
        head = quote(f"{source.name.partition('/')[0]}:{branch}", safe="")
        pulls = (await self._read(f"pulls?state=all&head={head}")).parse(list[payloads.Pull])
        return [pull for pull in pulls if (pull.head_repo, pull.head_ref) == (source.name, branch)]

    async def full_sha(self, ref: str) -> str:
        try:
            reply = await self._read(f"commits/{quote(ref, safe='')}?per_page=1")
        except NoSuchCommit:
            raise NoSuchCommit(f"{ref} was never pushed to {self.name}") from None
        return reply.parse(payloads.Commit).sha

    async def branch_tip(self, pull: payloads.Pull) -> str | None:
        """Where the pull request's branch really is, which its `head` follows with a lag."""
        with suppress(NotFound, Forbidden, NoSuchCommit):
            if pull.head_repo:
                path = f"/repos/{pull.head_repo}/branches/{quote(pull.head_ref, safe='')}"
                return (await self.client.get(path)).parse(payloads.Branch).sha
        return None

    async def requirements(self, branch: str, seconds: float) -> Requirements:
        """What the branch requires, as of at most `seconds` ago."""

        async def ask() -> Requirements:
            name, rules = quote(branch, safe=""), []
            classic = (await self._read(f"branches/{name}")).parse(payloads.Branch)
            with suppress(NotOnThisPlan):
                rules = await self._all(f"rules/branches/{name}", payloads.Rule)
            return Requirements.of_branch(classic, rules)

        return await self.memory.recall((self.id, "rules", branch), seconds, ask)

    async def checks(self, sha: str) -> list[payloads.Check] | None:
        """None if the token is of a kind that cannot call the Checks API."""
        found: list[payloads.Check] | None = None

        async def allowed() -> bool:
            nonlocal found
            with suppress(Forbidden):
                found = await self._all(f"commits/{sha}/check-runs", payloads.Check)
            return found is not None

        # A refusal costs quota where a 304 would not, so it is remembered.
        if await self.memory.recall((self.id, "checks"), 600, allowed) and found is None:
            await allowed()
        return found

    async def statuses(self, sha: str) -> list[payloads.Status]:
        return await self._all(f"commits/{sha}/status", payloads.Status)

    async def runs(self, sha: str) -> list[payloads.Run] | None:
        """None if the repository is there, and yet has no Actions."""
        with suppress(NotFound):
            return await self._all("actions/runs", payloads.Run, head_sha=sha)
        await self.locate()
        return None

    async def run(self, run_id: int) -> payloads.Run:
        return (await self._read(f"actions/runs/{run_id}")).parse(payloads.Run)

    async def jobs(self, run_id: int) -> list[payloads.Job]:
        return await self._all(f"actions/runs/{run_id}/jobs", payloads.Job)

    async def job(self, job_id: int) -> payloads.Job:
        return (await self._read(f"actions/jobs/{job_id}")).parse(payloads.Job)

    async def log_tail(self, job_id: int) -> str:
        reply = await self.client.get(
            f"/repos/{self.name}/actions/jobs/{job_id}/logs",
            conditional=False,
            max_bytes=_MAX_LOG_BYTES,
            keep_tail=_LOG_TAIL_BYTES,
        )
        return reply.body.decode("utf-8-sig", errors="replace")

    async def events(self, number: int) -> list[payloads.Event]:
        return await self._all(f"issues/{number}/events", payloads.Event)

    async def comments(self, number: int, since: str) -> list[payloads.Comment]:
        return await self._all(f"issues/{number}/comments", payloads.Comment, since=since)

    async def inline_comments(self, number: int, since: str) -> list[payloads.Comment]:
        return await self._all(f"pulls/{number}/comments", payloads.Comment, since=since)

    async def reviews(self, number: int) -> list[payloads.Review]:
        return await self._all(f"pulls/{number}/reviews", payloads.Review)

    async def role(self, login: str) -> payloads.Permission | None:
        """None if the token may not ask, which takes push access."""

        async def ask() -> payloads.Permission | None:
            try:
                reply = await self._read(f"collaborators/{quote(login, safe='')}/permission")
            except NotFound:
                return payloads.Permission(permission="none")
            except Forbidden:
                return None
            return reply.parse(payloads.Permission)

        if await self.client.identify() is None:
            return None
        return await self.memory.recall((self.id, "role", login), _ROLE_SECONDS, ask)

    async def deployments(self, sha: str) -> list[payloads.Deployment]:
        return await self._all("deployments", payloads.Deployment, sha=sha)

    async def deployment_statuses(self, number: int) -> list[payloads.DeploymentStatus]:
        return await self._all(f"deployments/{number}/statuses", payloads.DeploymentStatus)

    async def _read(self, path: str) -> Reply:
        reply = await self.client.get(await self._address(path))
        if f"/repositories/{self.id}/" in reply.url.path:
            self._confirmed_until = 0  # It was renamed, and each redirect costs quota.
        return reply

    async def _all(self, path: str, shape: type[T], **params: str) -> list[T]:
        return await self.client.get_all(await self._address(path), shape, **params)

    async def _address(self, path: str) -> str:
        if self.client.now() >= self._confirmed_until:
            await self.locate()
        return f"/repos/{self.name}/{path}"
