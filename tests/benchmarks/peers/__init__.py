"""The round trip, written for each runtime that `round_trip` compares.

    1. The Orchestrator gets a message, and starts an Assignment.
    2. The Assignment asks a question.
    3. The Orchestrator answers it.
    4. The Assignment reports.
    5. The Orchestrator replies.

Each form is an async context manager of a folder and the bots' names, and gives a `Runtime`.
"""

from collections.abc import Callable

from attrs import frozen

QUESTION = "Which colour?"
ANSWER = "blue"


def outcome(task, answer):
    """The report and the reply. It names the task, so a reply that reaches the wrong caller is caught."""
    return f"{task}: done in {answer}."


@frozen
class Runtime:
    """`trip(bot, task)` returns the reply. If it is not async, each bot calls it on a thread of its own.

    `pragmas()` gives (journal_mode, synchronous) for each connection that writes.
    `settle()` waits for any work that goes on after a reply, so that it is counted.
    """

    trip: Callable
    pragmas: Callable
    settle: Callable | None = None


def pragmas_of(connection):
    return tuple(connection.execute(f"PRAGMA {name}").fetchall()[0][0] for name in ("journal_mode", "synchronous"))
