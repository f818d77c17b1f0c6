"""What waiting costs an agent, in four ways: `python -m benchmarks.saving`.

The model is scripted, GitHub is the simulator and time is a fake clock, so every figure is a
count and none depends on the machine.
"""

import argparse
import asyncio
import sys
from pathlib import Path
from statistics import mean

from benchmarks.saving_runs import WAYS, Counts, measure
from benchmarks.tables import table

# By whether the Host restarts, the minutes of CI and the way to wait: one run for each seed.
Results = dict[tuple[bool, int, str], list[Counts]]

MEANS = {
    "Model calls": "model_calls",
    "Context tokens": "context_tokens",
    "API requests": "requests",
    "Not 304": "charged_requests",
    "Slot held, s": "slot_seconds",
    "Goal iterations": "iterations",
    "Delay, s": "delay_seconds",
}
TOTALS = {"Missed": "missed", "Duplicates": "duplicates", "Person stepped in": "step_ins"}
CHARTED = {
    "Context tokens sent, thousands": ("context_tokens", 1000),
    "Execution slot held, minutes": ("slot_seconds", 60),
    "Delay after CI ends, seconds": ("delay_seconds", 1),
    "API requests, free 304s included": ("requests", 1),
}


def average(runs: list[Counts], name: str) -> float:
    return mean(getattr(run, name) for run in runs)


def shown(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.1f}".removesuffix(".0")


def tabulate(results: Results, restart: bool) -> str:
    rows = [
        [f"{minutes} min", WAYS[way]]
        + [shown(average(runs, name)) for name in MEANS.values()]
        + [str(sum(getattr(run, name) for run in runs)) for name in TOTALS.values()]
        for (restarts, minutes, way), runs in results.items()
        if restarts == restart
    ]
    return table(["CI", "Way to wait", *MEANS, *TOTALS], rows)


def draw(results: Results, minutes: int, path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8.6, 4.2), layout="constrained")
    figure.suptitle(
        f"One wait for {minutes} minutes of CI: scripted model, no restart, lower is better"
    )
    colours = ["#0b7285" if way == "wakeon" else "#adb5bd" for way in WAYS]
    panels = figure.subplots(2, 2, sharey=True).flat
    for axes, (title, (name, unit)) in zip(panels, CHARTED.items(), strict=True):
        values = [average(results[False, minutes, way], name) / unit for way in WAYS]
        bars = axes.barh(list(WAYS.values()), values, color=colours)
        axes.bar_label(bars, list(map(shown, values)), padding=3)
        axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
        axes.set(xticks=[], xlim=(0, max(values) * 1.2), ylim=(len(WAYS) - 0.4, -0.6))
        axes.tick_params(left=False)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "wakeon"}):
        figure.savefig(path, metadata={"Date": None})


def meets_target(run: Counts) -> bool:
    return (run.waiting_calls, run.follow_ups, len(run.deliveries), run.step_ins) == (0, 1, 1, 0)


async def measure_all(lengths: list[int], seeds: int, earlier: int) -> Results:
    results: Results = {}
    for restart in (False, True):
        for minutes in lengths:
            print(f"{minutes} min, {'one' if restart else 'no'} restart", file=sys.stderr)
            for way in WAYS:
                results[restart, minutes, way] = [
                    await measure(way, minutes, seed, restart=restart, earlier=earlier)
                    for seed in range(seeds)
                ]
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, nargs="+", default=[2, 20, 120], help="CI's length")
    parser.add_argument("--seeds", type=int, default=3, help="runs of each case")
    parser.add_argument(
        "--context", type=int, default=20_000, help="tokens of earlier conversation"
    )
    parser.add_argument("--chart", type=Path, help="draw the longest CI into this file")
    options = parser.parse_args()

    results = asyncio.run(measure_all(options.minutes, options.seeds, options.context))
    print(f"With no restart:\n\n{tabulate(results, False)}\n")
    print(f"With one restart of the Host:\n\n{tabulate(results, True)}\n")
    own = [run for (_, _, way), runs in results.items() if way == "wakeon" for run in runs]
    met = sum(map(meets_target, own))
    print(
        f"No model call while waiting and exactly one follow-up: {met} of {len(own)} wakeon runs."
    )
    if options.chart:
        draw(results, max(options.minutes), options.chart)
    return 0 if met == len(own) else 1


if __name__ == "__main__":
    sys.exit(main())
