from typing import Any

import click

from wakeon.cli.commands._report import report
from wakeon.cli.options import json_option, watch_option
from wakeon.cli.words import Json, relative, short_id
from wakeon.hosts.daemon.client import Client


@click.command("status")
@watch_option
@json_option
def command(watch: bool, as_json: bool) -> None:
    """Draw the daemon's actors, quotas and undelivered wakes."""
    with Client() as client:
        report(lambda: client.call("status"), _tree, as_json=as_json, watch=watch)


def _tree(status: Json, width: int) -> Any:
    from rich.console import Group
    from rich.tree import Tree

    from wakeon.cli.drawing import plain

    def add(parent: Tree, name: str, facts: list[str], *, troubled: bool = False) -> Tree:
        label = plain(name, "yellow" if troubled else "bold")
        return parent.add(label + plain(f"  {'; '.join(facts)}" if facts else "", "not bold"))

    def add_actor(parent: Tree, name: str, actor: Json, facts: list[str]) -> Tree:
        facts = [*facts, *actor["notes"]]
        facts += [f"{actor['mailbox']} in its mailbox"] * bool(actor["mailbox"])
        cause = f" (last: {actor['lastCrash']})" if actor["lastCrash"] else ""
        facts += [f"{actor['restarts']} restarts{cause}"] * bool(actor["restarts"])
        is_down = actor["state"] != "running"
        return add(parent, name, [actor["state"]] * is_down + facts, troubled=is_down)

    restarts = status["supervisorRestarts"]
    tree = Tree(plain("supervisor" + (f"  {restarts} restarts" if restarts else ""), "bold"))
    quotas = {f"quota:{each['name']}": each for each in status["quotas"]}
    for actor in status["services"]:
        address = actor["address"]
        if address == "delivery":
            branch = add_actor(tree, address, actor, [f"{status['undeliveredCount']} undelivered"])
            for wake in status["undelivered"]:
                facts = [wake["delivery"], wake["held"] or "being offered"]
                add(branch, short_id(wake["subscriptionId"]), facts, troubled=True)
        else:
            add_actor(tree, address, actor, _quota(quotas[address]) if address in quotas else [])

    facts = [str(status["subscriptionCount"])]
    facts += [f"{n} at backoff level {level}" for level, n in status["backoffLevels"].items()]
    for kind in ("parked", "quarantined"):
        facts += [f"{status[f'{kind}Count']} {kind}"] * bool(status[f"{kind}Count"])
    branch = add(tree, "subscriptions", facts)
    for actor in status["subscriptions"]:
        level = [] if actor["backoffLevel"] is None else [f"backoff level {actor['backoffLevel']}"]
        add_actor(branch, short_id(actor["address"]), actor, level)
    if (hidden := status["subscriptionCount"] - len(status["subscriptions"])) > 0:
        branch.add(plain(f"and {hidden} more", "dim"))

    health = plain(status["health"], "green" if status["health"] == "ok" else "yellow")
    heading = plain(f"wakeon {status['version']}, pid {status['pid']}: ") + health
    problem = [plain(status["problem"], "red")] if status["problem"] else []
    return Group(heading, *problem, plain(status["store"], "dim"), tree)


def _quota(quota: Json) -> list[str]:
    facts = [f"{quota['remaining']:.0f} of {quota['limit']:.0f} left"]
    facts += [f"resets {relative(quota['resetsAt'])}"]
    return facts + ([f"resumes {relative(quota['pausedUntil'])}"] if quota["pausedUntil"] else [])
