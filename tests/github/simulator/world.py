"""What the simulated GitHub holds, and the things that people and CI do to it."""

import hashlib
import heapq
import itertools
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field

ACTIONS_APP = 15368
PASSING = {"success", "skipped", "neutral"}
UNFINISHED = {"queued", "in_progress", "requested", "waiting", "pending"}


class World:
    """Repositories, accounts and a timetable of changes, all on one injectable clock."""

    def __init__(self, clock=time.time):
        self.clock = clock
        self.lock = threading.RLock()
        self.repos = {}
        self.former_names = {}
        self.nodes = {}
        self.tokens = {}
        self._ids = itertools.count(2**33)  # Real ids exceed 32 bits.
        self._timetable = []
        self._replaying_at = None

    def now(self):
        return self.clock() if self._replaying_at is None else self._replaying_at

    def new_id(self):
        return next(self._ids)

    def new_sha(self):
        return hashlib.sha1(str(self.new_id()).encode()).hexdigest()

    def repo(self, name, **traits):
        self.repos[name.lower()] = repo = Repo(self, self.new_id(), name, **traits)
        self.nodes[repo.node_id] = repo
        return repo

    def token(self, value, login="agent", **traits):
        self.tokens[value] = token = Token(value, login, **traits)
        return token

    def after(self, seconds, change):
        """Run `change` once the clock has moved on by `seconds`, stamped with that moment."""
        with self.lock:
            heapq.heappush(self._timetable, (self.now() + seconds, self.new_id(), change))

    def back(self, seconds, change):
        """Run `change` as if it had happened `seconds` ago."""
        self.after(-seconds, change)
        self.catch_up()

    def catch_up(self):
        with self.lock:
            while self._timetable and self._timetable[0][0] <= self.clock():
                self._replaying_at, _, change = heapq.heappop(self._timetable)
                change()
                self._replaying_at = None


@dataclass
class Token:
    value: str
    login: str
    denied: set = field(default_factory=set)  # Fine-grained permissions, such as "checks".
    sees_members: bool = True
    needs_sso: bool = False
    installation: bool = False


@dataclass(eq=False)
class Repo:
    world: World
    id: int
    name: str
    private: bool = False
    free_plan: bool = False
    parent: "Repo | None" = None
    roles: dict = field(default_factory=lambda: {"agent": "write"})
    private_members: set = field(default_factory=set)

    def __post_init__(self):
        self.node_id = f"R_{self.id}"
        self.owner = self.name.partition("/")[0]
        self.commits = {}
        self.branches = {}
        self.protection = {}
        self.rules = defaultdict(list)
        self.issues = {}
        self.runs = {}
        self.jobs = {}
        self.workflows = {}
        self.deployments = {}
        self.push("main")

    def push(self, branch, sha=None):
        sha = sha or self.world.new_sha()
        self.commits.setdefault(sha, Commit(self, sha))
        self.branches[branch] = sha
        self.pushed_at = self.world.now()
        return self.commits[sha]

    def rename(self, name):
        self.world.former_names[self.name.lower()] = self.world.repos.pop(self.name.lower())
        self.world.repos[name.lower()] = self
        self.name, self.owner = name, name.partition("/")[0]

    def protect(self, *checks, branch="main"):
        """Classic protection. Each check is a name, or a pair of name and App id."""
        self.protection[branch] = [_binding(check) for check in checks]

    def ruleset(self, *checks, branch="main"):
        wanted = [
            {"context": name} | ({"integration_id": app} if app else {})
            for name, app in map(_binding, checks)
        ]
        self.rule(
            "required_status_checks",
            branch=branch,
            strict_required_status_checks_policy=False,
            required_status_checks=wanted,
        )

    def rule(self, kind, branch="main", **parameters):
        self.rules[branch].append(
            {
                "type": kind,
                "parameters": parameters,
                "ruleset_id": self.world.new_id(),
                "ruleset_source_type": "Repository",
                "ruleset_source": self.name,
            }
        )

    def required(self, branch):
        from_rules = [
            (check["context"], check.get("integration_id"))
            for rule in self.rules[branch]
            for check in rule["parameters"].get("required_status_checks", ())
        ]
        return self.protection.get(branch, []) + from_rules

    def issue(self, author="agent"):
        return Issue(self, author)

    def pull(self, author="agent", branch=None, sha=None, base="main", fork=None):
        pull = Pull(self, author, branch or f"topic-{len(self.issues) + 1}", base, fork or self)
        pull.push(sha)
        return pull

    def association(self, login, token):
        if login in self.private_members and not (token and token.sees_members):
            return "CONTRIBUTOR"
        return "MEMBER" if login in self.roles else "NONE"

    def visible_to(self, token):
        return not self.private or (token is not None and token.login in self.roles)


