"""The agent of the conformance kit. An engine that runs no Python agents supplies one that behaves alike."""

import re
from enum import StrEnum

from ..engines.turn import Turn

LAST_WORDS = "That is all. 再见 🙂"


class Cue(StrEnum):
    """What the puppet is to do next. It comes as the `text` of the result of `inbox_read`."""

    STEP = "step"
    """Take a step, and ask for the next cue."""
    SAY = "say"
    """End the turn with `LAST_WORDS`."""
    FAIL = "fail"
    """End the turn with an error."""
    REPORT = "report"
    """Call `report_to_orchestrator`, whose result ends the turn."""


def marks_in(text: str) -> list[str]:
    """The names in double brackets. The text of each of the kit's items holds one."""
    return re.findall(r"\[\[([\w-]+)\]\]", text)


async def puppet(turn: Turn) -> str | None:
    """Call `inbox_read` with the marks of the new input as its `id`, and follow the cue. A refusal means `step`."""
    items = turn.items
    while True:
        seen = " ".join(mark for item in items for mark in marks_in(item.text))
        match (await turn.call_json("inbox_read", {"id": seen})).get("text"):
            case Cue.SAY:
                return LAST_WORDS
            case Cue.FAIL:
                raise RuntimeError("The puppet was cued to fail.")
            case Cue.REPORT:
                await turn.call_json("report_to_orchestrator", {"state": "completed", "summary": "Done."})
                return None
        items = await turn.step()
