from typing import Any

import click

from wakeon.cli.options import Duration
from wakeon.cli.waiting import Request, wait_command

# For each condition: the option that selects it, and the options that refine it.
_CONDITIONS = {
    "exists": (None, ("fresh",)),
    "manifest": ("manifest", ("min_files",)),
    "csv": ("columns", ("files", "min_rows")),
    "contains": ("contains", ("fresh",)),
    "quiet": ("quiet", ()),
}
_PARAMETERS = {"contains": "text", "quiet": "seconds"}


def _split(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> Any:
    names = [name.strip() for value in values for name in value.split(",") if name.strip()]
    if values and not names:
        raise click.BadParameter("give at least one name.")
    return names or None


@wait_command("file")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--fresh", flag_value=True, default=None, help="Ignore what is there now.")
@click.option("--manifest", flag_value=True, default=None, help="PATH lists files to check.")
@click.option("--min-files", type=int, metavar="N", help="The manifest lists at least N files.")
@click.option("--columns", multiple=True, callback=_split, metavar="A,B", help="PATH is CSV.")
@click.option("--files", multiple=True, callback=_split, metavar="X,Y", help="CSV files in PATH.")
@click.option("--min-rows", type=int, metavar="N", help="Each CSV file has at least N rows.")
@click.option("--contains", metavar="TEXT", help="This text appears in the log.")
@click.option("--quiet", type=Duration(), help="Nothing changes for this long, such as 30s.")
@click.option("--any", "any_one", is_flag=True, help="One of several paths is enough.")
def command(paths: tuple[str, ...], any_one: bool, **options: Any) -> Request:
    """Wait until a file exists, is complete, says something or goes quiet.

    \b
      wakeon file out/_SUCCESS
      wakeon file dist/SHA256SUMS --manifest
      wakeon file report.csv --columns id,total --min-rows 100
      wakeon file server.log --contains "Listening on" --fresh
      wakeon file uploads --quiet 30s
    """
    condition = _condition({name: value for name, value in options.items() if value is not None})
    requests: list[Request] = [
        {"source": "file", "resource": {"path": path}, "condition": condition} for path in paths
    ]
    if len(requests) == 1:
        return requests[0]
    rule = "first" if any_one else "all_satisfied"
    return {"source": "group", "resource": {"of": requests}, "condition": {"type": rule}}


def _condition(given: dict[str, Any]) -> dict[str, Any]:
    chosen = [kind for kind, (selector, _) in _CONDITIONS.items() if selector in given]
    kind = chosen[0] if chosen else "exists"
    selector, refinements = _CONDITIONS[kind]
    for name in given.keys() - {selector, *refinements}:
        if selector is not None:
            raise click.UsageError(f"{_flag(name)} does not go with {_flag(selector)}.")
        needed = next(each for each, others in _CONDITIONS.values() if each and name in others)
        raise click.UsageError(f"{_flag(name)} needs {_flag(needed)}.")
    given.pop("manifest", None)
    return {"type": kind} | {_PARAMETERS.get(name, name): value for name, value in given.items()}


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
