"""Time the five-turn round trip on botharness and its peers, side by side and at equal durability.

    pip install -e '.[bench]'
    python -m tests.benchmarks.round_trip --plot docs/performance.svg
    python -m tests.benchmarks.round_trip --only

Each measurement has a new process and a new folder. Every reply is verified, and so are the PRAGMAs in effect.
The forms take turns within each round, so that a change in the machine's load falls on all of them, and the round
with the median rate is reported. Linux only: bytes written come from /proc.
"""

import os
import platform
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from itertools import cycle
from multiprocessing import get_context
from pathlib import Path

import click

from botharness.errors import needs_extra

from .peers.measure import measure

OURS = "botharness"
FORMS = {
    OURS: "on_botharness:local_engine",
    "LangGraph, threads": "on_langgraph:threads",
    "LangGraph, asyncio": "on_langgraph:tasks",
    "DBOS, messages, 1 ms poll": "on_dbos:messages_1ms",
    "DBOS, messages, 5 ms poll": "on_dbos:messages_5ms",
    "DBOS, a call a turn": "on_dbos:calls",
}
PEER_PACKAGES = ("langgraph", "langgraph-checkpoint-sqlite", "dbos")
HEADLINE_BOTS = (1, 32)
ALL_BOTS = (1, 2, 4, 8, 32)
TURNS = 5


def fsync_seconds(parent, samples=300):
    """The median time to make one page durable. It overwrites, as SQLite does once its WAL has grown."""
    page, times = os.urandom(4096), []
    with tempfile.TemporaryFile(dir=parent, buffering=0) as file:
        file.write(bytes(len(page) * samples))
        os.fsync(file.fileno())
        for n in range(samples):
            began = time.perf_counter()
            os.pwrite(file.fileno(), page, n * len(page))
            os.fdatasync(file.fileno())
            times.append(time.perf_counter() - began)
    return statistics.median(times)


def measure_apart(name, bots, seconds, parent):
    with (
        tempfile.TemporaryDirectory(prefix="round-trip-", dir=parent) as folder,
        ProcessPoolExecutor(1, get_context("spawn")) as process,
    ):
        figures = process.submit(measure, f"{__package__}.peers.{FORMS[name]}", folder, bots, seconds).result()
    click.echo(f"{name}, {bots} at once: {figures.rate:,.0f} a second", err=True)
    return figures


def measure_all(names, bot_counts, seconds, rounds, parent):
    """Each (name, bots) with its rounds, slowest first."""
    runs = {(name, bots): [] for bots in bot_counts for name in names}
    for _ in range(rounds):
        for case, figures in runs.items():
            figures.append(measure_apart(*case, seconds, parent))
    return {case: sorted(figures, key=lambda each: each.rate) for case, figures in runs.items()}


def median(rounds):
    return rounds[len(rounds) // 2]


def best_bots(runs, name):
    return max((bots for each, bots in runs if each == name), key=lambda bots: median(runs[name, bots]).rate)


def names_in(runs):
    return list(dict.fromkeys(name for name, _ in runs))


def table(runs):
    """Every form with 1 bot and with 32, and at its best if that is elsewhere."""
    yield "| Runtime | Bots | Round trips/s | Range | p50 ms | p99 ms | CPU ms | Commits | kB written |"
    yield "|---|--:|--:|--:|--:|--:|--:|--:|--:|"
    for name in names_in(runs):
        for bots in sorted({*HEADLINE_BOTS, best_bots(runs, name)}):
            rounds = runs[name, bots]
            it = median(rounds)
            yield (
                f"| {name} | {bots} | {it.rate:,.0f} | {rounds[0].rate:,.0f}–{rounds[-1].rate:,.0f} "
                f"| {it.p50 * 1e3:,.1f} | {it.p99 * 1e3:,.1f} | {it.cpu * 1e3:,.2f} "
                f"| {it.commits:,.1f} | {it.written / 1e3:,.0f} |"
            )


def margins(runs):
    rates = {case: median(rounds).rate for case, rounds in runs.items()}
    yield "| botharness against | 1 bot each | 32 bots, against its best at any concurrency |"
    yield "|---|--:|--:|"
    for name in names_in(runs)[1:]:
        one, many = rates[OURS, 1] / rates[name, 1], rates[OURS, 32] / rates[name, best_bots(runs, name)]
        yield f"| {name} | {one:.1f}× | {many:.1f}× |"


def draw(runs, path):
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.8), layout="constrained")
    rate, latency = figure.subplots(1, 2)
    for name, marker in zip(names_in(runs), cycle("osD^v<")):
        points = {bots: median(rounds) for (each, bots), rounds in runs.items() if each == name}
        style = {"marker": marker, "markersize": 4, "linewidth": 2.5 if name == OURS else 1.2}
        rate.plot(list(points), [it.rate for it in points.values()], label=name, **style)
        latency.plot(list(points), [it.p99 * 1e3 for it in points.values()], **style)
    rate.set(title="Round trips a second (higher is better)", ylim=(0, None))
    latency.set(title="p99 latency in ms (lower is better)", yscale="log")
    latency.yaxis.set_major_formatter("{x:,.0f}")
    counts = sorted({bots for _, bots in runs})
    for axes in (rate, latency):
        axes.set(xscale="log", xlabel="Bots at once")
        axes.set_xticks(counts, map(str, counts))
        axes.minorticks_off()
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": OURS}):
        figure.savefig(path, metadata={"Date": None})


@click.command(help=__doc__)
@click.option("--only", is_flag=True, help="Run botharness alone, with 1 bot and with 32.")
@click.option("--seconds", type=click.FloatRange(0.1), default=3.0, show_default=True, help="For each measurement.")
@click.option("--rounds", type=click.IntRange(1), default=3, show_default=True)
@click.option("--plot", type=click.Path(dir_okay=False, path_type=Path), help="Write the plot here.")
@click.option(
    "--folder",
    type=click.Path(exists=True, file_okay=False),
    default=".",
    help="A folder on the disk to measure. By default the current one, as /tmp is often in memory.",
)
def main(only, seconds, rounds, plot, folder):
    # A missing package should stop the run now, and not after it.
    with needs_extra("bench"):
        versions = [f"{package} {version(package)}" for package in (OURS, *(() if only else PEER_PACKAGES))]
        if plot:
            version("matplotlib")
    before = fsync_seconds(folder)
    runs = measure_all([OURS] if only else FORMS, HEADLINE_BOTS if only else ALL_BOTS, seconds, rounds, folder)
    after = fsync_seconds(folder)
    print(*table(runs), "", "CPU, commits and bytes are for one round trip.", "", sep="\n")
    if not only:
        print(*margins(runs), "", sep="\n")
    print(
        f"An fsync took {before * 1e3:.2f} ms before the run and {after * 1e3:.2f} ms after it. At the quicker, "
        f"with one for the message and one for each turn, a single bot could make at most "
        f"{1 / (min(before, after) * (TURNS + 1)):,.0f} round trips a second.\n"
        f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {', '.join(versions)}; "
        f"the median of {rounds} × {seconds:g} s."
    )
    if plot:
        draw(runs, plot)


if __name__ == "__main__":
    main()
