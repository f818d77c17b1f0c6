"""What `wakeon doctor` checks. Each problem comes with its fix."""

import asyncio
import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from packaging.version import Version

from wakeon.adapters.catalog import Catalog
from wakeon.hosts.agents.clients import CLIENTS, Environment
from wakeon.hosts.agents.ledger import Ledger
from wakeon.hosts.agents.programs import output_of
from wakeon.hosts.agents.setup import wiring_for
from wakeon.hosts.agents.setup.probe import gate_problem
from wakeon.hosts.agents.setup.wiring import Wiring
from wakeon.hosts.daemon.client import Client
from wakeon.hosts.daemon.config import parse_config, read_config
from wakeon.hosts.daemon.home import Home
from wakeon.messages.errors import BadSettings, WakeonError

_RECENT_SECONDS = 86_400


class Finding(NamedTuple):
    level: Literal["ok", "warning", "problem"]
    subject: str
    text: str


def examine(home: Home, environment: Environment) -> Iterator[Finding]:
    ledger = Ledger(home.folder)
    with Client(home, environ=environment) as daemon:
        try:
            status = daemon.call("status")
        except WakeonError as error:
            yield Finding("problem", "daemon", f"{error} Fix that, and run this again.")
            return
        if status["problem"]:
            fix = f"See {home.log}; `wakeon stop` restarts it and cancels nothing."
            yield Finding("problem", "daemon", f"{status['problem']} {fix}")
        else:
            yield Finding("ok", "daemon", f"{status['version']}, pid {status['pid']}")
        if not ledger.script.exists() and not any(_is_found(name, environment) for name in CLIENTS):
            yield Finding("warning", "agents", f"none of {', '.join(CLIENTS)} is on PATH")
        for client in CLIENTS.values():
            try:
                yield from _client(wiring_for(client, ledger, environment), daemon)
            except BadSettings as error:
                yield Finding("problem", client.name, f"{error} Correct it.")
        yield from _credentials(home, environment)
        yield from _wakes(daemon, ledger)


def _is_found(program: str, environment: Environment) -> bool:
    return bool(shutil.which(program, path=environment.get("PATH", "")))


def _client(wired: Wiring, daemon: Client) -> Iterator[Finding]:
    client, environment = wired.client, wired.environment
    name, install = client.name, f"`wakeon install {client.name}`"
    if not wired.is_present():
        if _is_found(name, environment):
            yield Finding("warning", name, f"wakeon is not installed in it; run {install}")
        return
    if not (version := re.search(r"\d+\.\d+\.\d+", output_of([name, "--version"], environment))):
        yield Finding("problem", name, f"`{name} --version` fails; install it or put it on PATH")
    elif Version(version[0]) < Version(client.tested_version):
        older = f"{version[0]} is older than the tested {client.tested_version}; upgrade it"
        yield Finding("warning", name, older)
    else:
        yield Finding("ok", name, f"{version[0]} (tested with {client.tested_version})")

    if problem := gate_problem(client, wired.ledger, environment, str(Path.cwd())):
        yield Finding("problem", name, problem)
    elif any(each.is_needed() for each in [wired.script(wanted=True), *wired.changes(wanted=True)]):
        yield Finding("problem", name, f"its set-up is incomplete or out of date; run {install}")
    else:
        yield _rehearse(wired, daemon)


def _rehearse(wired: Wiring, daemon: Client) -> Finding:
    from wakeon.hosts.agents.setup.rehearsal import round_trip

    name = wired.client.name
    try:
        failure = asyncio.run(round_trip(wired, daemon))
    except Exception as error:
        failure = f"the round trip broke off ({type(error).__name__})"
    if failure:
        fix = f"see {daemon.home.log}, and run `wakeon stop` and `wakeon install {name}`"
        return Finding("problem", name, f"{failure}; {fix}")
    return Finding("ok", name, "a tool call came back through its hooks as one read-only wake")


def _credentials(home: Home, environment: Environment) -> Iterator[Finding]:
    """Whether each is there. Only its provider can say whether it is still good."""
    connections = parse_config(read_config(home.config), home.config).connections
    catalog = Catalog(connections)
    for name, table in connections.items():
        source = table.get("source") or name
        if obstacle := catalog.obstacle(source, for_agent=True):
            yield Finding("problem", name, obstacle)
            continue
        for field, variable in catalog.settings(source, name, for_agent=True):
            if field.endswith("_env") and variable and environment.get(variable, "").strip():
                yield Finding("ok", name, f"{variable} is set")
            elif field.endswith("_env") and variable:
                yield Finding("problem", name, f"{variable} is not set; export it in your shell")
    if not connections.get("github"):
        found = [each for each in ("GH_TOKEN", "GITHUB_TOKEN") if environment.get(each)]
        if found or output_of(["gh", "auth", "token"], environment):
            yield Finding("ok", "github", f"a token from {found[0] if found else '`gh`'}")
        else:
            yield Finding("warning", "github", "no token; set GH_TOKEN or run `gh auth login`")


def _wakes(daemon: Client, ledger: Ledger) -> Iterator[Finding]:
    for view in daemon.call("list"):
        wait = view["subscriptionId"][-8:]
        if view["delivery"] == "uncertain":
            fix = f"if no Turn ran, run `wakeon redeliver {wait}`"
            yield Finding("problem", wait, f"the wake for {view['title']} is uncertain; {fix}")
        elif view["held"]:
            fix = f"`wakeon cancel {wait}` drops it"
            yield Finding("warning", wait, f"{view['title']} is held: {view['held']} ({fix})")
    for record in ledger.records():
        client = CLIENTS[record["client"]]
        for turn, woken in record["wake_turns"].items():
            is_running = turn == record["turn"] and client.is_open(record)
            if woken["ended"] or (is_running and not client.is_idle(record)):
                continue
            if time.time() - woken["began"] < _RECENT_SECONDS:
                wait = woken["wakes"][0][-8:]
                text = (
                    f"its Turn in {client.title}'s Session {record['id']} began but did not end; "
                    f"`wakeon show {wait}` has the result"
                )
                yield Finding("warning", wait, text)
