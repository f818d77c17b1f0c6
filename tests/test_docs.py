"""Every example in the README and docs/ runs, or at least parses as the product would parse it.

A comment on the line before a block changes that: `<!-- from PATH -->` makes it an excerpt of a
tested file, and `<!-- tested in PATH -->` leaves it to that test.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from tests import reference
from wakeon import Request
from wakeon.adapters.catalog import Catalog, parse_condition
from wakeon.cli.main import main
from wakeon.hosts.daemon.config import parse_config
from wakeon.messages.validation import parse

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
BLOCK = re.compile(r"^(?:<!-- (from|tested in) (\S+) -->\n)?```(\w*)\n(.*?)^```$", re.M | re.S)


def blocks():
    for page in PAGES:
        text = page.read_text()
        for found in BLOCK.finditer(text):
            if found[1] or found[3] in CHECKS:
                line = text.count("\n", 0, found.start()) + 1
                yield pytest.param(*found.groups(), id=f"{page.relative_to(ROOT)}:{line}")


def run_python(code, folder):
    (folder / "example.py").write_text(code)
    env = os.environ | {"WAKEON_HOME": str(folder / "home")}
    subprocess.run([sys.executable, "example.py"], cwd=folder, env=env, check=True, timeout=100)


def check_request(data):
    request = parse(Request, data)
    if request.source == "group":
        for member in request.resource["of"]:
            check_request(member)
    else:
        adapter = Catalog({}).adapter(request.source)
        parse(adapter.resource, request.resource)
        parse_condition(adapter, request.condition)


def check_json(text, folder):
    decoder = json.JSONDecoder()
    while text := text.lstrip():
        data, end = decoder.raw_decode(text)
        text = text[end:]
        if "source" in data and "condition" in data:
            check_request(data)


def check_commands(script, folder):
    for line in script.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars="|&;<>")
        lexer.whitespace_split = True
        commands = [[]]
        for word in lexer:
            commands.append([]) if not word.strip("|&;<>") else commands[-1].append(word)
        for words in commands:
            while words and re.fullmatch(r"[A-Z_]+=.*", words[0]):
                words.pop(0)
            if words[:1] == ["wakeon"] and not words[1].startswith("-"):
                parse_command(words[1], words[2:])


def parse_command(name, arguments):
    command = main.get_command(click.Context(main), name)
    try:
        command.make_context(name, arguments).close()
    except click.BadParameter as error:
        # The files that an example names do not exist here.
        if not isinstance(error.param.type, click.File | click.Path):
            raise


CHECKS = {
    "python": run_python,
    "json": check_json,
    "toml": lambda text, folder: parse_config(text.encode(), folder),
    "sh": check_commands,
}


def unindented(text):
    return "\n".join(line.strip() for line in text.splitlines() if line.strip())


@pytest.mark.parametrize(("marker", "path", "language", "text"), list(blocks()))
def test_example(marker, path, language, text, short_tmp):
    if marker == "from":
        assert unindented(text) in unindented((ROOT / path).read_text())
    elif marker:
        assert (ROOT / path.partition("::")[0]).is_file()
    else:
        CHECKS[language](text, short_tmp)


def test_every_link_leads_somewhere():
    broken = [
        (page.name, target)
        for page in PAGES
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", BLOCK.sub("", page.read_text()))
        if not (page.parent / target).exists()
    ]
    assert broken == []


def test_the_demo_shows_one_follow_up_with_the_real_exit_code():
    shown = subprocess.check_output([sys.executable, ROOT / "examples" / "demo.py"], text=True)
    assert shown.count('"exitCode": 3') == 1
    assert "status -9" in shown
    assert shown.endswith("Follow-up Turns: 1\n")


def test_the_reference_of_sources_is_current():
    assert reference.PAGE.read_text() == reference.page(), "run `make reference`"
