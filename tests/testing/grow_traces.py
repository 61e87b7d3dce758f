"""Rebuild the checker's stored traces after a machine changes: `python -m tests.testing.grow_traces [SECONDS]`.

It keeps the traces that still earn their place, and searches for what they miss: edges that they
do not fire, and mutants that they do not catch. The search returns to states that showed something
new and goes on from there, so it gets deeper than a random one. It prints any violation that it meets.
"""

import re
import sys
import time
from pathlib import Path
from random import Random

from botharness.testing import checker
from botharness.testing.checker import Model, Violation
from botharness.testing.checker.checks import stored_traces
from botharness.testing.checker.coverage import Coverage, answers, firings
from botharness.testing.checker.mutants import mutants
from botharness.testing.checker.traces import Failure, attempt, fresh, shortest, shrink

STORED = Path(checker.__file__).with_name("traces.txt")
HEADER = "# One trace a line. Written by `python -m tests.testing.grow_traces`.\n"
LONGEST = 90


def sights(world):
    """Coarse descriptions of what is in a state. A state is worth returning to if one of them is new."""
    db = world.db
    for row in db.admissions.values():
        if row.lane:
            event, turn = db.events[row.event], db.orchestrators[row.bot]
            refused = any(each.admission == row.id for each in db.refused_work)
            yield row.lane, row.state, event.kind, event.actor_kind, turn.state, refused, row.attempts, row.fresh
            yield row.state, row.crashes, row.passes, event.hops, event.kind == "ask"
    for row in db.assignments.values():
        intents = [each for each in db.intents.values() if each.session == row.id and each.unfinished]
        ways = sorted((each.state, each.primitive == "inject", bool(each.answer_to)) for each in intents)[:2]
        asks = [(ask.state, bool(ask.failure)) for ask in db.asks.values() if ask.session == row.id and ask.unsettled]
        yield row.state, row.failed, *ways, *asks
        yield row.state, row.conclusion, db.free_slots > 0, max((each.sends for each in intents), default=0), *asks
        yield row.state, row.key, db.free_slots > 0, db.orchestrators[row.bot].state, *asks
    for row in db.outbox.values():
        old = world.state.now - (row.first_at or world.state.now)
        yield row.state, row.doubted, row.approved, row.sent > 0, bool(row.service_grant), old > 3600, old > 86_400
    for row in db.chains.values():
        yield "chain", row.messages > 62, row.requests > 199


def bias(random):
    optional = (name for name, move in Model.moves.items() if not move.free)
    return {name: random.choice([0.01, 0.2, 1, 1, 6]) for name in optional}


class Search:
    def __init__(self, seed):
        self.random = Random(seed)
        self.places = {}
        self.reaching = {}
        self.failures = {}

    def run(self, seconds):
        with Coverage().recording() as coverage:
            for trace in [(), *(attempt(steps, Model)[0] for steps in stored_traces())]:
                self._walk(coverage, fresh(Model), trace, 0)
            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline:
                if self.random.random() < 0.05:  # Only a walk from the start has the journal that pruning needs.
                    self._walk(coverage, fresh(Model), (), LONGEST)
                places = list(self.places.values())
                [place] = self.random.choices(places, [1 / (1 + visits) ** 2 for _, _, visits in places])
                place[2] += 1
                world = fresh(Model)
                world.restore(place[1])
                world.trace = list(place[0])
                self._walk(coverage, world, (), 16)

    def _walk(self, coverage, world, steps, more):
        weights = bias(self.random)
        self._note(world, ())
        try:
            for step in [*steps, *[None] * more]:
                coverage.seen.clear()
                if step is None:
                    world.wander(self.random, 1, weights)
                elif world.can(step):
                    world.do(step)
                self._note(world, coverage.seen)
            if self.random.random() < 0.1:
                world.drain()
        except Violation as violation:
            kind = re.sub(r"\d+", "", str(violation))
            if kind not in self.failures or len(world.trace) < len(self.failures[kind].trace):
                self.failures[kind] = Failure(Model, tuple(world.trace), violation)

    def _note(self, world, goals):
        trace, saved = tuple(world.trace), None
        for goal in goals:
            self.reaching[goal] = min(self.reaching.get(goal, trace), trace, key=len)
        for sight in (*sights(world), *goals, "start") if len(trace) < LONGEST else ():
            place = self.places.get(sight)
            if place is None or len(trace) < len(place[0]):
                saved = saved or world.save()
                self.places[sight] = [trace, saved, place[2] if place else 0]


def covered_by(steps):
    with Coverage().recording() as coverage:
        violation = attempt(steps, Model)[1]
    return set() if violation else coverage.seen


def cut_to(goal, trace):
    with Coverage().recording() as coverage:

        def keeps(steps):
            coverage.seen.clear()
            taken, violation = attempt(steps, Model, drain=False)
            return taken if goal in coverage.seen and not violation else None

        return shrink(trace, keeps, thorough=False)


def catches(mutant, trace):
    with mutant.applied():
        return attempt(trace, Model)[1] is not None


def hunt(mutant, search, seconds):
    """A trace that only the mutant fails, or None."""
    deadline, random = time.monotonic() + seconds, search.random
    near = [trace for goal, trace in search.reaching.items() if goal.machine in mutant.name]
    starts = [trace for trace, _, _ in search.places.values()]
    while time.monotonic() < deadline:
        with mutant.applied():
            trace = attempt(random.choice(random.choice([near or starts, starts])), Model, drain=False)[0]
            world = fresh(Model)
            try:
                for step in trace:
                    world.do(step)
                world.wander(random, 20, bias(random))
                world.drain()
                continue
            except Violation as violation:
                trace = shortest(Failure(Model, tuple(world.trace), violation)).trace
        if attempt(trace, Model)[1] is None:
            return trace
    return None


def main(seconds):
    search = Search(time.time_ns())
    search.run(seconds)
    for failure in search.failures.values():
        failure = shortest(failure)
        print(f"VIOLATION {failure.violation}\n    {'; '.join(failure.trace)}", flush=True)
    old = [attempt(steps, Model, drain=False)[0] for steps in stored_traces() if covered_by(steps)]
    kept, missing = {}, {*firings(), *answers()}
    for goal in sorted(missing & search.reaching.keys(), key=lambda goal: -len(search.reaching[goal])):
        if goal in missing:
            trace = cut_to(goal, search.reaching[goal])
            kept[trace] = covered_by(trace)
            missing -= kept[trace]
    for goal in sorted(map(str, missing)):
        print("NEVER SEEN", goal, flush=True)
    for mutant in mutants():
        if not any(catches(mutant, trace) for trace in reversed(kept)):
            trace = next((trace for trace in old if catches(mutant, trace)), None) or hunt(mutant, search, seconds / 10)
            if trace is None:
                print("SURVIVES", mutant.name, flush=True)
            else:
                kept[trace] = set()
    STORED.write_text(HEADER + "".join(f"{'; '.join(trace)}\n" for trace in sorted(kept, key=lambda t: (len(t), t))))
    print(f"{len(kept)} traces of {sum(map(len, kept))} steps, from {len(search.places)} kinds of state")


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 60)
