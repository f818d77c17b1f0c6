from contextlib import nullcontext

import click

from wakeon.cli import waiting
from wakeon.cli.ids import id_argument
from wakeon.cli.options import json_option


@click.command("attach")
@id_argument
@json_option
def command(subscription_id: str, as_json: bool) -> None:
    """Block on an existing wait, or print its result.

    Ctrl-C leaves the wait running.
    """
    from wakeon.adapters.shell_run.runner import Runner
    from wakeon.cli.commands._output import echoing

    with waiting.connect() as client:
        view = client.call("show", subscriptionId=subscription_id)
        task = None
        if view["source"] == "shell_run" and not as_json:
            task = Runner(client.home.store).find(view["members"][0]["resource"])
        with echoing(task.log_path, to_stderr=False) if task else nullcontext():
            view = waiting.follow(client, view["subscriptionId"], quiet=as_json or bool(task))
    waiting.conclude(view, as_json=as_json, beside_output=bool(task))
