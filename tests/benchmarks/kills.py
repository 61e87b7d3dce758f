"""Kill a Host under load with SIGKILL many times, then count each acknowledged DM's Assignments and replies.

python -m tests.benchmarks.kills [--kills 1000] [--seed 0] [--folder KEEP_THE_PROFILE_HERE]
"""

import argparse
import asyncio
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import apsw
from rich.progress import track

from ..host.killing import finish, kill_repeatedly


def recoveries(folder):
    """What the kills really hit, by the journal."""
    with closing(apsw.Connection(str(folder / "botharness.db"), apsw.SQLITE_OPEN_READONLY)) as database:
        sql = "SELECT machine, trigger, source, dest FROM journal WHERE trigger IN ('crash', 'miss', 'recover')"
        return Counter(database.execute(sql))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folder", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, began = options.folder or Path(scratch), time.perf_counter()
        lives = track(kill_repeatedly(folder, options.kills, options.seed), "Killing", total=options.kills)
        acknowledged = [dm for life in lives for dm in life]
        tally = asyncio.run(finish(folder, acknowledged))
        print(f"{options.kills:,} kills in {time.perf_counter() - began:.0f} s; {len(acknowledged):,} acknowledged DMs")
        for (machine, trigger, source, dest), times in sorted(recoveries(folder).items()):
            print(f"{times:8,}  {machine}: {source} --{trigger}--> {dest}")
    print(f"DMs by their number of Assignments: {dict(tally.assignments)}; of replies: {dict(tally.replies)}")
    print(f"Left over: {len(tally.leftovers)}", *tally.leftovers[:10], sep="\n")
    return 0 if tally.is_perfect(acknowledged) else 1


if __name__ == "__main__":
    sys.exit(main())
