import json
from typing import BinaryIO

import click

from wakeon.cli.waiting import Request, wait_command
from wakeon.hosts.daemon.client import MAX_MESSAGE_BYTES


@wait_command("wait")
@click.argument("file", type=click.File("rb"))
def command(file: BinaryIO) -> Request:
    """Wait for any JSON request, read from FILE or from - (standard input).

    `wakeon sources` shows an example for each source.
    """
    content = file.read(MAX_MESSAGE_BYTES + 1)
    if len(content) > MAX_MESSAGE_BYTES:
        raise click.UsageError(f"{file.name} is far too large to be a request.")
    try:
        request = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise click.UsageError(f"{file.name} is not valid JSON: {error}.") from None
    if not isinstance(request, dict):
        raise click.UsageError("A request is one JSON object. For several, use the source `group`.")
    return request
