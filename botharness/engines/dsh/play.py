"""One turn on the runtime. DSH runs the loop; what enters each step, and what each call does, is decided here."""

import json
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

from attrs import frozen

from ...errors import Refused, invalid
from ...items import Item
from ...text import clip, well_formed
from ...tools.base import TOOLS, Tool, parse_tool
from ...wire import converter, result_json
from ..prompts import (
    SHOWN_ASKS,
    SUBAGENT_PROMPT,
    Undecided,
    offered_schema,
    render_input,
    render_recap,
    render_result,
    role_prompt,
)
from ..protocol import Delivery, Role, SubagentChanged, TokensUsed
from ..turn import Turn
from ..workspace import WORKSPACE_TOOLS, call_workspace_tool, workspace_tools
from .messages import (
    Call,
    CallResult,
    Equipment,
    Question,
    Said,
    SessionSpec,
    Step,
    StepInput,
    Subagent,
    Task,
    ToolSpec,
    Used,
)
from .runtime import Runtime
from .settings import ApiKey, Settings, explain

_LOGGED_CHARS = 4000
_RECAPPED = 4


class _RuntimeTool(Tool[Any]):
    __slots__ = ()
    registry: ClassVar[dict[str, Any]] = {}


@frozen
class RunSubagent(_RuntimeTool):
    """Have a subagent do part of your work in your Workspace, and wait for its answer. Several can run at once."""

    task: Annotated[str, "All that it needs to know: it sees none of your history."]


