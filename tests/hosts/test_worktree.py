import os
import subprocess

import pytest

from wakeon.hosts.agents.worktree import NoCheckout, fingerprint, position

GIT = "git -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false"


def shell(folder, script):
    subprocess.run(script, shell=True, cwd=folder, check=True, capture_output=True)


def make_checkout(folder):
    shell(
        folder,
        "git init -b main && mkdir -p src && echo one > src/a && echo 'build' > .gitignore"
        f" && git add . && {GIT} commit -m first",
    )
    return folder


@pytest.fixture
def checkout(tmp_path):
    return make_checkout(tmp_path)


@pytest.mark.parametrize(
    "change",
    [
        "echo two > src/a",
        "rm src/a",
        "chmod +x src/a",
        "echo new > 'b c'",
        "git rm --cached src/a",
    ],
)
def test_any_change_shows_from_any_folder(checkout, change):
    before = fingerprint(checkout / "src")
    shell(checkout, change)
    assert fingerprint(checkout / "src") != before


def test_an_edit_that_restores_size_and_time_shows(checkout):
    file = checkout / "src" / "a"
    before, status = fingerprint(checkout), file.stat()
    file.write_text("two\n")
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert fingerprint(checkout) != before


def test_an_edit_in_a_nested_checkout_shows(checkout):
    (checkout / "vendor").mkdir()
    make_checkout(checkout / "vendor")
    before = fingerprint(checkout)
    shell(checkout, "echo two > vendor/src/a")
    assert fingerprint(checkout) != before


def test_ignored_files_and_looking_do_not_count(checkout):
    before = fingerprint(checkout)
    shell(checkout, "echo x > build && git status && cat src/a")
    assert fingerprint(checkout) == before


def test_programs_named_by_the_repository_do_not_run(checkout):
    shell(
        checkout,
        "git config core.fsmonitor 'touch ran' && git config filter.x.clean 'touch ran'"
        " && echo '* filter=x' > .gitattributes && echo two > src/a",
    )
    fingerprint(checkout)
    assert not (checkout / "ran").exists()


def test_position_follows_branch_and_revision(checkout):
    first = position(checkout / "src")
    assert (first["repository"], first["branch"]) == (str(checkout.resolve()), "refs/heads/main")
    shell(checkout, "git switch -c other")
    assert position(checkout) == first | {"branch": "refs/heads/other"}
    shell(checkout, f"{GIT} commit --allow-empty -m second")
    assert position(checkout)["revision"] != first["revision"]


def test_a_plain_folder_has_no_position(tmp_path):
    with pytest.raises(NoCheckout):
        position(tmp_path)
