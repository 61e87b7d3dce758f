"""How much the model checker covers, and how fast: `python -m tests.benchmarks.checker [--full] [--events N]`."""

import argparse
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from botharness.invariants import breaches
from botharness.testing import Model, explain, explore, replay, sample
from botharness.testing.checker import scopes
from botharness.testing.checker.checks import (
    FULL_RUNS,
    FULL_STEPS,
    QUICK_RUNS,
    QUICK_STEPS,
    first_failure,
    stored_traces,
)
from botharness.testing.checker.coverage import Coverage
from botharness.testing.checker.guided import GuidedSearch
from botharness.testing.checker.mutants import mutants

ROUND_TRIP = (
    "dm ada; accept ada; create ada m1; finish ada; accept a1; ask a1; finish a1; hear a1; hear a1; hear ada; hear ada;"
    " accept ada; answer ada a1.1; finish ada; accept a1; report a1 completed; finish a1; hear a1; hear a1; hear ada;"
    " hear ada; accept ada; reply ada a1.2"
)
IDS = {"id", "event", "root", "chain", "cause", "session", "request", "about", "reply_to", "answer_to", "run"}
IDS |= {"report", "subject", "seq"}


@contextmanager
def timed(name: str) -> Iterator[list[str]]:
    said, start = [], time.process_time()
    yield said
    print(f"{name:50} {time.process_time() - start:7.1f} s of CPU  {' '.join(said)}", flush=True)


def profile_of(events):
    """One real round trip, copied under new ids until there are this many Source Events."""
    kernel = replay(ROUND_TRIP.split("; ")).kernel
    store, shift = kernel.store, 10_000
    while store.value("SELECT count() FROM events") < events:
        for table in ("events", "admissions", "intents", "asks", "assignments", "journal"):
            columns = [column[1] for column in store.all(f"PRAGMA table_info({table})")]
            moved = ", ".join(f"{name} + {shift}" if name in IDS else name for name in columns)
            store.connection.execute(f"INSERT INTO {table} SELECT {moved} FROM {table}")
        shift *= 2
    return kernel


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="the searches of `botharness check`, not of --quick")
    parser.add_argument("--events", type=int, default=1_000_000, help="the least size of the stored profile")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with timed("stored traces") as said:
        assert first_failure(stored_traces(), Model) is None
        said.append(f"{len(stored_traces())} traces")
    runs, steps = (FULL_RUNS, FULL_STEPS) if options.full else (QUICK_RUNS, QUICK_STEPS)
    with Coverage().recording() as coverage:
        searches = {
            "random search": partial(sample, runs=runs, seed=options.seed),
            "guided search": lambda: GuidedSearch(Model, options.seed, coverage).run(steps),
        }
        for name, run in searches.items():
            with timed(name) as said:
                sampled = run()
                assert sampled.failure is None, explain(sampled.failure)
                said.append(f"{sampled.steps:,} steps; {len(coverage.unfired)} of {len(coverage.edges)} edges left")
        for scope in scopes.FULL if options.full else scopes.QUICK:
            with timed(scope.name) as said:
                search = explore(scope)
                assert search.exhausted, search.failure
                said.append(f"{search.states:,} states, {search.transitions:,} transitions, depth {search.depth}")
    print("Reached by no search:", *coverage.unfired, sep="\n  ")
    with timed("mutants") as said:
        caught = 0
        for mutant in mutants():
            with mutant.applied():
                caught += first_failure(stored_traces(), Model) is not None
        said.append(f"{caught} of {len(mutants())} caught")
    kernel = profile_of(options.events)
    with timed("stored invariants, in memory") as said:
        assert list(breaches(kernel)) == []
        said.append(f"{kernel.store.value('SELECT count() FROM events'):,} events")


if __name__ == "__main__":
    main()
