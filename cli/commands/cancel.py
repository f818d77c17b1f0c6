import click

from wakeon.cli.ids import id_argument
from wakeon.cli.options import json_option
from wakeon.cli.words import print_json
from wakeon.hosts.daemon.client import Client


@click.command("cancel")
@id_argument
@click.option("--kill", is_flag=True, help="Also stop the command that it waits for.")
@json_option
def command(subscription_id: str, kill: bool, as_json: bool) -> None:
    """End a wait with no wake.

    Exits with 1 if it was too late.
    """
    from wakeon.adapters.shell_run.runner import Runner

    with Client() as client:
        answer = client.call("cancel", subscriptionId=subscription_id)
        members = client.call("show", subscriptionId=answer["subscriptionId"])["members"]
    runner = Runner(client.home.store)
    tasks = [runner.find(each["resource"]) for each in members if each["source"] == "shell_run"]
    running = [task for task in tasks if task and task.folder.exists() and task.is_alive()]
    for task in running if kill else ():
        task.stop()
        task.join()

    if as_json:
        print_json(answer)
    else:
        said = "Cancelled." if answer["cancelled"] else "Too late to cancel: the wait has ended."
        if running:
            said += " Its command was stopped." if kill else " Its command still runs: add --kill."
        click.echo(said)
    raise click.exceptions.Exit(0 if answer["cancelled"] else 1)
