import click

from wakeon.cli.waiting import Request, wait_command


@wait_command("calendar")
@click.argument("meeting")
@click.argument("event", type=click.Choice(["started", "ended"], case_sensitive=False))
@click.option("--file", "path", help="An .ics file. [default: the feed in WAKEON_CALENDAR_URL]")
@click.option("--uid", "is_uid", is_flag=True, help="MEETING is a UID, not a title.")
def command(meeting: str, event: str, path: str | None, is_uid: bool) -> Request:
    """Wait until a meeting starts or ends.

    \b
      wakeon calendar "Release review" ended --file team.ics
      wakeon calendar Standup started --timeout 3d
    """
    resource = {"path": path, "uid" if is_uid else "title": meeting}
    return {"source": "calendar", "resource": resource, "condition": {"type": event}}
