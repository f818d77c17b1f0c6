import signal
from typing import Any

import click

from wakeon.cli import waiting
from wakeon.cli.options import Duration
from wakeon.cli.words import short_id


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option("--kill-after", type=Duration(), help="Stop the command if it runs this long.")
@waiting.wait_options
@click.argument("arguments", metavar="-- COMMAND...", nargs=-1, required=True)
def command(arguments: tuple[str, ...], kill_after: float | None, **given: Any) -> None:
    """Run a command, and wait for it to end.

    It runs in this folder and environment with no standard input, and outlives this terminal.
    Ctrl-C stops both the command and the wait; --timeout ends only the wait.
    """
    from wakeon.adapters.shell_run.runner import Runner
    from wakeon.cli.commands._output import echoing

    options = waiting.WaitOptions(**given)
    with waiting.connect() as client:
        client.home.prepare()
        runner = Runner(client.home.store)
        with runner.launch(arguments, waiting.TERMINAL, kill_after=kill_after) as task:
            request = task.request()
            registered = waiting.register(client, request, options)
        if options.detach:
            return waiting.report_detached(registered, options)
        subscription_id = registered["subscriptionId"]
        with echoing(task.log_path, to_stderr=options.as_json):
            try:
                view = waiting.follow(client, subscription_id, quiet=True)
            except KeyboardInterrupt:
                try:
                    client.call("cancel", subscriptionId=subscription_id)
                finally:
                    task.stop(signal.SIGINT)
                    task.join()
                raise
    if task.is_alive() and view["status"] != "satisfied":
        stop = f"wakeon cancel --kill {short_id(subscription_id)}"
        click.echo(
            f"The command still runs. Its log is {task.log_path}; `{stop}` ends it.", err=True
        )
    waiting.conclude(view, as_json=options.as_json, beside_output=True)
