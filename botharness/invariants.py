"""The invariants that a stored profile can be held to, with no engine and no Host.

Each module declares the queries for its own rows. None uses a guard, a machine's table or a derived
column that it does not also check, so a fault in those cannot hide itself. Each reads a table once
or follows an index, so the time grows with the profile and no faster.
"""

from collections.abc import Iterator
from itertools import islice

from attrs import frozen

from .kernel.kernel import Kernel

INVARIANTS = {
    1: "No admission takes the Assignments that hold a slot above the limit in force.",
    2: "An Assignment has one unsettled ask or none, and an ask is answered only once the engine took the answer.",
    3: "The engine takes each intent once or never, and the Host's record of which matches the Session log.",
    4: "Two turns of one Session never overlap.",
    5: "One Attention Unit is worth one wake or none, and only a turn's input or a read observes it.",
    6: "A stopped Session is sent nothing new, and what it still reports wakes nobody.",
    7: "Two unstopped Sessions of a scope never share a Continuity Key.",
    8: "A refusal leaves only its audit line behind, and a stored Source Event is never rewritten.",
    9: "The Orchestrator hears back about each waking request, by a report, an ask or a notice.",
    10: "Left alone, the system comes to rest with nothing due and every slot free.",
    11: "The Outbox repeats a send only if that cannot double it, and sends nothing under a revoked grant.",
    12: "Bots that keep answering each other are stopped, whatever their prompts say.",
    13: "A Session is shown, and can read or address, only what belongs to its scope.",
}


@frozen
class Breach:
    """A broken invariant: its number, or the name of the application's module; what breaks it; and how."""

    invariant: int | str
    subject: str
    problem: str

    def __str__(self) -> str:
        return f"{self.subject} {self.problem}"


def breaches(kernel: Kernel, *, limit: int = 20) -> Iterator[Breach]:
    """What the profile breaks, with at most `limit` rows for each invariant. Call it inside one snapshot."""
    for module in kernel.modules:
        for invariant in module.invariants:
            find = invariant.find
            if isinstance(find, str):
                subjects = [row[0] for row in kernel.store.all(find)[:limit]]
            else:
                subjects = list(islice(find(module), limit))
            yield from (Breach(invariant.number or module.name, str(each), invariant.problem) for each in subjects)
