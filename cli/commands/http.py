import click

from wakeon.cli.waiting import Request, wait_command


@wait_command("http")
@click.argument("url")
@click.option("--status", type=int, multiple=True, help="An expected status. [default: any 2xx]")
@click.option("--field", metavar="NAME", help="A field of the JSON body, as in build.version.")
@click.option("--header", metavar="NAME", help="A header of the answer, in place of --field.")
@click.option("--equals", metavar="VALUE", help="The whole value of that field or header.")
@click.option("--consecutive", type=int, help="Good answers needed in a row. [default: 3]")
def command(url: str, status: tuple[int, ...], **parameters: str | int | None) -> Request:
    """Wait until a URL is healthy, or serves a version.

    \b
      wakeon http localhost:3000/health
      wakeon http https://example.com/status --field version --equals 1.4.2
    """
    given = {name: value for name, value in parameters.items() if value is not None}
    condition = {"type": "ready", **given, **({"status": status} if status else {})}
    return {"source": "http", "resource": {"url": url}, "condition": condition}
