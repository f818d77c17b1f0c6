"""The REST endpoints, named by their paths in GitHub's OpenAPI description."""

import re
from urllib.parse import unquote, urlencode

from tests.github.simulator import payloads
from tests.github.simulator.exchange import Refusal, Response, found
from tests.github.simulator.world import Pull

ROUTES = []
PUSH_ROLES = {"admin", "maintain", "write"}


def route(template, permission="metadata"):
    def add(method):
        pattern = re.compile(re.sub(r"\{\w+\}", "([^/]+)", template))
        ROUTES.append((pattern, "/repos/{owner}/{repo}" + template, permission, method))
        return method

    return add


def answer(github, request):
    token = request.token
    if request.path == "/user":
        request.route = "/user"
        if token is None:
            raise Refusal(401, "Requires authentication")
        if token.installation:
            raise Refusal(403, "Resource not accessible by integration")
        return Response(200, payloads.viewer(token.login))
    repo, rest = _repository(github, request)
    for pattern, template, permission, method in ROUTES:
        if match := pattern.fullmatch(rest):
            request.route = template
            if token and permission in token.denied:
                raise Refusal(
                    403,
                    "Resource not accessible by personal access token",
                    {"x-accepted-github-permissions": f"{permission}=read"},
                )
            result = method(Endpoints(github, request, repo), *map(unquote, match.groups()))
            return result if isinstance(result, Response) else Response(200, result)
    raise Refusal(404, "Not Found")


def _repository(github, request):
    match = found(re.fullmatch(r"/(?:repos/([^/]+/[^/]+)|repositories/(\d+))(.*)", request.path))
    name, number, rest = match.groups()
    if number:
        repo = github.nodes.get(f"R_{number}")
    else:
        repo = github.repos.get(name.lower()) or github.former_names.get(name.lower())
    if not found(repo).visible_to(request.token):
        raise Refusal(404, "Not Found")
    if request.token and request.token.needs_sso:
        raise Refusal(
            403,
            "Resource protected by organization SAML enforcement.",
            {"x-github-sso": f"required; url={payloads.WEB}/orgs/{repo.owner}/sso"},
        )
    if name and name.lower() != repo.name.lower():
        raise _moved(request, f"/repositories/{repo.id}{rest}")
    return repo, rest


def _moved(request, path):
    query = f"?{urlencode(request.query)}" if request.query else ""
    return Refusal(301, "Moved Permanently", {"location": f"{request.base}{path}{query}"})


