import json

import click

from wakeon.cli.options import json_option
from wakeon.cli.words import Json, print_json
from wakeon.hosts.daemon.client import Client


@click.command("sources")
@click.argument("name", required=False)
@json_option
def command(name: str | None, as_json: bool) -> None:
    """List what can be waited on, with parameters and examples."""
    with Client() as client:
        sources = client.call("sources")
    chosen = [each for each in sources if name is None or name.lower() == each["source"]]
    if not chosen:
        names = ", ".join(each["source"] for each in sources)
        raise click.UsageError(f"There is no source {name!r}. Valid: {names}.")
    if as_json:
        return print_json(chosen)
    for source in chosen:
        _print(source)


def _print(source: Json) -> None:
    from rich.padding import Padding
    from rich.table import Table

    from wakeon.cli.drawing import console, plain

    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")

    def add_parameters(parameters: list[Json]) -> None:
        for each in parameters:
            need = "required" if each["required"] else "optional"
            if each["default"] not in (None, [], ""):
                need = f"default {json.dumps(each['default'])}"
            choices = ", ".join(map(str, each["jsonSchema"].get("enum", ())))
            about = " ".join(filter(None, [each["description"], choices, f"({need})"]))
            grid.add_row(plain(f"  {each['name']}"), plain(about))

    grid.add_row(plain("resource", "cyan"))
    add_parameters(source["resource"])
    for condition in source["conditions"]:
        grid.add_row(plain(condition["type"], "cyan"), plain(condition["summary"]))
        add_parameters(condition["parameters"])
    out = console()
    out.print(plain(source["source"], "bold") + plain(f"  {source['summary']}", "not bold"))
    if source["obstacle"]:
        out.print(plain(f"  {source['obstacle']}", "yellow"))
    out.print(Padding(grid, (0, 0, 0, 2), expand=False))
    out.print(plain(f"  {json.dumps(source['example'])}\n", "dim"), soft_wrap=True)
