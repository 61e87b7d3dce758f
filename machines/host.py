"""A Host's own life: what it takes and what it starts, from opening a profile to closing it.

It is the one lifecycle that is not stored, since it ends with its process. The other machines' guards ask it whether a
turn may start, and whether anything may be sent.
"""

from enum import StrEnum
from typing import Protocol

from .lifecycle import STAY, Edge, Ignore, Lifecycle, Refusal, Stateful


class HostState(StrEnum):
    """The states of a Host."""

    OPENING = "opening"
    RUNNING = "running"
    PAUSED = "paused"
    DRAINING = "draining"
    CLOSING = "closing"
    CLOSED = "closed"


OPENING, RUNNING, PAUSED, DRAINING, CLOSING, CLOSED = HostState
OPEN = (OPENING, RUNNING, PAUSED)
ENDING = (DRAINING, CLOSING, CLOSED)
STARTS_TURNS = (RUNNING,)
WORKS = (RUNNING, DRAINING)
"""In these it delivers, sends, and rings timers."""


class HostModel(Stateful, Protocol):
    """The guards and actions that the table names."""

    def is_restored(self) -> bool:
        """Is the profile a restored backup, which no Human has resumed?"""

    def lift_pause(self) -> None: ...


# fmt: off
HOST = Lifecycle(
    "host", states=HostState, initial=OPENING, final=CLOSED, model=HostModel,
    rules=[
        # start: what the last Host left is reconciled, and the application has prepared this one.
        Edge("start",      OPENING, PAUSED,  when="is_restored"),
        Edge("start",      OPENING, RUNNING),
        Ignore("start",    (RUNNING, PAUSED, *ENDING)),
        Edge("resume",     OPENING, STAY,    then="lift_pause"),
        Edge("resume",     PAUSED,  RUNNING),
        Ignore("resume",   (RUNNING, *ENDING)),

        Ignore("command",  OPEN),
        Refusal("command", ENDING, "host-closed", "The Host is closed. Open the profile again."),

        # wind_down: running turns get their grace. cut_off: they are cancelled. close: the last commit is made.
        Edge("wind_down",   RUNNING, DRAINING),
        Edge("wind_down",   PAUSED,  CLOSING),
        Ignore("wind_down", (OPENING, *ENDING)),
        Edge("cut_off",     (*OPEN, DRAINING), CLOSING),
        Ignore("cut_off",   (CLOSING, CLOSED)),
        Edge("close",       CLOSING, CLOSED),
        Ignore("close",     (*OPEN, DRAINING, CLOSED)),
    ],
)
# fmt: on