class Endpoints:
    def __init__(self, github, request, repo):
        self.github, self.request, self.repo = github, request, repo
        self.query, self.token = request.query, request.token

    @route("")
    def repository(self):
        return payloads.repository(self.repo)

    @route("/branches/{branch}", "contents")
    def branch(self, name):
        found(self.repo.branches.get(name))
        return payloads.branch(self.repo, name)

    @route("/rules/branches/{branch}")
    def rules(self, name):
        if self.repo.private and self.repo.free_plan:
            raise Refusal(
                403, "Upgrade to GitHub Pro or make this repository public to enable this feature."
            )
        return self._page(self.repo.rules[name], dict)

    @route("/collaborators/{username}/permission")
    def permission(self, login):
        if self.token is None:
            raise Refusal(401, "Requires authentication")
        if self.repo.roles.get(self.token.login) not in PUSH_ROLES:
            raise Refusal(403, "Must have push access to view collaborator permission.")
        return payloads.permission(self.repo, login)

    @route("/commits/{ref}", "contents")
    def commit(self, ref):
        return payloads.commit(self._commit(ref))

    @route("/commits/{commit_sha}/pulls", "pull_requests")
    def pulls_with_commit(self, ref):
        commit = self._commit(ref)
        return self._page([pull for pull in self._pulls() if commit in pull.commits], payloads.pull)

    @route("/commits/{ref}/check-runs", "checks")
    def check_runs(self, ref):
        return self._page(self._commit(ref).checks()[::-1], payloads.check_run, "check_runs")

    @route("/commits/{ref}/status", "statuses")
    def combined_status(self, ref):
        commit = self._commit(ref)
        statuses = list(commit.statuses.values())
        response = self._page(statuses, payloads.status, "statuses")
        url = f"{payloads.api(self.repo)}/commits/{commit.sha}"
        response.body |= {
            "state": payloads.combined_state(statuses),
            "sha": commit.sha,
            "repository": payloads.minimal_repository(self.repo),
            "commit_url": url,
            "url": f"{url}/status",
        }
        return response

    @route("/check-runs/{check_run_id}/annotations", "checks")
    def annotations(self, number):
        return []

    @route("/actions/runs", "actions")
    def runs(self):
        commit = self.repo.commits.get(self.query["head_sha"])
        return self._page(commit.runs[::-1] if commit else [], self._run_body, "workflow_runs")

    @route("/actions/runs/{run_id}", "actions")
    def run(self, number):
        return self._run_body(found(self.repo.runs.get(int(number))))

    @route("/actions/runs/{run_id}/jobs", "actions")
    def jobs(self, number):
        return self._page(found(self.repo.runs.get(int(number))).latest(), payloads.job, "jobs")

    @route("/actions/jobs/{job_id}", "actions")
    def job(self, number):
        return payloads.job(found(self.repo.jobs.get(int(number))))

    @route("/actions/jobs/{job_id}/logs", "actions")
    def job_log(self, number):
        if self.token is None:
            raise Refusal(403, "Must have admin rights to Repository.")
        found(self.repo.jobs.get(int(number)))
        return Response(302, b"", {"location": f"{self.github.storage_url}/logs/{number}?sig=s"})

    @route("/actions/workflows/{workflow_id}", "actions")
    def workflow(self, number):
        names = {workflow_id: name for name, workflow_id in self.repo.workflows.items()}
        return payloads.workflow(self.repo, found(names.get(int(number))))

    @route("/pulls", "pull_requests")
    def pulls(self):
        state, head = self.query.get("state", "open"), self.query.get("head")
        matching = [
            pull
            for pull in self._pulls()
            if state in ("all", "open" if pull.closed_at is None else "closed")
            and head in (None, f"{pull.head_repo.owner}:{pull.branch}")
        ]
        return self._page(matching[::-1], payloads.pull)

    @route("/pulls/{pull_number}", "pull_requests")
    def pull(self, number):
        return payloads.pull(self._pull(number))

    @route("/pulls/{pull_number}/reviews", "pull_requests")
    def reviews(self, number):
        pull = self._pull(number)
        shown = [review for review in pull.reviews if self._published(review)]
        return self._page(shown, lambda review: payloads.review(pull, review, self.token))

    @route("/pulls/{pull_number}/comments", "pull_requests")
    def inline_comments(self, number):
        pull = self._pull(number)
        shown = [each for each in self._since(pull.inline) if self._published(each.review)]
        return self._page(shown, lambda each: payloads.inline_comment(pull, each, self.token))

    @route("/issues/{issue_number}", "issues")
    def issue(self, number):
        return payloads.issue(self._issue(number))

    @route("/issues/{issue_number}/comments", "issues")
    def comments(self, number):
        issue = self._issue(number)
        shown = self._since(issue.comments)
        return self._page(shown, lambda each: payloads.comment(issue, each, self.token))

    @route("/issues/{issue_number}/events", "issues")
    def events(self, number):
        issue = self._issue(number)
        return self._page(issue.events, lambda event: payloads.event(issue, event))

    @route("/deployments", "deployments")
    def deployments(self):
        matching = [
            each
            for each in self.repo.deployments.values()
            if self.query.get("sha") in (None, each.commit.sha)
            and self.query.get("environment") in (None, each.environment)
        ]
        return self._page(matching[::-1], payloads.deployment)

    @route("/deployments/{deployment_id}/statuses", "deployments")
    def deployment_statuses(self, number):
        parent = found(self.repo.deployments.get(int(number)))
        return self._page(parent.statuses[::-1], lambda s: payloads.deployment_status(parent, s))

    def _commit(self, ref):
        sha = self.repo.branches.get(ref, ref)
        if sha in self.repo.commits:
            return self.repo.commits[sha]
        for commit in self.repo.commits.values():
            if commit.sha.startswith(sha):
                return commit
        raise Refusal(422, f"No commit found for SHA: {ref}")

    def _issue(self, number):
        issue = found(self.repo.issues.get(int(number)))
        if issue.deleted:
            raise Refusal(410, "This issue was deleted")
        if moved := issue.moved_to:
            rest = self.request.path.partition(f"/issues/{number}")[2]
            raise _moved(self.request, f"/repositories/{moved.repo.id}/issues/{moved.number}{rest}")
        return issue

    def _pull(self, number):
        issue = self.repo.issues.get(int(number))
        return found(issue if isinstance(issue, Pull) else None)

    def _pulls(self):
        return [issue for issue in self.repo.issues.values() if isinstance(issue, Pull)]

    def _published(self, review):
        if review is None or review.state != "PENDING":
            return True
        return self.token is not None and review.login == self.token.login

    def _since(self, remarks):
        since = self.query.get("since", "")
        return [remark for remark in remarks if payloads.stamp(remark.updated_at) >= since]

    def _run_body(self, run):
        return payloads.workflow_run(run, f"{self.request.base}/repos/{self.repo.name}")

    def _page(self, items, render, key=None):
        size, page = min(int(self.query.get("per_page", 30)), 100), int(self.query.get("page", 1))
        shown = [render(item) for item in items[(page - 1) * size : page * size]]
        response = Response(200, {"total_count": len(items), key: shown} if key else shown)
        if page * size < len(items):
            path = re.sub("^/repos/[^/]+/[^/]+", f"/repositories/{self.repo.id}", self.request.path)
            query = urlencode(self.query | {"page": page + 1})
            response.headers["link"] = f'<{self.request.base}{path}?{query}>; rel="next"'
        return response
