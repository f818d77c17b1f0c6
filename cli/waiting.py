"""What every command that waits has in common: options, blocking, the result and the exit code."""

import functools
import os
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypeVar

import click

from wakeon.cli.options import Duration, json_option
from wakeon.cli.progress import progress
from wakeon.cli.words import Json, print_json, short_id
from wakeon.hosts.daemon.client import Client
from wakeon.messages.text import inert

F = TypeVar("F", bound=Callable[..., Any])
Request = dict[str, Any]

TERMINAL = "terminal"
_EXIT_CODES = {"satisfied": 0, "invalidated": 3, "cancelled": 3, "failed": 4, "expired": 124}
_IN_SUMMARY = ("verified", "lastSeen", "lastError", "decidedBy")


class WaitOptions(NamedTuple):
    timeout: float | None
    as_json: bool
    detach: bool
    reason: str | None
    wake: str | None
    session: str | None


def wait_options(function: F) -> F:
    for option in (
        click.option("--session", metavar="ID", help="The Session that --wake's command resumes."),
        click.option("--wake", metavar="NAME", help="Hand the result to [hosts.NAME]'s command."),
        click.option("--reason", help="A note to yourself, shown in `show` and in the wake."),
        click.option("--detach", is_flag=True, help="Return at once. `attach` blocks later."),
        json_option,
        click.option(
            "--timeout", type=Duration(), help="Give up after 90s, 30m, 2d. [default: 1d]"
        ),
    ):
        function = option(function)
    return function


def wait_command(name: str, **settings: Any) -> Callable[[Callable[..., Request]], click.Command]:
    """Make a command from a function that turns its arguments into a request."""

    def decorate(build: Callable[..., Request]) -> click.Command:
        @functools.wraps(build)
        def wait(connection: str | None, **arguments: Any) -> None:
            options = WaitOptions(*(arguments.pop(field) for field in WaitOptions._fields))
            request = build(**arguments) | ({"connection": connection} if connection else {})
            with connect() as client:
                registered = register(client, request, options)
                if options.detach:
                    return report_detached(registered, options)
                try:
                    view = follow(client, registered["subscriptionId"], quiet=options.as_json)
                except KeyboardInterrupt:
                    client.call("cancel", subscriptionId=registered["subscriptionId"])
                    raise
            conclude(view, as_json=options.as_json)

        # The command's own options come first in its help.
        own = wait.__dict__.pop("__click_params__", [])
        connection_option = click.option("--connection", help="A connection from config.toml.")
        shared = wait_options(connection_option(wait))
        shared.__dict__["__click_params__"] += own
        command: click.Command = click.command(name, **settings)(shared)
        return command

    return decorate


def connect() -> Client:
    """A client that lends the daemon this shell's variables, among which are its tokens."""
    return Client(environ=os.environ)


def register(client: Client, request: Request, options: WaitOptions) -> Json:
    given = {"timeoutSeconds": options.timeout, "reason": options.reason}
    if options.timeout is not None:
        request.pop("timeout_seconds", None)
    try:
        workspace = str(Path.cwd())
    except FileNotFoundError:
        raise click.UsageError("The current folder no longer exists.") from None
    if options.session and not options.wake:
        raise click.UsageError("--session needs --wake, which names the command that resumes it.")
    if options.wake and options.wake not in (hosts := client.call("commandHosts")):
        known = f" It has: {', '.join(hosts)}." if hosts else ""
        raise click.UsageError(f"{client.home.config} has no [hosts.{options.wake}].{known}")
    registered: Json = client.call(
        "register",
        request=request | {name: value for name, value in given.items() if value is not None},
        caller={
            "sessionId": options.session or options.wake or TERMINAL,
            "host": options.wake or TERMINAL,
            "role": "person",
            "mode": "analyze" if options.session else "notify",
            "workspace": workspace,
        },
        key=os.urandom(16).hex(),
    )
    return registered


def report_detached(registered: Json, options: WaitOptions) -> None:
    if options.as_json:
        return print_json({"subscriptionId": registered["subscriptionId"]})
    click.echo(inert("\n  ".join([f"Waiting for {registered['title']}", *registered["notes"]])))
    click.echo(f"Get the result with: wakeon attach {short_id(registered['subscriptionId'])}")


def follow(client: Client, subscription_id: str, *, quiet: bool) -> Json:
    """Block until the wait has ended, through any number of daemon restarts."""
    with nullcontext(lambda view: None) if quiet else progress() as show:
        view: Json = client.call("follow", show, subscriptionId=subscription_id)
    return view


def conclude(view: Json, *, as_json: bool, beside_output: bool = False) -> NoReturn:
    """Print the result and exit with its code. Beside a command's output, it is one line."""
    wake = None if view["status"] == "cancelled" else view["wake"]
    code = _EXIT_CODES[view["status"]]
    if wake and code == 0 and wake["verdict"] == "failure":
        code = 1
    if as_json:
        print_json(wake or {"subscriptionId": view["subscriptionId"], "status": "cancelled"})
        raise click.exceptions.Exit(code)

    summary = wake["summary"] if wake else f"The wait for {view['title']} was cancelled"
    mark, colour = {0: ("✓", "green"), 1: ("✗", "red")}.get(code, ("!", "yellow"))
    click.echo(f"{click.style(mark, colour, bold=True)} {inert(summary)}", err=beside_output)
    if wake and not beside_output:
        from wakeon.cli.drawing import console, evidence, plain

        out = console()
        facts = {name: each for name, each in wake["evidence"].items() if name not in _IN_SUMMARY}
        for line in [*(plain(f"  {note}") for note in wake["notes"]), *evidence(facts)]:
            out.print(line)
    raise click.exceptions.Exit(code)
