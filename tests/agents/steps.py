"""What the tests do to a client, and how they see the result."""

import time

import pytest

from tests.agents.clients import until
from tests.agents.model import Say
from wakeon.hosts.agents.ledger import Ledger

WAKE = "A wait of yours has ended"


def only(*kinds):
    return pytest.mark.parametrize("client", kinds, indirect=True, ids=lambda kind: kind.name)


def wait_on(client, name):
    request = {"source": "signal", "resource": {"name": name}, "condition": {"type": "received"}}
    return client.tool("WaitForEvent", request)


def ask(terminal, prompt, *steps):
    """One whole Turn of the person's, in which the model takes these steps. Returns the results."""
    model = terminal.client.model
    model.on(prompt, *steps, Say(f"Finished {prompt}."))
    terminal.type(prompt)
    terminal.shows(f"Finished {prompt}.")
    return [request for request in model.requests if prompt in request.prompt][-1].results


def begin_waiting(terminal, *names):
    client = terminal.client
    results = ask(terminal, f"await-{names[0]}", *(wait_on(client, name) for name in names))
    assert all("You will be woken once" in result for result in results), results
    until(lambda: record(client, names[0])["listener"], "the Session to listen")


def view(client, name):
    return next(each for each in client.waits() if each["title"] == f"signal {name}")


def record(client, name):
    return Ledger(client.root / "wakeon").read(view(client, name)["sessionId"])


def wake_ends(client, name):
    """Waits until the gate has recorded the end of this wake's Turn, and returns its requests."""

    def has_ended():
        wake = view(client, name)["wake"]
        turns = record(client, name)["wake_turns"].values()
        return wake and any(wake["id"] in turn["wakes"] and turn["ended"] for turn in turns)

    until(has_ended, f"the wake for {name}")
    until(lambda: view(client, name)["delivery"] == "admitted", "the acknowledgement")
    return [
        each for each in client.model.requests if view(client, name)["wake"]["id"] in each.prompt
    ]


def is_held(client, name, reason):
    until(lambda: reason in (view(client, name)["held"] or ""), f"held because {reason}")


def stays_quiet(client, seconds=2):
    """Nothing signals that nothing happens, so this has to watch for a while."""
    before = len(client.model.requests)
    time.sleep(seconds)
    assert len(client.model.requests) == before


def configure(client, toml):
    (client.root / "wakeon" / "config.toml").write_text(toml)
