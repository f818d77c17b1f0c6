"""Draw the README's picture from the command's real output: `make picture`.

GitHub is the simulator, so the repository and its checks are made up.
"""

import tempfile
from contextlib import closing
from io import StringIO
from pathlib import Path

from rich.console import Console
from rich.text import Text

from tests.cli.harness import Terminal
from tests.github.simulator.server import TOKEN, GitHub
from tests.github.test_commands import Checkout

PICTURE = Path(__file__).parents[1] / "docs" / "terminal.svg"
WIDTH = 120
# rich's own template loads a font from the web.
TEMPLATE = """\
<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg" xml:space="preserve">
<style>
.{unique_id}-matrix {{ font: {char_height}px Menlo, "DejaVu Sans Mono", monospace;
  white-space: pre }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">
{backgrounds}
<g class="{unique_id}-matrix">{matrix}</g>
</g>
</svg>
"""
LOG = """\
FAILED tests/test_parser.py::test_empty_input - IndexError: list index out of range
1 failed, 211 passed in 48.02s
"""


def session(terminal, github):
    """Yields each command with what it printed."""

    def typed(line):
        done = terminal.run(*line.split(), env={"FORCE_COLOR": "1", "COLUMNS": str(WIDTH)})
        return f"wakeon {line}", done.stdout

    checkout = Checkout(terminal.cwd)
    checkout.git("remote", "add", "origin", "git@github.com:acme/widgets.git")
    repo = github.repo("acme/widgets")
    repo.protect("lint", "test")
    run = repo.pull(branch="topic", sha=checkout.commit()).head.run()
    run.job("lint", "success")
    test = run.job("test", log=LOG)
    terminal.configure(f'[connections.github]\napi_url = "{github.url}"')
    terminal.env["GH_TOKEN"] = TOKEN

    terminal.detach("file", "out/_SUCCESS", "--timeout", "2h")
    terminal.detach("pr", "1", "reply", "--timeout", "3d")
    yield (started := typed("ci --detach"))
    wait_id = started[1].split()[-1]
    while not terminal.json("show", wait_id)["nextLookAt"]:
        pass
    yield typed("list")
    with github.lock:
        test.set("failure")
        run.finish()
    yield typed(f"attach {wait_id}")


def main():
    console = Console(file=StringIO(), record=True, width=WIDTH)
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Terminal(Path(folder))) as terminal,
        GitHub() as github,
    ):
        for command, output in session(terminal, github):
            console.print(Text.assemble(("$ ", "green"), (command, "bold")))
            console.print(Text.from_ansi(output))
    print(console.export_text(clear=False))
    console.save_svg(str(PICTURE), title="", code_format=TEMPLATE, unique_id="t")


if __name__ == "__main__":
    main()
