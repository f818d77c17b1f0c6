import click
import pytest

from tests.files.support import sums
from wakeon.cli.commands.file import command


def test_each_form_waits_on_files_in_the_current_folder(terminal):
    (terminal.cwd / "a.csv").write_text("id;total\n1;2\n")
    (terminal.cwd / "SUMS").write_text(sums({"a.csv": b"id;total\n1;2\n"}))
    for arguments, summary in {
        "SUMS --manifest --min-files 1": "1 file in SUMS is ready",
        ". --files a.csv --columns id,total --min-rows 1": "a.csv has the required columns",
        "a.csv --contains total": "a.csv contains `total`",
        "a.csv --quiet 10ms": "a.csv did not change",
        "never a.csv --any": "a.csv exists",
    }.items():
        done = terminal.run("file", *arguments.split())
        assert (done.returncode, summary in done.stdout) == (0, True), done

    stale = terminal.run("file", "a.csv", "SUMS", "--fresh", "--timeout", "50ms")
    assert (stale.returncode, "has not changed" in stale.stdout) == (124, True), stale


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--manifest --quiet 3s", "--quiet does not go with --manifest"),
        ("--min-rows 3", "--min-rows needs --columns"),
        ("--columns id --fresh", "--fresh does not go with --columns"),
    ],
)
def test_options_that_do_not_go_together_are_named(arguments, message):
    with pytest.raises(click.UsageError, match=message):
        command.main(["path", *arguments.split()], standalone_mode=False)
