"""Rebuild the checker's stored traces after a machine changes: `python -m tests.testing.grow_traces [STEPS]`.

It keeps the traces that still earn their place, and has the guided search look for what they miss: edges that they
do not fire, and mutants that they do not catch. It prints any violation that it meets.
"""

import sys
from pathlib import Path
from random import randrange

from botharness.testing import checker
from botharness.testing.checker import Model
from botharness.testing.checker.checks import stored_traces
from botharness.testing.checker.coverage import Coverage
from botharness.testing.checker.guided import GuidedSearch
from botharness.testing.checker.mutants import mutants
from botharness.testing.checker.traces import attempt, shrink

from .checker.catching import catches

STORED = Path(checker.__file__).with_name("traces.txt")
HEADER = "# One trace a line. Written by `python -m tests.testing.grow_traces`.\n"


def covered_by(steps):
    """What a trace shows, which is nothing if it fails."""
    with Coverage().recording() as coverage:
        violation = attempt(steps, Model)[1]
    return set() if violation else {"passes", *coverage.seen}


def cut_to(goal, trace):
    with Coverage().recording() as coverage:

        def keeps(steps):
            coverage.seen.clear()
            taken, violation = attempt(steps, Model, drain=False)
            return taken if goal in coverage.seen and not violation else None

        return shrink(trace, keeps, thorough=False)


def search(steps, seen=()):
    with Coverage(seen=set(seen)).recording() as coverage:
        guided = GuidedSearch(Model, randrange(2**32), coverage)
        return guided.run(steps).failure, guided.shortest


def hunt(mutant, steps):
    """A trace that only the mutant fails, or None."""
    with mutant.applied():
        failure, _ = search(steps)
    return failure.trace if failure and catches(mutant, failure.trace) and covered_by(failure.trace) else None


def main(steps):
    old = {trace: covered_by(trace) for trace in (attempt(each, Model, drain=False)[0] for each in stored_traces())}
    failure, reaching = search(steps, set().union(*old.values()) - {"passes"})
    if failure:
        print(f"VIOLATION {failure.violation}\n    {'; '.join(failure.trace)}", flush=True)
    kept, missing = {}, {*Coverage().edges, *Coverage().answers}
    for trace in sorted(old, key=len, reverse=True):
        if not missing.isdisjoint(old[trace]):
            kept[trace] = None
            missing -= old[trace]
    for goal in sorted(missing & reaching.keys(), key=lambda goal: -len(reaching[goal])):
        if goal in missing:
            kept[trace := cut_to(goal, reaching[goal])] = None
            missing -= covered_by(trace)
    for goal in sorted(map(str, missing)):
        print("NEVER SEEN", goal, flush=True)
    for mutant in mutants():
        candidates = [*reversed(kept), *(trace for trace in old if old[trace] and trace not in kept)]
        if trace := next((each for each in candidates if catches(mutant, each)), None) or hunt(mutant, steps // 2):
            kept[trace] = None
        else:
            print("SURVIVES", mutant.name, flush=True)
    STORED.write_text(HEADER + "".join(f"{'; '.join(trace)}\n" for trace in sorted(kept, key=lambda t: (len(t), t))))
    print(f"{len(kept)} traces of {sum(map(len, kept))} steps")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 40_000)
