"""The ways in which people name something on GitHub."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import urlsplit

REPO = r"[A-Za-z0-9][\w-]{0,99}/(?!\.\.?(?![\w.-]))[\w.-]{1,100}"
SHA = r"[0-9a-fA-F]{7,40}"
_NUMBER = r"[1-9]\d{0,17}"
_REPO = rf"(?P<repo>{REPO})"

_SHORT_FORMS = (
    rf"#?(?P<number>{_NUMBER})",
    rf"{_REPO} ?#(?P<number>{_NUMBER})",
    rf"{_REPO}@(?P<sha>{SHA})",
)
_PATHS = (
    rf"{_REPO}/pull/(?P<number>{_NUMBER})/(?:commits|changes)/(?P<sha>{SHA})",
    rf"{_REPO}/(?:pulls?|issues)/(?P<number>{_NUMBER})(?:[/.].*)?",
    rf"{_REPO}/commits?/(?P<sha>{SHA})(?:[/.].*)?",
    rf"{_REPO}/actions/runs/(?P<run_id>{_NUMBER})(?:/attempts/(?P<attempt>{_NUMBER}))?(?:/.*)?",
)


@dataclass(frozen=True)
class Reference:
    host: str | None = None
    repo: str | None = None
    number: int | None = None
    sha: str | None = None
    run_id: int | None = None
    attempt: int | None = None
    branch: str | None = None

    @property
    def address(self) -> str:
        """The repository, with its host if that is known."""
        return f"https://{self.host}/{self.repo}" if self.host else self.repo or ""


def parse_reference(text: str) -> Reference:
    """Read a browser or API URL, `owner/repo#12`, `owner/repo@sha`, `#12` or `12`."""
    bare = text.strip().strip("<>()\"'`\u201c\u201d\u2018\u2019.,;")
    reference = _match(_SHORT_FORMS, bare, host=None) or _match(_PATHS, bare, host=None)
    if reference is None:
        host, path = _split(bare)
        reference = _match(_PATHS, re.sub(r"^(api/v3/)?repos/", "", path), host)
    if reference is None:
        raise ValueError(
            "this names no pull request, issue, commit or workflow run; give one's URL, "
            "such as https://github.com/owner/repo/pull/12, or owner/repo#12"
        )
    return reference


def parse_repository(text: str) -> Reference:
    """Read `owner/repo`, a repository's URL or a git remote's address."""
    bare = text.strip().rstrip("/").removesuffix(".git")
    reference = _match([_REPO], bare, host=None)
    if reference is None:
        # git's short form for SSH has a colon where a URL has its first slash.
        host, path = _split(bare if "://" in bare else bare.replace(":", "/", 1))
        reference = _match([_REPO], path, host) if host else None
    if reference is None:
        raise ValueError("this names no repository; give owner/repo or the repository's URL")
    return reference


def web_host(api_url: str) -> str:
    """The host that a browser shows for the GitHub behind `api_url`."""
    return _split(api_url)[0]


def _split(url: str) -> tuple[str, str]:
    try:
        parts = urlsplit(url if "://" in url else f"//{url}")
    except ValueError:
        return "", ""
    host = re.sub(r"^(www|api|ssh)\.(?=github\.com$|[^.]+\.ghe\.com$)", "", parts.hostname or "")
    return host, parts.path.strip("/")


def _match(patterns: Iterable[str], text: str, host: str | None) -> Reference | None:
    for pattern in patterns:
        if match := re.fullmatch(pattern, text, re.ASCII):
            found = match.groupdict()
            number, run_id, attempt = (
                int(found[name]) if found.get(name) else None
                for name in ("number", "run_id", "attempt")
            )
            sha = found["sha"].lower() if "sha" in found else None
            return Reference(host, found.get("repo"), number, sha, run_id, attempt)
    return None
