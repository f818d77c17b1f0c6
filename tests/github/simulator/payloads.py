"""REST bodies, with every field that GitHub's OpenAPI description requires."""

import functools
import zlib
from datetime import UTC, datetime

from tests.github.simulator.world import ACTIONS_APP, PASSING, Pull

API = "https://api.github.com"
WEB = "https://github.com"
USER_LINKS = "events followers following gists organizations received_events repos starred"
REPO_LINKS = """archive assignees blobs branches collaborators comments commits compare contents
    contributors deployments downloads events forks git_commits git_refs git_tags hooks
    issue_comment issue_events issues keys labels languages merges milestones notifications pulls
    releases stargazers statuses subscribers subscription tags teams trees clone git ssh svn"""
REPO_COUNTERS = """forks forks_count open_issues open_issues_count size stargazers_count watchers
    watchers_count network_count subscribers_count"""
REPO_FLAGS = "has_projects has_wiki has_pages has_discussions has_downloads archived disabled"


def stamp(seconds):
    if seconds is None:
        return None
    return datetime.fromtimestamp(int(seconds), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def links(base, names):
    return {f"{name}_url": f"{base}/{name}" for name in names.split()}


def identity(number, url):
    return {"id": number, "node_id": f"N_{number}", "url": url}


def times(created, updated):
    return {"created_at": stamp(created), "updated_at": stamp(updated)}


def api(repo):
    return f"{API}/repos/{repo.name}"


@functools.cache
def user(login):
    if login is None:
        return None
    url = f"{API}/users/{login}"
    return {
        **identity(zlib.crc32(login.encode()), url),
        **links(url, f"{USER_LINKS} subscriptions avatar"),
        "login": login,
        "html_url": f"{WEB}/{login}",
        "gravatar_id": "",
        "site_admin": False,
        "type": "Bot" if login.endswith("[bot]") else "User",
    }


def viewer(login):
    counters = "followers following public_gists public_repos"
    return {
        **user(login),
        **dict.fromkeys(["bio", "blog", "company", "email", "hireable", "location", "name"]),
        **dict.fromkeys(counters.split(), 0),
        **times(0, 0),
        "user_view_type": "public",
    }


def minimal_repository(repo):
    return {
        **identity(repo.id, api(repo)),
        **links(api(repo), REPO_LINKS),
        "node_id": repo.node_id,
        "name": repo.name.partition("/")[2],
        "full_name": repo.name,
        "owner": user(repo.owner),
        "private": repo.private,
        "fork": repo.parent is not None,
        "description": None,
        "html_url": f"{WEB}/{repo.name}",
    }


def repository(repo):
    return {
        **minimal_repository(repo),
        **dict.fromkeys(REPO_COUNTERS.split(), 0),
        **dict.fromkeys(REPO_FLAGS.split(), False),
        **dict.fromkeys(["homepage", "language", "mirror_url", "license"]),
        **times(0, 0),
        **({"parent": repository(repo.parent)} if repo.parent else {}),
        "has_issues": True,
        "default_branch": "main",
        # Any push changes this, and with it the ETag of every pull request in the repository.
        "pushed_at": stamp(repo.pushed_at),
    }


def commit(subject):
    url = f"{api(subject.repo)}/commits/{subject.sha}"
    person = {"name": "A", "email": "a@example.com", "date": stamp(subject.created_at)}
    return {
        "url": url,
        "sha": subject.sha,
        "node_id": f"C_{subject.sha}",
        "html_url": f"{WEB}/{subject.repo.name}/commit/{subject.sha}",
        "comments_url": f"{url}/comments",
        "commit": {
            "author": person,
            "committer": person,
            "comment_count": 0,
            "message": "Change something",
            "tree": {"sha": subject.sha, "url": url},
            "url": url,
        },
        "author": user("agent"),
        "committer": user("agent"),
        "parents": [],
    }


def branch(repo, name):
    checks = repo.protection.get(name, [])
    url = f"{api(repo)}/branches/{name}"
    return {
        "name": name,
        "commit": commit(repo.commits[repo.branches[name]]),
        "_links": {"self": url, "html": f"{WEB}/{repo.name}/tree/{name}"},
        "protected": bool(checks or repo.rules[name]),
        "protection_url": f"{url}/protection",
        "protection": {
            "enabled": bool(checks),
            "required_status_checks": {
                "enforcement_level": "non_admins" if checks else "off",
                "contexts": [context for context, _ in checks],
                "checks": [{"context": context, "app_id": app} for context, app in checks],
            },
        },
    }


def web_url(subject):
    kind = "pull" if isinstance(subject, Pull) else "issues"
    return f"{WEB}/{subject.repo.name}/{kind}/{subject.number}"


def _thread(subject, url):
    return {
        **identity(subject.id, url),
        **times(subject.created_at, subject.updated_at),
        **dict.fromkeys(["assignee", "milestone", "body"]),
        "node_id": subject.node_id,
        "number": subject.number,
        "title": subject.title,
        "state": "open" if subject.closed_at is None else "closed",
        "closed_at": stamp(subject.closed_at),
        "html_url": web_url(subject),
        "user": user(subject.author),
        "comments": len(subject.comments),
        "labels": [],
        "locked": False,
        "author_association": "CONTRIBUTOR",
    }


def issue(subject):
    url = f"{api(subject.repo)}/issues/{subject.number}"
    body = _thread(subject, url) | links(url, "comments events labels")
    body |= {"repository_url": api(subject.repo), "state_reason": subject.state_reason}
    if isinstance(subject, Pull):
        body["pull_request"] = links(url, "diff html patch") | {
            "url": url,
            "merged_at": stamp(subject.merged_at),
        }
    return body


def mergeable_state(subject):
    if not subject.mergeable:
        return "unknown" if subject.mergeable is None else "dirty"
    results = [*subject.head.checks(), *subject.head.statuses.values()]
    return "clean" if all(result.state in PASSING for result in results) else "unstable"


def pull(subject):
    def side(repo, ref, sha):
        label, owner = f"{repo.owner}:{ref}", user(repo.owner)
        return {"label": label, "ref": ref, "sha": sha, "user": owner, "repo": repository(repo)}

    url = f"{api(subject.repo)}/pulls/{subject.number}"
    related = "comments commits statuses issue review_comments review_comment"
    merged = subject.merged_at is not None
    base_sha = subject.repo.branches.get(subject.base, "0" * 40)
    stack = subject.stack_base and {"base": {"ref": subject.stack_base, "sha": base_sha}}
    return {
        **_thread(subject, url),
        **links(url, f"{related} diff patch"),
        **dict.fromkeys(["additions", "deletions", "changed_files", "commits"], 1),
        "_links": {name: {"href": url} for name in f"{related} html self".split()},
        "head": side(subject.head_repo, subject.branch, subject.head.sha),
        "base": side(subject.repo, subject.base, base_sha),
        "stack": stack,
        "draft": False,
        "auto_merge": None,
        "merged": merged,
        "merged_at": stamp(subject.merged_at),
        "merged_by": user("maintainer") if merged else None,
        "merge_commit_sha": subject.merge_sha,
        "mergeable": subject.mergeable,
        "mergeable_state": mergeable_state(subject),
        "maintainer_can_modify": False,
        "review_comments": len(subject.inline),
    }


def app_slug(number):
    return "github-actions" if number == ACTIONS_APP else f"app-{number}"


def app(number):
    slug = app_slug(number)
    return {
        **links(f"{WEB}/apps/{slug}", "external html"),
        **times(0, 0),
        "id": number,
        "node_id": f"A_{number}",
        "slug": slug,
        "name": slug,
        "owner": user("github"),
        "description": None,
        "permissions": {},
        "events": [],
    }


def check_url(check):
    repo = check.suite.commit.repo
    if check.suite.app == ACTIONS_APP:
        return f"{WEB}/{repo.name}/actions/runs/{check.suite.id}/job/{check.id}"
    return f"{WEB}/{repo.name}/runs/{check.id}"


def _progress(check, url):
    return {
        **identity(check.id, url),
        "name": check.name,
        "head_sha": check.suite.commit.sha,
        "status": check.status,
        "conclusion": check.conclusion,
        "started_at": stamp(check.started_at),
        "completed_at": stamp(check.completed_at),
        "html_url": check_url(check),
    }


def check_run(check):
    url = f"{api(check.suite.commit.repo)}/check-runs/{check.id}"
    return _progress(check, url) | {
        "details_url": check_url(check),
        "external_id": None,
        "check_suite": {"id": check.suite.suite_id},
        "app": app(check.suite.app),
        "pull_requests": [],
        "output": {
            "title": None,
            "summary": check.summary,
            "text": None,
            "annotations_count": 0,
            "annotations_url": f"{url}/annotations",
        },
    }


def job(check):
    run, base = check.suite, api(check.suite.commit.repo)
    return _progress(check, f"{base}/actions/jobs/{check.id}") | {
        **dict.fromkeys(["runner_id", "runner_name", "runner_group_id", "runner_group_name"]),
        "run_id": run.id,
        "run_attempt": check.attempt,
        "run_url": f"{base}/actions/runs/{run.id}",
        "check_run_url": f"{base}/check-runs/{check.id}",
        "workflow_name": run.workflow,
        "head_branch": None,
        "labels": [],
        "created_at": stamp(check.started_at),
        "steps": [
            {"number": 1, "name": "Set up job", "status": "completed", "conclusion": "success"},
            {
                "number": 2,
                "name": f"Run {check.name}",
                "status": "completed" if check.conclusion else "in_progress",
                "conclusion": check.conclusion,
            },
        ],
    }


def workflow_path(name):
    return f".github/workflows/{name.lower()}.yml"


def run_url(run):
    return f"{WEB}/{run.commit.repo.name}/actions/runs/{run.id}"


def workflow_run(run, base):
    """`base` is this server's address for the repository: `gh` follows `jobs_url`."""
    url, repo = f"{base}/actions/runs/{run.id}", minimal_repository(run.commit.repo)
    return {
        **identity(run.id, url),
        **links(url, "jobs logs check_suite cancel rerun artifacts workflow"),
        **times(run.created_at, run.updated_at),
        "name": run.workflow,
        "display_title": "Change something",
        "path": workflow_path(run.workflow),
        "workflow_id": run.workflow_id,
        "check_suite_id": run.suite_id,
        "event": run.event,
        "status": run.status,
        "conclusion": run.conclusion,
        "run_number": run.number,
        "run_attempt": run.attempt,
        "run_started_at": stamp(run.started_at),
        "head_sha": run.commit.sha,
        "head_branch": None,
        "head_commit": None,
        "html_url": run_url(run),
        "repository": repo,
        "head_repository": repo,
        "pull_requests": [],
    }


def workflow(repo, name):
    url = f"{api(repo)}/actions/workflows/{repo.workflows[name]}"
    return {
        **identity(repo.workflows[name], url),
        **links(url, "html badge"),
        **times(0, 0),
        "name": name,
        "path": workflow_path(name),
        "state": "active",
    }


def status_url(subject):
    return f"https://ci.example.com/builds/{subject.id}"


def status(subject):
    return {
        **identity(subject.id, f"{API}/statuses/{subject.id}"),
        **times(subject.at, subject.at),
        "context": subject.context,
        "state": subject.state,
        "description": subject.description,
        "target_url": status_url(subject),
        "avatar_url": None,
    }


def combined_state(statuses):
    states = {each.state for each in statuses}
    if states & {"failure", "error"}:
        return "failure"
    return "success" if states == {"success"} else "pending"


def _remark(thread, remark, token, anchor):
    url = f"{api(thread.repo)}/{anchor}/{remark.id}"
    return {
        **identity(remark.id, url),
        "user": user(remark.login),
        "body": remark.body,
        "html_url": f"{web_url(thread)}#{anchor}{remark.id}",
        "author_association": thread.repo.association(remark.login, token),
    }


def comment(thread, remark, token):
    return {
        **_remark(thread, remark, token, "issuecomment-"),
        **times(remark.created_at, remark.updated_at),
        "issue_url": f"{api(thread.repo)}/issues/{thread.number}",
    }


def _on_pull(thread, remark):
    url = f"{api(thread.repo)}/pulls/{thread.number}"
    return {
        "commit_id": remark.sha,
        "pull_request_url": url,
        "_links": {name: {"href": url} for name in ("self", "html", "pull_request")},
    }


def inline_comment(thread, remark, token):
    return {
        **_remark(thread, remark, token, "discussion_r"),
        **_on_pull(thread, remark),
        **times(remark.created_at, remark.updated_at),
        "pull_request_review_id": remark.review and remark.review.id,
        "original_commit_id": remark.sha,
        "diff_hunk": "@@ -1 +1 @@",
        "path": "parser.py",
    }


def review(thread, remark, token):
    return {
        **_remark(thread, remark, token, "pullrequestreview-"),
        **_on_pull(thread, remark),
        **({} if remark.state == "PENDING" else {"submitted_at": stamp(remark.created_at)}),
        "state": remark.state,
    }


def event(thread, subject):
    return {
        **identity(subject.id, f"{api(thread.repo)}/issues/events/{subject.id}"),
        # The schema has no plain event: these two make it fit its "locked" variant.
        **dict.fromkeys(["lock_reason", "performed_via_github_app"]),
        **dict.fromkeys(["commit_id", "commit_url"]),
        "event": subject.kind,
        "actor": user(subject.login),
        "created_at": stamp(subject.at),
    }


def deployment(subject):
    url = f"{api(subject.commit.repo)}/deployments/{subject.id}"
    return {
        **identity(subject.id, url),
        **links(url, "statuses repository"),
        **times(subject.created_at, subject.created_at),
        "sha": subject.commit.sha,
        "ref": subject.commit.sha,
        "task": "deploy",
        "environment": subject.environment,
        "creator": user("deployer[bot]"),
        "payload": {},
        "description": None,
    }


def deployment_status(parent, subject):
    url = f"{api(parent.commit.repo)}/deployments/{parent.id}"
    return {
        **identity(subject.id, f"{url}/statuses/{subject.id}"),
        **links(url, "deployment repository target"),
        **times(subject.at, subject.at),
        "state": subject.state,
        "creator": user("deployer[bot]"),
        "description": subject.description,
        "environment_url": "https://preview.example.com",
        "log_url": f"https://deploy.example.com/{parent.id}",
    }


def permission(repo, login):
    role = repo.roles.get(login, "none" if repo.private else "read")
    return {
        "permission": {"maintain": "write", "triage": "read"}.get(role, role),
        "role_name": role,
        "user": user(login) | {"role_name": role},
    }