def _binding(check):
    return (check, None) if isinstance(check, str) else check


class Commit:
    def __init__(self, repo, sha):
        self.repo, self.sha, self.world = repo, sha, repo.world
        self.created_at = repo.world.now()
        self.suites = []
        self.statuses = {}

    def run(self, workflow="CI", event="pull_request", state="in_progress"):
        return Run(self, workflow, event, state)

    def suite(self, app):
        """The suite of an App other than Actions, which has one per commit."""
        return next((s for s in self.suites if s.app == app), None) or Suite(self, app)

    def status(self, context, state, description=None):
        self.statuses[context.lower()] = Status(
            self.world.new_id(), context, state, description, self.world.now()
        )

    def deploy(self, environment, state=None):
        deployment = Deployment(self, self.world.new_id(), environment, self.world.now())
        self.repo.deployments[deployment.id] = deployment
        if state:
            deployment.set(state)
        return deployment

    @property
    def runs(self):
        return [suite for suite in self.suites if isinstance(suite, Run)]

    def checks(self):
        """What `filter=latest` lists: it removes duplicates inside one suite only."""
        return [check for suite in self.suites for check in suite.latest()]


@dataclass
class Status:
    id: int
    context: str
    state: str
    description: str | None
    at: float


class Progress:
    """One word stands for status and conclusion: "queued", "failure" and so on."""

    state: str

    @property
    def status(self):
        return self.state if self.state in UNFINISHED else "completed"

    @property
    def conclusion(self):
        return None if self.state in UNFINISHED else self.state


class Suite(Progress):
    def __init__(self, commit, app, state="queued"):
        self.commit, self.app, self.state, self.world = commit, app, state, commit.world
        self.suite_id = self.world.new_id()
        self.attempt = 1
        self.history = []
        self.hidden = set()
        self.created_at = self.updated_at = self.world.now()
        commit.suites.append(self)

    def check(self, name, state="in_progress", **details):
        check = Check(self, name, state, **details)
        self.history.append(check)
        self.hidden.discard(name)
        return check

    def latest(self):
        by_name = {check.name: check for check in self.history}
        return [check for name, check in by_name.items() if name not in self.hidden]

    def set(self, state):
        self.state, self.updated_at = state, self.world.now()


class Run(Suite):
    """A workflow run, which is also the suite that holds its jobs."""

    def __init__(self, commit, workflow, event, state):
        super().__init__(commit, ACTIONS_APP, state)
        self.id, self.workflow, self.event = self.world.new_id(), workflow, event
        self.workflow_id = commit.repo.workflows.setdefault(workflow, self.world.new_id())
        self.number = len(commit.repo.runs) + 1
        self.started_at = self.created_at
        commit.repo.runs[self.id] = self

    def job(self, name, state="in_progress", **details):
        job = self.check(name, state, **details)
        self.commit.repo.jobs[job.id] = job
        return job

    def finish(self):
        passed = all(job.state in PASSING for job in self.latest())
        self.set("success" if passed else "failure")

    def rerun(self, hiding=()):
        """Start the next attempt. Old jobs stay listed until replaced, unless hidden."""
        self.attempt += 1
        self.started_at = self.world.now()
        self.hidden = set(hiding)
        self.set("in_progress")


