"""Times the commands on a large profile, each as a new process: `python -m tests.benchmarks.operations`."""

import argparse
import asyncio
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

from botharness import Host, LocalEngine
from botharness.modules.orchestrator.runtime import Orchestrators
from botharness.operations.access import reading
from botharness.operations.prune import Retention, prune

from . import profiles


def command(profile, *arguments):
    began = perf_counter()
    ran = subprocess.run([sys.executable, "-m", "botharness", *arguments, "--profile", profile], capture_output=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return perf_counter() - began, ran.stdout


def time_reads(profile, rounds):
    latest = json.loads(command(profile, "assignments", "--liveness=idle", "--json")[1])["items"][-1]
    with reading(profile) as kernel:
        orchestrator = min(kernel[Orchestrators].current_sessions())
    for arguments in (
        ["status"],
        ["assignments"],
        ["assignments", "--history"],
        ["assignments", "--liveness=stopped"],
        ["asks"],
        ["repairs"],
        ["trace", latest["root_id"]],
        ["trace", latest["session_id"]],
        ["trace", orchestrator],
    ):
        before = os.times()
        times = [command(profile, *arguments)[0] for _ in range(rounds)]
        after = os.times()
        cpu = (after.children_user + after.children_system - before.children_user - before.children_system) / rounds
        shown = f"median {median(times):.2f} s, worst {max(times):.2f} s, CPU {cpu:.2f} s"
        print(f"{' '.join(arguments):36} {shown}", flush=True)


async def prune_beside_work(profile):
    """Prunes the older half while a bot makes round trips, and reports how long those took."""
    engine = LocalEngine(orchestrator=profiles.orchestrator, assignment=profiles.assignment)
    async with Host.open(profile, engine=engine) as host:
        began, trips = perf_counter(), []
        retention = Retention(older_than=profiles.DAYS / 2 * 86_400, finished_assignments=True)
        pruning = asyncio.create_task(prune(host, retention))
        while not pruning.done():
            sent = perf_counter()
            await host.wait_reply(await host.send_dm("ada", "Paint the door", sender="sam"))
            trips.append(perf_counter() - sent)
            await asyncio.wait([pruning], timeout=0.25)
        print(f"prune of {(await pruning).events:,} Source Events: {perf_counter() - began:.1f} s")
        print(f"round trips meanwhile: median {median(trips) * 1000:.0f} ms, worst {max(trips) * 1000:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--reads-only", action="store_true", help="leave out doctor, backup, restore and prune")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        profile, copy, restored = (Path(scratch, name) for name in ("profile", "backup", "restored"))
        profiles.build(profile, events=options.events)
        print(f"{options.events:,} Source Events in {sum(f.stat().st_size for f in profile.iterdir()) / 1e6:.0f} MB")
        time_reads(profile, options.rounds)
        if not options.reads_only:
            print(f"backup: {command(profile, 'backup', copy)[0]:.1f} s", flush=True)
            print(f"restore: {command(restored, 'restore', copy)[0]:.1f} s", flush=True)
            shutil.rmtree(copy), shutil.rmtree(restored)
            print(f"doctor: {command(profile, 'doctor')[0]:.1f} s", flush=True)
            asyncio.run(prune_beside_work(profile))
            print(f"doctor, after the prune: {command(profile, 'doctor')[0]:.1f} s")


if __name__ == "__main__":
    main()
