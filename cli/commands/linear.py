import click

from wakeon.cli.waiting import Request, wait_command


@wait_command("linear")
@click.argument("issue")
@click.argument(
    "event", type=click.Choice(["assigned", "state", "unblocked"], case_sensitive=False)
)
@click.argument("to", nargs=-1, metavar="[PERSON | STATE...]")
@click.option("--changed", is_flag=True, help="With `assigned`: only someone new counts.")
def command(issue: str, event: str, to: tuple[str, ...], changed: bool) -> Request:
    """Wait on a Linear issue. The token is LINEAR_API_KEY.

    \b
      wakeon linear ENG-123 assigned me
      wakeon linear ENG-123 state                    any change
      wakeon linear ENG-123 state "In Review" Done   either of these
      wakeon linear ENG-123 unblocked
    """
    if changed and event != "assigned":
        raise click.UsageError("--changed goes with `assigned`.")
    if to and event == "unblocked":
        raise click.UsageError("Nothing follows `unblocked`.")
    condition: Request = {"type": event, **({"changed": True} if changed else {})}
    if words := to[1:] if to[:1] == ("to",) else to:
        condition["to"] = words if event == "state" else " ".join(words)
    return {"source": "linear", "resource": {"issue": issue}, "condition": condition}
