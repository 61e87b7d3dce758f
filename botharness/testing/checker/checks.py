"""The whole check: the tables, the stored traces, the three searches, and the coverage that they add up to."""

from collections.abc import Callable, Iterable, Sequence
from importlib.resources import files

from attrs import frozen

from ...kernel.module import Module
from . import scopes as known_scopes
from .coverage import Coverage, models
from .guided import GuidedSearch
from .model import Model, with_modules
from .searches import Explored, Progress, Sampled, explore, sample
from .steps import Scope
from .stories import explain
from .tables import flaws
from .traces import Failure, Trace, attempt, shortest
from .workshop import WorkshopModel

QUICK_RUNS, FULL_RUNS = 20, 500
QUICK_STEPS, FULL_STEPS = 12_000, 300_000

OnStage = Callable[[str, int | None], Progress]
"""Told the name and size of each stage as it begins. It returns what to tell of progress within it."""


@frozen(kw_only=True)
class Verdict:
    """What a check found. A stage after the first failure is not run.

    `searched` is what the searches reached by themselves, and `coverage` adds what the stored traces replay.
    """

    flaws: list[str]
    traces: int
    sampled: dict[str, Sampled]
    """By the name of the search."""
    explored: list[Explored]
    searched: Coverage
    coverage: Coverage
    failure: Failure | None

    @property
    def gaps(self) -> list[str]:
        """The edges that never fired, and the ways that a guard never went."""
        return [str(gap) for gap in (*self.coverage.unfired, *self.coverage.unheard)]

    def require(self) -> None:
        """Raise `AssertionError`, with the whole explanation, if a table is flawed or an invariant was broken."""
        problems = [*self.flaws, *([explain(self.failure)] if self.failure else [])]
        if problems:
            raise AssertionError("\n".join(problems))


def stored_traces() -> list[Trace]:
    """Short traces that together fire every edge and catch every mutant, so that neither is left to luck."""
    lines = files(__package__).joinpath("traces.txt").read_text(encoding="utf-8").splitlines()
    return [tuple(line.split("; ")) for line in lines if line and not line.startswith("#")]


def first_failure(traces: Iterable[Trace], model: type[Model], progress: Progress = lambda _: None) -> Failure | None:
    for steps in traces:
        trace, violation = attempt(steps, model)
        if violation:
            return Failure(model, trace, violation)
        progress(1)
    return None


def check(
    model: type[Model] = Model,
    *,
    modules: Sequence[type[Module]] = (),
    quick: bool = False,
    seed: int = 0,
    scopes: Sequence[Scope] | None = None,
    stage: OnStage = lambda _name, _size: lambda _: None,
) -> Verdict:
    """Check a model, with an application's `modules` if any. The same arguments give the same verdict.

    With modules, the coverage is that of their machines, and the scopes are made of their moves.
    """
    model = with_modules(model, modules)
    machines = models(model.modules)
    found = [flaw for machine in machines for flaw in flaws(machine)]
    traces, (runs, steps) = stored_traces(), (QUICK_RUNS, QUICK_STEPS) if quick else (FULL_RUNS, FULL_STEPS)
    if scopes is None:
        scopes = known_scopes.own(quick=quick) if model.modules else known_scopes.QUICK if quick else known_scopes.FULL
    coverage, searched = Coverage(machines), Coverage(machines)
    searches: dict[str, Callable[[str], Sampled]] = {
        "Random search": lambda name: sample(model, runs=runs, seed=seed, progress=stage(name, runs)),
        "Guided search": lambda name: GuidedSearch(model, seed, searched).run(steps, stage(name, steps)),
    }
    if model.modules:
        steps //= 4  # An application's machines are small beside the runtime's.
    elif model is Model:
        searches["Random search, with an application"] = lambda name: sample(
            WorkshopModel, runs=runs // 2, seed=seed, progress=stage(name, runs // 2)
        )
    sampled, explored = {}, []
    with coverage.recording():
        if failure := first_failure(traces, model, stage("Stored traces", len(traces))):
            failure = shortest(failure)
    with searched.recording():
        for name, search in searches.items():
            if failure is None:
                sampled[name] = search(name)
                failure = sampled[name].failure
        for scope in scopes:
            if failure is None:
                explored.append(explore(scope, model, progress=stage(f"Exhausting: {scope.name}", None)))
                failure = explored[-1].failure
    coverage.seen |= searched.seen
    return Verdict(
        flaws=found,
        traces=len(traces),
        sampled=sampled,
        explored=explored,
        searched=searched,
        coverage=coverage,
        failure=failure,
    )
