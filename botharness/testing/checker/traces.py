"""Traces: replaying one, and cutting one down to the steps that matter."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from attrs import frozen

from ...kernel.module import Module
from .model import Model, with_modules
from .steps import Violation
from .world import Saved

Trace = tuple[str, ...]


@frozen
class Failure:
    """A trace, and the promise that its last step breaks."""

    model: type[Model]
    trace: Trace
    violation: Violation


def replay(steps: Iterable[str], *, model: type[Model] = Model, modules: Sequence[type[Module]] = ()) -> Model:
    """Take these steps and drain, with every invariant checked. Raises `Violation`.

    A step that cannot be taken is an error, so that a test cannot pass by no longer reaching its subject.
    """
    world = with_modules(model, modules)()
    for step in steps:
        if not world.can(step):
            raise ValueError(f"`{step}` is not possible after {world.trace}. Possible: {list(world.possible())}")
        world.do(step)
    world.drain()
    return world


def fresh(model: type[Model]) -> Model:
    """A model at its start. It is the same object each time, which saves preparing every statement anew."""
    world, start = _shared(model)
    world.restore(start)
    world.trace, world.transcript = [], None
    return world


def attempt(steps: Iterable[str], model: type[Model], *, drain: bool = True) -> tuple[Trace, Violation | None]:
    """The steps that could be taken, passing over the others, and what they broke."""
    world = fresh(model)
    try:
        for step in steps:
            if world.can(step):
                world.do(step)
        if drain:
            world.drain()
    except Violation as violation:
        return tuple(world.trace), violation
    return tuple(world.trace), None


def shortest(failure: Failure) -> Failure:
    """The same promise broken by a trace from which no step, and no pair of steps, can be left out."""
    found = {failure.trace: failure.violation}

    def still_fails(steps: Sequence[str]) -> Trace | None:
        trace, violation = attempt(steps, failure.model)
        if violation is None or violation.invariant != failure.violation.invariant:
            return None
        found[trace] = violation
        return trace

    trace = shrink(failure.trace, still_fails)
    return Failure(failure.model, trace, found[trace])


def shrink(trace: Trace, keeps: Callable[[Sequence[str]], Trace | None], *, thorough: bool = True) -> Trace:
    """Cut steps for as long as `keeps` returns a shorter trace for what is left."""

    def cut(candidates: Iterable[Sequence[str]]) -> Trace | None:
        return next((kept for kept in map(keeps, candidates) if kept is not None and len(kept) < len(trace)), None)

    size = max(len(trace) // 2, 1)
    while True:
        start, before = len(trace) - size, trace
        while start >= 0:
            trace = cut(_without(trace, start, size)) or trace
            start = min(start, len(trace)) - size
        if size == 1 and trace == before:
            if not thorough or len(trace) > _PAIRS_UP_TO or not (shorter := cut(_without_pairs(trace))):
                return trace
            trace = shorter
        size = max(size // 2, 1)


_PAIRS_UP_TO = 24
_NUMBERED = {"create": "a", "dm": "m", "keyed_dm": "m"}


def _without(trace: Trace, start: int, size: int) -> Iterator[Sequence[str]]:
    head, tail = trace[:start], trace[start + size :]
    yield head + tail
    # Leaving out what made `a1` turns `a2` into `a1`.
    if size == 1 and (kind := _NUMBERED.get(trace[start].partition(" ")[0])):
        pattern = re.compile(rf"\b{kind}(\d+)")
        for gone in sorted({int(n) - 1 for step in tail for n in pattern.findall(step)} - {0}):
            kept = [step for step in tail if str(gone) not in pattern.findall(step)]
            yield head + tuple(_renumbered(step, pattern, kind, gone) for step in kept)


def _renumbered(step: str, pattern: re.Pattern[str], kind: str, gone: int) -> str:
    return pattern.sub(lambda match: f"{kind}{int(match[1]) - (int(match[1]) > gone)}", step)


def _without_pairs(trace: Trace) -> Iterator[Sequence[str]]:
    for second in range(len(trace)):
        for first in range(second):
            yield trace[:first] + trace[first + 1 : second] + trace[second + 1 :]


@cache
def _shared(model: type[Model]) -> tuple[Model, Saved]:
    world = model()
    return world, world.save()