class Check(Progress):
    def __init__(self, suite, name, state, log="", summary=None):
        self.suite, self.name, self.log, self.summary = suite, name, log, summary
        self.id, self.attempt = suite.world.new_id(), suite.attempt
        self.started_at = suite.world.now()
        self.set(state)

    def set(self, state):
        self.completed_at = None if state in UNFINISHED else self.suite.world.now()
        self.state = state


@dataclass
class Deployment:
    commit: Commit
    id: int
    environment: str
    created_at: float
    statuses: list = field(default_factory=list)

    def set(self, state):
        world = self.commit.world
        self.statuses.append(Status(world.new_id(), self.environment, state, "", world.now()))


@dataclass
class Remark:
    """A comment, an inline comment or a review."""

    id: int
    login: str | None
    body: str
    created_at: float
    updated_at: float
    state: str | None = None
    sha: str | None = None
    review: "Remark | None" = None


@dataclass
class Event:
    id: int
    kind: str
    login: str
    at: float


class Issue:
    def __init__(self, repo, author):
        self.repo, self.author, self.world = repo, author, repo.world
        self.id, self.number = self.world.new_id(), len(repo.issues) + 1
        self.node_id = f"I_{self.id}"
        self.title = f"Change number {self.number}"
        self.created_at = self.updated_at = self.world.now()
        self.closed_at = self.state_reason = self.moved_to = None
        self.deleted = False
        self.comments, self.events = [], []
        repo.issues[self.number] = self.world.nodes[self.node_id] = self

    def comment(self, login, body="Thanks, looking."):
        return self._remark(self.comments, login, body)

    def edit(self, remark, body):
        remark.body = body
        self.updated_at = remark.updated_at = self.world.now()

    def close(self, reason="completed", login="maintainer"):
        self.closed_at, self.state_reason = self.world.now(), reason
        self.event("closed", login)

    def reopen(self, login="maintainer"):
        self.closed_at, self.state_reason = None, "reopened"
        self.event("reopened", login)

    def transfer(self, repo):
        self.moved_to = repo.issue(self.author)

    def event(self, kind, login="maintainer"):
        self.updated_at = self.world.now()
        self.events.append(Event(self.world.new_id(), kind, login, self.updated_at))

    def _remark(self, remarks, login, body, **details):
        self.updated_at = now = self.world.now()
        remarks.append(Remark(self.world.new_id(), login, body, now, now, **details))
        return remarks[-1]


class Pull(Issue):
    def __init__(self, repo, author, branch, base, head_repo):
        super().__init__(repo, author)
        self.branch, self.base, self.head_repo = branch, base, head_repo
        self.mergeable = True
        self.merged_at = self.stack_base = None
        self.queued = False
        self.reviews, self.inline, self.commits = [], [], []

    def push(self, sha=None, lagging=False):
        """Move the head. While `lagging`, the pull request shows the previous head."""
        sha = self.head_repo.push(self.branch, sha).sha
        commit = self.repo.commits.setdefault(sha, Commit(self.repo, sha))
        if not lagging:
            self.head = self.last_listed = commit
            self.commits.append(commit)
            self.merge_sha = self.world.new_sha()
            self.test_merge = self.repo.commits[self.merge_sha] = Commit(self.repo, self.merge_sha)
            self.updated_at = self.world.now()
        return commit

    def merge(self, login="maintainer"):
        if self.queued:
            self.dequeue()
        self.merged_at, self.merge_sha = self.world.now(), self.repo.push(self.base).sha
        self.event("merged", login)
        self.close(login=login)

    def enqueue(self):
        self.queued = True
        self.event("added_to_merge_queue")

    def dequeue(self):
        self.queued = False
        self.event("removed_from_merge_queue", "github-merge-queue[bot]")

    def review(self, login, state, body=""):
        return self._remark(self.reviews, login, body, state=state, sha=self.head.sha)

    def submit(self, draft, state):
        draft.state = state
        self.updated_at = draft.created_at = draft.updated_at = self.world.now()

    def comment_inline(self, login, body="Why this line?", review=None):
        return self._remark(self.inline, login, body, sha=self.head.sha, review=review)
