import pytest

from wakeon.adapters.github.references import Reference, parse_reference, parse_repository, web_host

SHA = "0123456789abcdef0123456789abcdef01234567"


@pytest.mark.parametrize(
    "text",
    [
        "https://github.com/acme/wid.gets/pull/12",
        "https://github.com/acme/wid.gets/pull/12/",
        "https://github.com/acme/wid.gets/pull/12/files?diff=split&w=1#diff-abc",
        "https://github.com/acme/wid.gets/pull/12/checks?check_run_id=99",
        "https://github.com/acme/wid.gets/issues/12#issuecomment-4",
        "https://github.com/acme/wid.gets/pull/12.diff",
        "HTTP://WWW.GitHub.com/acme/wid.gets/pull/12",
        "github.com/acme/wid.gets/pull/12",
        "https://api.github.com/repos/acme/wid.gets/pulls/12",
        " <https://github.com/acme/wid.gets/pull/12>.\r\n",
        "\u201chttps://github.com/acme/wid.gets/pull/12\u201d\u00a0",
    ],
)
def test_a_url_is_read_as_pasted(text):
    assert parse_reference(text) == Reference("github.com", "acme/wid.gets", 12)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("12", Reference(number=12)),
        ("#12", Reference(number=12)),
        ("acme/widgets#12", Reference(repo="acme/widgets", number=12)),
        ("acme/widgets/pull/12", Reference(repo="acme/widgets", number=12)),
        ("acme/widgets@ABCDEF0", Reference(repo="acme/widgets", sha="abcdef0")),
        (f"https://git.corp/a/b/commit/{SHA}", Reference("git.corp", "a/b", sha=SHA)),
        (f"https://git.corp/a/b/pull/3/commits/{SHA}", Reference("git.corp", "a/b", 3, SHA)),
        ("https://git.corp/api/v3/repos/a/b/issues/3", Reference("git.corp", "a/b", 3)),
        ("https://git.corp/a/b/actions/runs/7/job/8?pr=3", Reference("git.corp", "a/b", run_id=7)),
        ("a/b/actions/runs/7/attempts/2", Reference(repo="a/b", run_id=7, attempt=2)),
    ],
)
def test_other_forms(text, expected):
    assert parse_reference(text) == expected


@pytest.mark.parametrize(
    "text",
    ["", "0", "acme/widgets", "a/..#1", "a/b/pull/12x", "https://[", "github.com/a/b/tree/main"],
)
def test_what_names_nothing_is_refused_with_an_example(text):
    with pytest.raises(ValueError, match="owner/repo#12"):
        parse_reference(text)


@pytest.mark.parametrize(
    "remote",
    [
        "git@github.com:acme/widgets.git",
        "github.com:acme/widgets",
        "ssh://git@ssh.github.com:443/acme/widgets.git",
        "https://someone:secret@github.com/acme/widgets.git/",
        "github.com/acme/widgets",
    ],
)
def test_remotes(remote):
    assert parse_repository(remote) == Reference("github.com", "acme/widgets")


@pytest.mark.parametrize("remote", ["/srv/git/widgets.git", "../widgets", "widgets", "/srv/w"])
def test_a_folder_is_no_repository(remote):
    with pytest.raises(ValueError, match="owner/repo"):
        parse_repository(remote)


@pytest.mark.parametrize(
    ("api_url", "host"),
    [
        ("https://api.github.com", "github.com"),
        ("https://api.acme.ghe.com", "acme.ghe.com"),
        ("https://api.corp.example/api/v3", "api.corp.example"),
    ],
)
def test_web_host(api_url, host):
    assert web_host(api_url) == host
