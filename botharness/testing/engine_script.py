"""The scripted agent of the conformance kit. An engine that runs no Python agents supplies one that behaves alike."""

import re
from enum import StrEnum

from ..engines.turn import Turn

LAST_WORDS = "That is all. 再见 🙂"


class Cue(StrEnum):
    """An instruction to the scripted agent. It comes as the `text` of the result of `inbox_read`."""

    STEP = "step"
    """Take a step, and call again."""
    SAY = "say"
    """End the turn with `LAST_WORDS`."""
    FAIL = "fail"
    """End the turn with an error."""
    REPORT = "report"
    """Call `report_to_orchestrator`, whose result ends the turn."""


def marks_in(text: str) -> list[str]:
    """Return the names in double brackets. The text of each of the kit's items holds one."""
    return re.findall(r"\[\[([\w-]+)\]\]", text)


async def puppet(turn: Turn) -> str | None:
    """Run a scripted turn: call `inbox_read` with the new input's marks, and obey the `Cue`. A refusal means `step`."""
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
