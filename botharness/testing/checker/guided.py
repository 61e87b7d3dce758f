"""The guided search, which aims at the edges that have not fired yet.

It keeps the shortest trace to each landmark, and learns which steps fire each trigger. From a new landmark it tries
each step that it has not tried on a row in that situation. Then it takes a missing edge, returns to a row that is in
the edge's source state, and repeats on that row what fired the edge's trigger elsewhere, with or without a detour.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache
from heapq import heappop, heappush
from itertools import count
from random import Random
from typing import Any, TypeVar

from attrs import Factory, define, frozen

from ...machines import Lifecycle
from .coverage import Coverage, GuardAnswer, RuleUse
from .landmarks import Landmark, Situation, counts, landmarks, situations
from .model import Model
from .moves.inbox import BOTS
from .searches import Progress, Sampled
from .steps import Violation
from .traces import Failure, Trace, fresh, shortest
from .world import Saved

LONGEST = 70
"""The steps of a trace that is still worth returning to."""
PATIENCE = 4
"""How many free moves it makes while it waits for a step to become possible."""
FEW_EDGES = 40
"""Once fewer are missing, the rows in their source states are seen in more detail."""
_PLUMBING = ("hear_all", "hear", "accept", "commit", "restart")
"""The moves that only carry something over. They are made as they are needed, and are no part of a recipe."""
_PROBES = ("misname", "garble", "miscommand", "stray", "look")
"""The moves that should change nothing, and so lead to no landmark. They are made in some of the new states."""
_REPEAT = 3
"""The rank of a plan to do the same again. Plans of a lower rank come before all else."""

Item = TypeVar("Item")


@frozen(eq=False)
class Visit:
    """A saved state, with the trace to it and the saved state before it on that trace."""

    trace: Trace
    saved: Saved
    parent: "Visit | None"


@define(eq=False)
class Waypoint:
    """The nearest visit that shows a landmark, the row that it concerns, and how often it was used for each aim."""

    visit: Visit
    row: str
    uses: Counter[str] = Factory(Counter)


class GuidedSearch:
    """One search of a model. `coverage` must be recording, and what it has already seen is not aimed at."""

    def __init__(self, model: type[Model], seed: int, coverage: Coverage) -> None:
        self.steps = 0
        self.shortest: dict[RuleUse | GuardAnswer, Trace] = {}
        """The shortest trace that it found to each rule and each answer of a guard."""
        self._model, self._world, self._random, self._coverage = model, fresh(model), Random(seed), coverage
        self._at = Visit((), self._world.save(), None)
        self._by_fact: dict[Hashable, Waypoint] = {}
        self._waypoints = [Waypoint(self._at, "")]
        self._by_situation: dict[Situation, list[Waypoint]] = defaultdict(list)
        self._recipes: dict[tuple[str, str], dict[Hashable, Trace]] = defaultdict(dict)
        """For each machine and trigger, the inputs that fired it, in each of the ways that were seen."""
        self._untried: list[tuple[float, int, Visit, str]] = []
        self._planned: set[Hashable] = set()
        self._order = count()
        self._aims = Counter[RuleUse]()
        self._missing = coverage.unfired
        self._focus: set[tuple[str, str]] = set()

    def run(self, steps: int, progress: Progress = lambda _: None) -> Sampled:
        """Search until it has taken this many steps."""
        world, chance, runs = self._world, self._random.random, 0
        self._plan()
        try:
            while (start := self.steps) < steps:
                runs, known = runs + 1, len(self._waypoints)
                self._narrow()
                if self._untried and (self._untried[0][0] < _REPEAT or chance() < 0.7):
                    *_, visit, step = heappop(self._untried)
                    self._go_to(visit)
                    self._follow([step], "")
                elif self._missing and chance() < 0.75:
                    self._aim(self._least(self._missing, self._aims.__getitem__))
                else:
                    self._roam(self._return_to(self._waypoints, ""), self._random.randint(1, 4))
                for _ in range(PATIENCE if len(self._waypoints) > known else 1):
                    self._take(next(world.possible(*_PLUMBING), None))
                if len(self._waypoints) > known and chance() < 0.1:
                    for move in _PROBES:
                        self._follow(list(world.possible(move))[:1], "")
                if chance() < 0.01:
                    world.drain()
                progress(self.steps - start)
        except Violation as violation:
            return Sampled(runs, self.steps, shortest(Failure(self._model, tuple(world.trace), violation)))
        return Sampled(runs, self.steps, None)

    # Choosing where to go

    def _narrow(self) -> None:
        """Drop the edges that have fired. Once few are left, look more closely at the states from which they leave."""
        missing = [edge for edge in self._missing if edge not in self._coverage.seen]
        if len(missing) < min(len(self._missing), FEW_EDGES):
            self._focus = {(edge.machine.name, edge.source) for edge in missing}
            self._focus |= {(e.machine.name, state) for e in missing for state, _ in _ways_in(e.machine, e.source)[:3]}
        self._missing = missing

    def _aim(self, edge: RuleUse) -> None:
        """Try once to fire this edge."""
        random, machine, source, triggers = self._random, edge.machine, edge.source, [edge.trigger]
        self._aims[edge] += 1
        for _ in machine.states:  # Start further back now and then, and always if no row was ever in that state.
            ways = _ways_in(machine, source)
            if not ways or (self._around(machine.name, source) and random.random() > 0.25):
                break
            source, trigger = random.choice(ways)
            triggers.insert(0, trigger)
        row = self._return_to(random.choice(self._around(machine.name, source) or [self._waypoints]), triggers[0])
        there, luck = self._at, random.random()
        if luck < 0.2:  # Bring a row of another kind to that state, by the same way.
            row = self._return_to(random.choice(self._around(machine.name) or [self._waypoints]), source)
            self._follow(self._inputs(there.trace)[-random.randint(1, 4) :], row)
        elif luck < 0.4:
            self._detour(row)
        elif random.random() < 0.5:
            self._roam(row, random.choice([1, 1, 2]))
        for trigger in triggers:
            if recipes := list(self._recipes[machine.name, trigger].values()):
                self._follow(random.choice(recipes)[-random.choice([1, 1, 1, 2, 2, 3]) :], row)
            else:
                self._roam(row, 2)

    def _around(self, machine: str, state: str | None = None) -> list[list[Waypoint]]:
        """The waypoints of each situation of this machine, in this state or in any."""
        return [
            found for at, found in self._by_situation.items() if at.machine == machine and state in (None, at.state)
        ]

    def _least(self, items: Sequence[Item], cost: Callable[[Item], float]) -> Item:
        return min(self._random.choices(items, k=3), key=cost)

    def _return_to(self, waypoints: Sequence[Waypoint], aim: str) -> str:
        """Go to one that is near, and was seldom used for this aim. Returns its row."""
        waypoint = self._least(waypoints, lambda each: each.uses[aim] + 0.02 * len(each.visit.trace))
        waypoint.uses[aim] += 1
        self._go_to(waypoint.visit)
        return waypoint.row

    def _go_to(self, visit: Visit) -> None:
        self._at = visit
        self._world.restore(visit.saved)
        self._world.trace = list(visit.trace)

    # Moving

    def _detour(self, row: str) -> None:
        """Come here again from an earlier visit, with one step more or with one step made in another way."""
        random, earlier = self._random, [self._at]
        while earlier[-1].parent:
            earlier.append(earlier[-1].parent)
        trace = self._at.trace
        self._go_to(earlier[min(random.choices(range(len(earlier)), k=random.randint(1, 2)))].parent or earlier[-1])
        rest = self._inputs(trace[len(self._at.trace) :])
        if rest and random.random() < 0.4 and (others := list(self._world.possible(_pattern(rest[0])[0]))):
            self._take(random.choice(others))
            rest = rest[1:]
        else:
            self._roam(row, 1)
        self._follow(rest, row)

    def _roam(self, row: str, steps: int) -> None:
        """Take steps at random, with a liking for rare moves and for this row."""
        world, random = self._world, self._random
        bias = {name: random.choice([0.1, 1, 1, 6]) / move.weight**0.7 for name, move in world.moves.items()}
        for _ in range(steps):
            if step := world.pick(random, bias):
                self._take(random.choice(self._alike(step, row)))

    def _follow(self, steps: Iterable[str], row: str) -> None:
        """Take steps like these, on this row where they can be, and pass over those that do not become possible."""
        world = self._world
        for step in steps:
            for _ in range(PATIENCE):
                if alike := self._alike(step, row):
                    self._take(self._random.choice(alike))
                    break
                self._take(next(world.possible(*world.free_moves), None))

    def _alike(self, step: str, row: str) -> list[str]:
        alike = [each for each in self._world.possible(_pattern(step)[0]) if _pattern(each) == _pattern(step)]
        return [each for each in alike if row in each.split()] or [each for each in alike if each == step] or alike

    def _inputs(self, trace: Iterable[str]) -> Trace:
        return tuple(step for step in trace if _pattern(step)[0] not in _PLUMBING)

    # Learning

    def _take(self, step: str | None) -> None:
        if step is None:
            return
        world, before, latest = self._world, self._world.db, self._coverage.latest
        world.transcript, self.steps = [], self.steps + 1
        latest.clear()
        world.do(step)
        if len(trace := tuple(world.trace)) > LONGEST:
            return
        inputs = self._inputs(trace)[-3:]
        for seen in latest:
            self.shortest[seen] = min(self.shortest.get(seen, trace), trace, key=len)
            if not isinstance(seen, GuardAnswer) and inputs:
                self._recipes[seen.machine.name, seen.trigger].setdefault((seen, _pattern(inputs[-1])), inputs)
        known = len(self._waypoints)
        for landmark in landmarks(world, before, self._focus):
            self._mark(landmark, trace)
        if len(self._waypoints) > known:
            self._plan()
        for counted in counts(world, before) if inputs else ():
            if (key := (counted, _pattern(inputs[-1]))) not in self._planned:
                self._planned.add(key)
                heappush(self._untried, (_REPEAT, next(self._order), self._here(trace), inputs[-1]))

    def _mark(self, landmark: Landmark, trace: Trace) -> None:
        if (known := self._by_fact.get(landmark.fact)) is None:
            self._by_fact[landmark.fact] = waypoint = Waypoint(self._here(trace), landmark.row)
            self._waypoints.append(waypoint)
            if landmark.situation:
                self._by_situation[landmark.situation].append(waypoint)
        elif len(trace) < len(known.visit.trace):
            known.visit, known.row = self._here(trace), landmark.row

    def _here(self, trace: Trace) -> Visit:
        if self._at.trace != trace:
            self._at = Visit(trace, self._world.save(), self._at)
        return self._at

    def _plan(self) -> None:
        """Queue each step that is possible here, and that was never tried on a row in the situation of its own."""
        world, about = self._world, defaultdict(list)
        for row, situation in situations(world):
            if situation.machine != "orchestrator":  # Every step of a bot names that.
                about[world.db.names.get(row.id)].append(situation)
        for step in world.possible():
            move, *words = step.split()
            named = [situation for word in words for situation in about.get(word, ())]
            keys: list[tuple[Any, ...]] = [(0, move), (1, _pattern(step))]
            keys += [key for at in named for key in ((1, _pattern(step), at[:2]), (1, move, at.machine, at.kind))]
            if new := [key[0] for key in keys if key not in self._planned]:
                self._planned.update(keys)
                heappush(self._untried, (min(new) + self._random.random() * 2, next(self._order), self._at, step))


@cache
def _ways_in(machine: Lifecycle, state: str) -> list[tuple[str, str]]:
    """Each other state that leads to this one, with its trigger."""
    return [(source, trigger) for source, trigger, dest in sorted(machine.moves()) if dest == state != source]


@cache
def _pattern(step: str) -> tuple[str, ...]:
    """A step's words, without the names of rows and bots."""
    words = step.split()
    return tuple("" if word in BOTS or (word[-1] in "0123456789+" and not word.isdigit()) else word for word in words)
