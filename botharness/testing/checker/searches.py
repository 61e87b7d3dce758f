"""Two searches over one model: Hypothesis's random one, and a breadth-first one that can exhaust a scope."""

from collections import deque
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

import hypothesis
from attrs import frozen
from hypothesis.stateful import run_state_machine_as_test

from .fingerprint import fingerprint
from .model import Model
from .steps import Scope, Violation
from .traces import Failure, Trace, fresh, shortest

Progress = Callable[[int], object]
"""Told how many more runs or states are done."""


@frozen
class Sampled:
    """What a search that is not exhaustive did, and found."""

    runs: int
    steps: int
    failure: Failure | None


@frozen
class Explored:
    """What an exhaustive search found. `depth` is the longest of the shortest traces to each state."""

    scope: Scope
    states: int
    transitions: int
    depth: int
    exhausted: bool
    failure: Failure | None


def sample(model: type[Model] = Model, *, runs: int, seed: int, progress: Progress = lambda _: None) -> Sampled:
    """Have Hypothesis run the model. A failure is cut down here, by steps, which are finer than its rules."""
    traces: list[list[str]] = []
    failures: list[Failure] = []

    def begin() -> Model:
        world = model()
        traces.append(world.trace)
        world.on_violation = lambda violation: failures.append(Failure(model, tuple(world.trace), violation))
        progress(1)
        return world

    settings = hypothesis.settings(
        max_examples=runs,
        stateful_step_count=25,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    try:
        factory: Any = hypothesis.seed(seed)(begin)
        run_state_machine_as_test(factory, settings=settings)
    except Violation:
        if not failures:  # It came from a plain Hypothesis rule of a subclass, which leaves no trace.
            raise
        return Sampled(len(traces), sum(map(len, traces)), shortest(failures[0]))
    return Sampled(len(traces), sum(map(len, traces)), None)


def explore(
    scope: Scope, model: type[Model] = Model, *, max_states: int = 2_000_000, progress: Progress = lambda _: None
) -> Explored:
    """Visit every state of a scope, nearest first. So a failure's trace is the shortest there is within it."""
    for pattern in scope.budget:
        if pattern.partition(" ")[0] not in model.moves:
            raise ValueError(f"The budget has `{pattern}`, which begins with no move. Moves: {', '.join(model.moves)}")
    world, budget = fresh(model), tuple(scope.budget.values())
    charged_to = _accounts(scope)
    names = [name for name, move in model.moves.items() if move.free or name in {p.split()[0] for p in scope.budget}]
    free = [name for name in names if model.moves[name].free]
    seen = {(fingerprint(world), budget)}
    frontier: deque[tuple[Any, tuple[int, ...], Trace]] = deque([(world.save(), budget, ())])
    transitions = depth = 0

    def affordable(budget: tuple[int, ...]) -> Iterator[tuple[str, tuple[int, ...]]]:
        for step in list(world.possible(*names)):
            if (n := charged_to(step)) is None:
                if model.moves[step.partition(" ")[0]].free:
                    yield step, budget
            elif budget[n]:
                yield step, (*budget[:n], budget[n] - 1, *budget[n + 1 :])

    while frontier and len(seen) < max_states:
        saved, budget, trace = frontier.popleft()
        world.restore(saved)
        for n, (step, left) in enumerate(list(affordable(budget))):
            if n:
                world.restore(saved)
            transitions += 1
            try:
                world.take(step)
                if len(world.db.assignments) > scope.assignments or (key := (fingerprint(world), left)) in seen:
                    continue
                world.check()
                if not any(world.possible(*free)):
                    world.drain()
            except Violation as violation:
                failure = Failure(model, (*trace, step), violation)
                return Explored(scope, len(seen), transitions, len(trace) + 1, False, failure)
            seen.add(key)
            frontier.append((world.save(), left, (*trace, step)))
            depth = len(trace) + 1
            progress(1)
        world.trace.clear()
    return Explored(scope, len(seen), transitions, depth, not frontier, None)


def _accounts(scope: Scope) -> Callable[[str], int | None]:
    @cache
    def charged_to(step: str) -> int | None:
        return next((n for n, pattern in enumerate(scope.budget) if fnmatchcase(step, pattern)), None)

    return charged_to
