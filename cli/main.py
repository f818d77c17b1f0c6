"""The entry point. Each module in `commands/` is a command, and is imported only when needed."""

import importlib
import io
import os
import sys
from pathlib import Path
from typing import Any

import click

from wakeon import __version__
from wakeon.cli.words import remark
from wakeon.messages.errors import WakeonError
from wakeon.messages.text import inert

_SECTIONS = {
    "See and steer waits": ("list", "show", "attach", "cancel", "pause", "resume", "redeliver"),
    "Send a signal": ("signal",),
    "Coding agents": ("install", "uninstall", "doctor", "mcp"),
    "The daemon and the shell": ("status", "sources", "serve", "stop", "completion"),
}
_REFUSALS = ("refused", "unknown_wait", "bad_settings", "bad_message")


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(each.stem for each in Path(__file__).with_name("commands").glob("[a-z]*.py"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        names = self.list_commands(ctx)
        if cmd_name in names:
            command: click.Command = importlib.import_module(
                f"wakeon.cli.commands.{cmd_name}"
            ).command
            return command
        if ctx.resilient_parsing:
            return None
        import difflib

        nearest = difflib.get_close_matches(cmd_name.lower(), names, n=1)
        guess = f" Did you mean `{nearest[0]}`?" if nearest else ""
        raise click.UsageError(f"There is no command `{inert(cmd_name)}`.{guess}", ctx)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        names = self.list_commands(ctx)
        placed = {name for section in _SECTIONS.values() for name in section}
        sections = {"Wait": [name for name in names if name not in placed], **_SECTIONS}
        width = max(map(len, names))
        for title, section in sections.items():
            commands = [(name, self.get_command(ctx, name)) for name in section if name in names]
            rows = [
                (name.ljust(width), command.get_short_help_str(200))
                for name, command in commands
                if command and not command.hidden
            ]
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        _prepare_streams()
        try:
            return super().invoke(ctx)
        except WakeonError as error:
            remark(f"Error: {error}")
            ctx.exit(2 if error.code in _REFUSALS else 4)
        except KeyboardInterrupt:
            ctx.exit(130)
        # Left alone, these would exit with 1, which reads as a failed verdict.
        except BrokenPipeError:
            ctx.exit(141)
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            remark(f"Error: {where}{error.strerror or error}.")
            ctx.exit(4)
        finally:
            _drop_unwritable_output()


def _prepare_streams() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # It was closed.
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")


def _drop_unwritable_output() -> None:
    """Python would try it again on leaving, and then change the exit code to 120."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="wakeon")
def main() -> None:
    """Wait for a command, CI, files or a reply, across crashes and restarts.

    \b
    Exit codes of a wait:
      0  satisfied               3    invalidated or cancelled
      1  satisfied, but failed   4    could not observe
      2  request refused         124  expired
    """
