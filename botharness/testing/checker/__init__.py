"""The model checker: the real kernel, machines and SQLite, under a simulated engine, provider and clock.

world, engine     the kernel, and plain data for all that surrounds it
moves/            all that can happen
oracles/          what must come of it
model             the Hypothesis state machine that joins them
stepping, commits the Host's own driver and batcher, run a step at a time
searches, tables  the random search, the exhaustive one, and the static checks
guided, landmarks the search that aims at the edges which have not fired
coverage, mutants proof that the searches reach every edge, and that the oracles bite
"""

from ...errors import needs_extra

with needs_extra("testing"):
    import hypothesis  # noqa: F401

from .checks import Verdict, check
from .model import Model
from .searches import explore, sample
from .steps import Scope, Violation, invariant, move
from .stories import explain
from .traces import replay

__all__ = [
    "Model",
    "Scope",
    "Verdict",
    "Violation",
    "check",
    "explain",
    "explore",
    "invariant",
    "move",
    "replay",
    "sample",
]
