"""Judge the figures against the targets, and lay both out as Markdown."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from benchmarks.peers.workload import Figures
from benchmarks.tables import figure, table

Results = Mapping[str, Figures]


class System(NamedTuple):
    title: str
    caveat: str


SYSTEMS = {
    "wakeon": System(
        "wakeon",
        "Default settings. A wake is four commits: signal, outcome, claim and, after `admit`, "
        "settlement. Every wait has a deadline and a live actor.",
    ),
    "langgraph": System(
        "LangGraph",
        '`SqliteSaver` with `durability="sync"`. It has no deadlines, observes nothing and loads '
        "nothing at start-up: whoever resumes a thread also runs its follow-up. Its calls block, "
        "so the callers take turns.",
    ),
    "dbos": System(
        "DBOS",
        "On SQLite, tuned, where every blocked workflow is polled. It is meant for PostgreSQL, "
        "where it is faster.",
    ),
    "temporal": System(
        "Temporal",
        "The development server on SQLite, tuned. Its figures include the server's start, memory "
        "and CPU. It is meant for a cluster on PostgreSQL or Cassandra, where it is faster.",
    ),
    "sqlite": System(
        "Bare SQLite",
        "The floor, and no peer: one table and group commit, with no deadlines, retries or API.",
    ),
}
PEERS = ("langgraph", "dbos", "temporal")

_COLUMNS = {
    "Registrations/s": "register_per_s",
    "Burst, wakes/s": "burst_per_s",
    "Wakes in the burst": "burst_wakes",
    "One wake, median ms": "wake_ms",
    "95th percentile": "wake_p95_ms",
    "Restart to first wake, s": "first_wake_s",
    "CPU µs per registration": "register_cpu_us",
    "CPU µs per wake": "burst_cpu_us",
    "KB per wait": "kb_per_wait",
    "Idle CPU %": "idle_cpu_percent",
    "Threads": "threads",
    "Repeated follow-ups": "repeated",
}
_RATES = {"register_per_s": "Registrations a second", "burst_per_s": "Wakes a second in a burst"}


class Row(NamedTuple):
    measure: str
    target: str
    measured: str
    # None: the parts that it is compared with did not run.
    met: bool | None


def render(results: Results, waits: int, parked: int, failed: Sequence[str]) -> str:
    verdicts = {True: "met", False: "**missed**", None: "not compared"}
    judged = [(*row[:3], verdicts[row.met]) for row in targets(results, waits, parked)]
    sections = [table(("Measure", "Target", "Measured", "Result"), judged)] if judged else []

    ran = [name for name in SYSTEMS if name in results]
    columns = {f"{SYSTEMS[name].title}, {waits:,} waits": results[name] for name in ran}
    if "parked" in results:
        columns[f"wakeon, {parked:,} waits"] = results["parked"]
    if columns:
        rows = [
            (title, *(figure(each[name]) for each in columns.values()))
            for title, name in _COLUMNS.items()
        ]
        sections.append(table(("", *columns), rows))
    if ran:
        caveats = (f"- **{SYSTEMS[name].title}.** {SYSTEMS[name].caveat}" for name in ran)
        sections.append("\n".join(caveats))
    if failed:
        sections.append(f"**Failed, and left out: {', '.join(failed)}.**")
    return "\n\n".join(sections)


def targets(results: Results, waits: int, parked: int) -> Iterator[Row]:
    if "wakeon" in results:
        yield from _beside_peers(results, waits)
    if "parked" in results:
        yield from _parked(results["parked"], results.get("wakeon"), parked)
    if found := results.get("latency"):
        yield _at_most("A command's exit to `admit`, median", found["exit_ms"], 20, "ms")
        yield _at_most("A marker file to `admit`, median", found["marker_ms"], 20, "ms")
    if found := results.get("terminal"):
        python = f"Python alone: {figure(found['python_ms'])} ms"
        yield _at_most("`wakeon --help`", found["help_ms"], 120, "ms", python)
        yield _at_most("`wakeon list`", found["list_ms"], 120, "ms")
        yield _at_most("A detached registration", found["detach_ms"], 120, "ms")
    for part, count in (("wakeon", waits), ("parked", parked)):
        if part in results:
            yield from _stalls(results[part], count)


def _beside_peers(results: Results, waits: int) -> Iterable[Row]:
    def compare(measure: str, name: str, unit: str, *, is_rate: bool) -> Row:
        target = "10 times the best peer's" if is_rate else "half the best peer's"
        ours = results["wakeon"][name]
        peers = [(results[each][name], SYSTEMS[each].title) for each in PEERS if each in results]
        if not peers:
            return Row(measure, target, figure(ours) + unit, None)
        best, title = max(peers) if is_rate else min(peers)
        ratio = ours / best
        measured = f"{figure(ours)}{unit}: {figure(ratio)} times {title}'s {figure(best)}{unit}"
        return Row(measure, target, measured, ratio >= 10 if is_rate else ratio <= 0.5)

    at = f"at {waits:,} waits"
    return [
        *(compare(f"{title}, {at}", name, "", is_rate=True) for name, title in _RATES.items()),
        compare("One wake, median", "wake_ms", " ms", is_rate=False),
        compare(f"Start after kill -9 to first wake, {at}", "first_wake_s", " s", is_rate=False),
    ]


def _parked(found: Figures, smaller: Figures | None, waits: int) -> Iterator[Row]:
    at = f"{waits:,} waits:"
    registered = found["kb_per_wait"]
    respawned = (found["respawned_kb"] - found["empty_kb"]) / waits
    both = f"{figure(registered)} as registered, {figure(respawned)} as respawned"
    yield _at_most(f"{at} memory for each", max(registered, respawned), 5, "KB", both)
    threads, at_rest = found["threads"], found["threads_empty"]
    measured = f"{threads}, and {at_rest} with no waits"
    yield Row(f"{at} threads", "constant", measured, threads == at_rest)
    yield _at_most(f"{at} idle CPU", found["idle_cpu_percent"], 1, "% of a core")
    yield _at_most(f"{at} start to all respawned", found["respawn_s"], 5, "s")
    for name, title in _RATES.items():
        measured, met = figure(found[name]), None
        if smaller:
            slowdown = smaller[name] / found[name]
            measured, met = f"{measured}: {figure(slowdown)} times as slow", slowdown <= 1.5
        yield Row(f"{at} {title.lower()}", "at most 1.5 times as slow", measured, met)
    for command in ("status", "list"):
        lines = f"{found[f'{command}_lines']} lines"
        yield _at_most(f"{at} `wakeon {command}`", found[f"{command}_ms"], 200, "ms", lines)


def _stalls(found: Figures, waits: int) -> Iterator[Row]:
    for during in ("burst", "respawn"):
        collection = f"longest garbage collection: {figure(found[f'{during}_gc_ms'])} ms"
        measure = f"Longest stall of the Host's loop in a {during}, at {waits:,} waits"
        yield _at_most(measure, found[f"{during}_stall_ms"], 50, "ms", collection)


def _at_most(measure: str, value: float, limit: float, unit: str, remark: str = "") -> Row:
    measured = f"{figure(value)} {unit}" + (f" ({remark})" if remark else "")
    return Row(measure, f"{limit} {unit}", measured, value <= limit)
