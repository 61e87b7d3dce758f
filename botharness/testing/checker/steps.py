"""The vocabulary of a check: moves, the steps made of them, invariants, and the scope that bounds a search."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from attrs import field, frozen

from ...invariants import INVARIANTS

Method = TypeVar("Method", bound=Callable[..., None])
Options = Callable[[Any], Iterable[str]]

_OPTIONAL = re.compile(r"\[([^]]*\{(\w+)\}[^]]*)\]")


class Violation(AssertionError):
    """A broken promise. `invariant` is one of the numbered invariants, or the name of another promise."""

    def __init__(self, invariant: int | str, problem: str) -> None:
        super().__init__(invariant, problem)
        self.invariant = invariant
        self.problem = problem

    @property
    def promise(self) -> str:
        number = self.invariant
        return f"Invariant {number}: {INVARIANTS[number]}" if isinstance(number, int) else number

    def __str__(self) -> str:
        return f"{self.promise}\n{self.problem}"


def require(holds: object, invariant: int | str, problem: str) -> None:
    if not holds:
        raise Violation(invariant, problem)


@frozen
class MoveSpec:
    """One thing that can happen. A step is its name and one of its options, such as `create ada m1`."""

    name: str
    options: Options
    weight: float
    free: bool
    method: Callable[..., None]

    def describe(self, arguments: list[str]) -> str:
        bound = inspect.signature(self.method).bind(None, *arguments)
        bound.apply_defaults()
        template = (inspect.getdoc(self.method) or self.name).partition("\n")[0]
        given = _OPTIONAL.sub(lambda part: part[1] if bound.arguments[part[2]] else "", template)
        return given.format(**bound.arguments)


def move(options: Options = lambda _: [""], *, weight: float = 1, free: bool = False) -> Callable[[Method], Method]:
    """Make a method a move. The first line of its docstring, formatted with its arguments, is how a trace reads.

    A part of that line in square brackets is left out if its argument is empty.
    `options` lists the ways in which it can be made now, each as its arguments joined by spaces.
    `weight` is how often the random search picks it. A `free` move is one that must happen sooner or
    later: it needs no budget, and draining makes it.
    """

    def mark(method: Method) -> Method:
        method.__dict__["move"] = MoveSpec(method.__name__, options, weight, free, method)
        return method

    return mark


def invariant(method: Method) -> Method:
    """Have a method run after every step. It fails by raising `AssertionError`."""
    method.__dict__["invariant"] = True
    return method


@frozen(kw_only=True)
class Scope:
    """What an exhaustive search may do, beside the free moves.

    `budget` maps a pattern of steps, such as `create ada m?`, to how many of them one trace may hold.
    """

    name: str
    budget: Mapping[str, int] = field(hash=False)
    assignments: int = 2