class Play:
    def __init__(self, turn: Turn, settings: Settings, key: ApiKey) -> None:
        self._turn = turn
        self._settings = settings
        self._key = key
        self._other_models = settings.models[1:]
        self._undecided = Undecided(turn.items, turn.committed)
        self._note: str | None = None
        """Words of ours that lead the next step's input."""
        self._opened = False
        self._words = ""
        self._steps = self._tokens = 0
        self._subagents: dict[str, str] = {}

    async def on(self, runtime: Runtime) -> str:
        """Play the turn, and return the agent's last words. Raises `Refused` and `RuntimeLost`."""
        spec = self._spec()
        try:
            while True:
                ended = await runtime.play(self._turn.session_id, spec, self._answer)
                if ended.code != "completed":
                    raise explain(ended, self._settings)
                self._note = None if self._turn.ended else self._undecided.reminder(self._words)
                if self._note is None:
                    return self._words
        finally:
            for id, label in list(self._subagents.items()):
                self._announce(Subagent(id, label, running=False))

    def _spec(self) -> SessionSpec:
        session, models = self._turn.session, self._settings.models
        if session.model not in (None, *models):
            raise Refused("unknown-model", f"{session.model!r} is not among this engine's `models`. Add it there.")
        usable = {"models": bool(self._other_models), "workspaces": bool(self._turn.workspaces)}
        hosts = [_offer(TOOLS[name], offered_schema(name, session, **usable)) for name in session.tools]
        workspace = tuple(map(_offer, workspace_tools(session.workspace)))
        delegation = [_offer(RunSubagent)] if session.role is Role.ASSIGNMENT else []
        prompt = self._key.hidden_in(role_prompt(session, instructions=self._settings.instructions))
        main = Equipment(prompt, (*hosts, *workspace, *delegation))
        return SessionSpec(session.model or models[0], main, Equipment(SUBAGENT_PROMPT, workspace))

    async def _answer(self, question: Question) -> StepInput | CallResult | None:
        match question:
            case Step():
                return await self._step(question)
            case Call():
                return await self._call(question)
            case Subagent():
                self._announce(question)
            case Used(input_tokens, output_tokens):
                self._tokens += input_tokens + output_tokens
                self._turn.port.emit(TokensUsed(self._turn.session_id, input_tokens, output_tokens))
            case Said(text) if text.strip():
                self._words = self._key.hidden_in(well_formed(text.strip()))
                await self._turn.port.record("said", [clip(self._words, _LOGGED_CHARS)])
        return None

    async def _step(self, step: Step) -> StepInput:
        self._count_step()
        turn = self._turn
        if step.subagent_id:
            await turn.port.ensure_running()
            return StepInput()
        opening, self._opened = not self._opened, True
        items: Sequence[Item]
        if not opening:
            items = await turn.step()
            self._undecided.add(items)
        elif turn.session.role is Role.ASSIGNMENT:
            items = await self._since(step.last_item)
        else:
            items = turn.items
        text = self._with_standing_facts(items, opening) if opening or step.compacted else render_input(items)
        text, self._note = "\n\n".join(filter(None, [self._note, text])), None
        return StepInput(self._key.hidden_in(text), items[-1].id if items else None)

    def _count_step(self) -> None:
        if self._steps >= (cap := self._settings.max_steps):
            raise Refused("step-limit", f"The turn took all its {cap:,} steps. Resume it, or raise max_steps.")
        if self._tokens >= (cap := self._settings.max_tokens):
            raise Refused("token-limit", f"The turn used all its {cap:,} tokens. Resume it, or raise max_tokens.")
        self._steps += 1

    async def _since(self, last_item: str | None) -> list[Item]:
        """The requests that DSH's history lacks: this turn's, led by any whose turn was cut off before DSH got them."""
        port, wanted = self._turn.port, len(self._turn.items) + 1
        if last_item is None and (await port.recall("tool", 1) or await port.recall("said", 1)):
            # The Session has worked, so DSH's log is gone, as after a restore. Old requests must not look new.
            begun = [item for item in await self._entered(wanted + _RECAPPED) if item not in self._turn.items]
            self._note = render_recap([render_input(begun)])
            return list(self._turn.items)
        while True:
            items = await self._entered(wanted)
            ids = [item.id for item in items]
            if last_item in ids:
                return items[ids.index(last_item) + 1 :]
            if len(items) < wanted:
                return items
            wanted *= 2

    async def _entered(self, deliveries: int) -> list[Item]:
        entered = await self._turn.port.recall("input", deliveries)
        return [item for text in entered for item in converter.structure(json.loads(text), Delivery).items]

    def _with_standing_facts(self, items: Sequence[Item], opening: bool) -> str:
        """With an Orchestrator's open asks and grants, which a summary of its history might leave out."""
        turn = self._turn
        return render_input(
            items,
            open_asks=turn.port.open_asks(SHOWN_ASKS + 1),
            workspaces=turn.workspaces,
            models=self._other_models if turn.session.role is Role.ORCHESTRATOR else None,
            recovery=opening and turn.recovery,
            committed=turn.committed if opening else (),
        )

    async def _call(self, call: Call) -> CallResult:
        turn, port = self._turn, self._turn.port
        try:
            if turn.ended:
                raise Refused("turn-ended", "Your turn had already ended, so this call was not run.")
            arguments = _arguments(call)
            if call.name == RunSubagent.tool_name:
                tool = parse_tool(call.name, arguments, RunSubagent.registry)
                assert isinstance(tool, RunSubagent)
                await port.ensure_running()
                return CallResult(task=Task(clip(tool.task, 80), tool.task))
            if call.name in WORKSPACE_TOOLS:
                await port.record("tool", [self._key.hidden_in(f"{call.name}({clip(call.arguments, 400)})")])
                await port.ensure_running()
                grant = await port.workspace_grant()
                result = await call_workspace_tool(call.name, arguments, grant=grant, profile=port.profile_folder)
            elif call.subagent_id:
                raise Refused("unknown-tool", f"A subagent has no tool named {call.name}.")
            else:
                result = await turn.call_json(call.name, arguments)
                self._undecided.note(call.name, arguments, result)
        except Refused as refusal:
            result = result_json(refusal)
        return CallResult(self._key.hidden_in(render_result(result)), ends_turn=turn.ended)

    def _announce(self, subagent: Subagent) -> None:
        id, label = subagent.subagent_id, subagent.label
        if subagent.running:
            self._subagents[id] = label
        else:
            del self._subagents[id]
        self._turn.port.emit(SubagentChanged(self._turn.session_id, id, subagent.running, label=label))


def _arguments(call: Call) -> object:
    try:
        return json.loads(call.arguments)
    except RecursionError:
        raise invalid("arguments", "are nested too deeply") from None


def _offer(tool: type[Tool[Any]], schema: dict[str, Any] | None = None) -> ToolSpec:
    return ToolSpec(tool.tool_name, tool.description(), schema or tool.json_schema(), delegates=tool is RunSubagent)
