"""The rules of a turn that a model takes, whichever loop runs it. Nothing here needs an extra."""

import json
from collections.abc import Collection, Sequence
from typing import Annotated, Any

from attrs import define, frozen

from ..agents.workspace import WriteFile, call_workspace_tool
from ..errors import Refused, invalid
from ..tools.base import Tool, by_name, parse_tool
from ..values.items import Item
from ..values.wire import converter
from .credentials import HIDDEN
from .prompts import SHOWN_ASKS, render_input
from .protocol import Delivery, Role, TokensUsed
from .turn import Turn, TurnPort


@frozen
class RunSubagent(Tool[Any]):
    """Hand a large part of your work to a subagent, and get its answer. It has your tools, and can ask no one.
    Several calls run side by side."""

    task: Annotated[str, "The whole task. The subagent sees nothing else."]


def subagent_task(arguments: object) -> str:
    tool = parse_tool(RunSubagent.tool_name, arguments, by_name(RunSubagent))
    assert isinstance(tool, RunSubagent)
    return tool.task


@define
class TurnBudget:
    """The steps and tokens that one turn may spend, with its subagents."""

    turn: Turn
    max_steps: int
    max_tokens: int
    steps: int = 0
    tokens: int = 0

    def take_step(self) -> None:
        """Call this before each request. Raises `Refused` at a cap."""
        for used, cap, what in (self.steps, self.max_steps, "step"), (self.tokens, self.max_tokens, "token"):
            if used >= cap:
                raise Refused(
                    f"{what}-limit",
                    f"The turn reached its cap of {cap:,} {what}s. Send a request to carry on, or raise max_{what}s.",
                )
        self.steps += 1

    def spend(self, input_tokens: int, output_tokens: int) -> None:
        self.tokens += input_tokens + output_tokens
        self.turn.port.emit(TokensUsed(self.turn.session_id, input_tokens, output_tokens))


async def entered_items(port: TurnPort, deliveries: int) -> list[Item]:
    """Return the items of the last `deliveries` that entered the Session's turns, oldest first."""
    records = await port.recall("input", deliveries)
    return [item for record in records for item in converter.structure(json.loads(record), Delivery).items]


async def unseen_items(turn: Turn, last_seen: str | None) -> Sequence[Item]:
    """Return the turn's items, after any that an earlier turn received but was cut off before showing the model.

    `last_seen` is the id of the last item in the model's history.
    """
    if turn.session.role is Role.ORCHESTRATOR:
        return turn.items  # The Host itself brings back the others.
    wanted = len(turn.items) + 1
    while True:
        items = await entered_items(turn.port, wanted)
        ids = [item.id for item in items]
        if last_seen in ids:
            missed = items[ids.index(last_seen) + 1 :]
            break
        if len(items) < wanted:
            # A copy of a live profile can hold a history that is ahead of the Session log, and so lacks nothing.
            missed = items if last_seen is None else []
            break
        wanted *= 2
    return list({item.id: item for item in (*missed, *turn.items)}.values())


def with_standing_facts(turn: Turn, items: Sequence[Item], models: Collection[str], *, opening: bool = True) -> str:
    """Render `items`. For an Orchestrator, add the open asks, grants and models, as its history may have lost them."""
    if turn.session.role is Role.ASSIGNMENT:
        return render_input(items)
    return render_input(
        items,
        open_asks=turn.port.open_asks(SHOWN_ASKS + 1),
        workspaces=turn.workspaces,
        models=models,
        recovery=opening and turn.recovery,
        committed=turn.committed if opening else (),
        posted=turn.posted if opening else (),
    )


async def use_workspace(port: TurnPort, name: str, arguments: object) -> dict[str, Any]:
    """Call a Workspace tool under the grant now in force. Raises `Refused`."""
    await port.ensure_running()
    if name == WriteFile.tool_name and HIDDEN in str(arguments):
        raise invalid("text", f"would put {HIDDEN} in place of a real credential. Change the file with edit_file")
    return await call_workspace_tool(name, arguments, grant=await port.workspace_grant(), profile=port.profile_folder)
