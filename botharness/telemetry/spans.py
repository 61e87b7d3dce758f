"""Spans of time that end at a transition: a turn, a run, an ask's wait.

Each is read back from the journal when it ends, so nothing is held meanwhile and a restart loses none.
"""

from attrs import frozen

from ..kernel.journal import Transition
from ..kernel.kernel import Kernel
from ..values import ids

_MAX_STEPS = 128
_FAILED_TRIGGERS = ("fail", "crash")


@frozen
class FinishedSpan:
    """A span that has just ended. `steps` has the time, trigger and destination of each transition in it, in order."""

    name: str
    start: float
    steps: list[tuple[float, str, str]]
    failed: bool


def span_ended_by(kernel: Kernel, move: Transition) -> FinishedSpan | None:
    """The span that a move into a state of rest ends. It began when its row last left one, or was born."""
    table = kernel.tables[move.machine]
    outline, lifecycle = table.row_type.outline, table.row_type.lifecycle
    rests = outline.rests or lifecycle.final
    if move.dest not in rests or move.source in rests:
        return None
    start, steps = None, []
    for line in kernel.journal.leading_to(move, _MAX_STEPS):
        steps.append((line.at, line.trigger, line.dest))
        if line.source in rests:
            start = line.at
            break
    if (
        start is None
        and (row := table.get(ids.number_in(move.subject_id)))
        and (event := kernel.events.get(row.born_with))
    ):
        start = event.at
    start = start or (steps[-1][0] if steps else move.at)
    failed = move.dest in outline.troubles or move.trigger in _FAILED_TRIGGERS
    return FinishedSpan(outline.span or lifecycle.name, min(start, move.at), steps[::-1], failed)
