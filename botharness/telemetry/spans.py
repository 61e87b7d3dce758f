"""Stretches of time that end at a transition: a turn, a run, an ask's wait.

Each is read back from the journal when it ends, so nothing is held meanwhile and a restart loses none.
"""

from collections.abc import Collection

from attrs import frozen

from ..kernel.journal import Transition
from ..kernel.kernel import Kernel
from ..machines import MACHINES, admission, delivery, liveness, orchestrator, outbox
from ..values import ids

_MAX_STEPS = 128


@frozen
class _Kind:
    """It ends on a move into `rests`. `born` finds its first moment; without it, it began by leaving `rests`."""

    name: str
    rests: Collection[str]
    born: str | None = None


_KINDS = {
    "orchestrator": _Kind("orchestrator turn", (orchestrator.IDLE, orchestrator.RETIRED)),
    "liveness": _Kind("assignment run", (liveness.NEW, *liveness.AT_REST, liveness.STOPPED)),
    "ask": _Kind("open ask", MACHINES["ask"].final, "?"),
    "admission": _Kind(
        "attention", (*MACHINES["admission"].final, *admission.FOR_A_HUMAN), "SELECT event FROM admissions WHERE id = ?"
    ),
    "delivery": _Kind(
        "delivery",
        (*MACHINES["delivery"].final, delivery.UNCERTAIN, delivery.STRANDED),
        "SELECT request FROM intents WHERE id = ?",
    ),
    "outbox": _Kind(
        "send", (*MACHINES["outbox"].final, outbox.UNKNOWN_OUTCOME), "SELECT event FROM outbox WHERE id = ?"
    ),
}
_FAILED_STATES = ("error", "refused", "uncertain", "needs-repair", "halted", "failed", "unknown-outcome")
_FAILED_TRIGGERS = ("fail", "crash")


@frozen
class Stretch:
    """`steps` has the time, trigger and destination of each transition in it, oldest first."""

    name: str
    start: float
    steps: list[tuple[float, str, str]]
    failed: bool


def stretch_ended_by(kernel: Kernel, move: Transition) -> Stretch | None:
    kind = _KINDS[move.machine]
    if move.dest not in kind.rests or move.source in kind.rests:
        return None
    subject, start, steps = int(move.subject_id[1:]), None, []
    for at, trigger, source, dest in kernel.store.all(
        "SELECT at, trigger, source, dest FROM journal WHERE root = ? AND seq <= ? AND machine = ? AND subject = ?"
        f" ORDER BY seq DESC LIMIT {_MAX_STEPS}",
        (ids.number(ids.EVENT, move.root_id), move.seq, move.machine, subject),
    ):
        steps.append((at, trigger, dest))
        if source in kind.rests:
            start = at
            break
    if start is None and kind.born:
        start = kernel.store.value(f"SELECT at FROM events WHERE id = ({kind.born})", (subject,))
    start = start or (steps[-1][0] if steps else move.at)
    failed = move.dest in _FAILED_STATES or move.trigger in _FAILED_TRIGGERS
    return Stretch(kind.name, min(start, move.at), steps[::-1], failed)
