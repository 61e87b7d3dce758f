"""Runs the model checker in a terminal: a progress bar while it works, then a table of what it found."""

import secrets
from collections.abc import Iterator, Sequence
from tempfile import TemporaryDirectory

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

from ..errors import needs_extra
from ..kernel.module import Module
from ..testing.checker import Verdict, check, explain, searches

with needs_extra("testing"):
    from hypothesis.configuration import set_hypothesis_home_dir

_RESULTS = {True: "[green]ok[/]", False: "[bold red]FAILED[/]"}


def run(*, quick: bool, seed: int | None, modules: Sequence[type[Module]]) -> bool:
    """Whether all is well."""
    seed = (0 if quick else secrets.randbelow(1_000_000)) if seed is None else seed
    errors = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with (
        Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar,
        TemporaryDirectory() as cache,
    ):

        def stage(name: str, size: int | None) -> searches.Progress:
            for finished in bar.task_ids:
                bar.remove_task(finished)
            task = bar.add_task(name, total=size)
            return lambda done: bar.advance(task, done)

        set_hypothesis_home_dir(cache)  # Or it would leave one in the working folder.
        try:
            verdict = check(modules=modules, quick=quick, seed=seed, stage=stage)
        finally:
            set_hypothesis_home_dir(None)
    rows = list(_rows(verdict, seed))
    table = Table("Check", "Covered", "Result", box=box.SIMPLE_HEAD)
    for name, covered, passed in rows:
        table.add_row(name, covered, _RESULTS[passed])
    console = Console()
    console.print(table)
    problems = [explain(verdict.failure)] if verdict.failure else [f"Never seen: {gap}" for gap in verdict.gaps]
    if modules and verdict.gaps and not verdict.failure:
        problems.append("If these need other values, put rows, payloads or tool calls in the module's `examples`.")
    for problem in (*verdict.flaws, *problems):
        console.out(problem, highlight=False)
    return all(passed for _, _, passed in rows)


def _rows(verdict: Verdict, seed: int) -> Iterator[tuple[str, str, bool]]:
    machines = verdict.coverage.machines
    pairs = sum(len(machine.states) * len(machine.triggers) for machine in machines)
    yield (
        "Tables",
        f"{len(machines)} machine{'s' * (len(machines) > 1)}, {pairs} pairs of state and trigger",
        not verdict.flaws,
    )
    yield "Stored traces", f"{verdict.traces} traces", bool(verdict.sampled)
    for name, sampled in verdict.sampled.items():
        yield name, f"{sampled.runs:,} runs, {sampled.steps:,} steps, seed {seed}", not sampled.failure
    for search in verdict.explored:
        extent = "exhausted" if search.exhausted else "not exhausted"
        covered = f"{search.states:,} states, depth {search.depth}, {extent}"
        yield f"Scope: {search.scope.name}", covered, not search.failure
    if not verdict.failure:
        edges, guards, both = (
            len(verdict.coverage.edges),
            len(verdict.coverage.answers) // 2,
            (verdict.searched, verdict.coverage),
        )
        searched, fired = (edges - len(each.unfired) for each in both)
        yield "Edges", f"{searched} of {edges} reached by the searches, {fired} with the stored traces", fired == edges
        searched, heard = (guards - len({gap[:2] for gap in each.unheard}) for each in both)
        covered = f"{searched} of {guards} seen both ways by the searches, {heard} with the stored traces"
        yield "Guards", covered, heard == guards
