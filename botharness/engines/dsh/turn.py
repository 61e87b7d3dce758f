"""The Python side of a turn on DSH. DSH runs the loop, and asks here for each step's input and each call's result."""

import json
from collections.abc import Sequence

from ...agents.workspace import WORKSPACE_TOOLS, workspace_tools
from ...errors import Refused, invalid
from ...values.items import Item
from ...values.sessions import ToolSpec
from ...values.text import clip, well_formed
from ...values.wire import result_json
from .. import model_turn, prompts
from ..credentials import Credentials
from ..model_turn import RunSubagent
from ..prompts import offered_tools
from ..protocol import Role, SubagentChanged
from ..turn import Turn
from . import messages
from .runtime import Runtime
from .settings import Settings, explain

_LOGGED_CHARS = 4000
_RECAPPED = 4
_NORMAL_ENDS = ("completed", "SILENT")


class DshTurn:
    """One turn on the DSH runtime, which answers the plugin's requests until the turn ends."""

    def __init__(self, turn: Turn, settings: Settings, credentials: Credentials) -> None:
        self._turn = turn
        self._settings = settings
        self._credentials = credentials
        self._other_models = settings.models[1:]
        self._undecided = prompts.UndecidedItems(turn.items, turn.committed)
        self._note: str | None = None
        """A note from us that goes before the next step's input."""
        self._opened = False
        self._words = ""
        self._budget = model_turn.TurnBudget(turn, settings.max_steps, settings.max_tokens)
        self._subagents: dict[str, str] = {}

    async def run(self, runtime: Runtime) -> str:
        """Run the turn, and return the agent's last words. Raises `Refused` and `RuntimeLost`."""
        spec = self._spec()
        try:
            while True:
                ended = await runtime.run_turn(self._turn.session_id, spec, self._answer)
                if ended.code == "BAD_CALL":
                    # DSH has dropped the whole answer, so there is no call for this to be the result of.
                    refusal = invalid("arguments", "must be one whole JSON object. No call in your last answer was run")
                    self._note = prompts.render_result(result_json(refusal))
                    continue
                if ended.code not in _NORMAL_ENDS:
                    raise explain(ended, self._settings, self._credentials)
                self._note = None if self._turn.ended else self._undecided.reminder(self._words)
                if self._note is None:
                    return self._words
        finally:
            for id, label in list(self._subagents.items()):
                self._announce(messages.SubagentStatus(id, label, running=False))

    def _spec(self) -> messages.SessionSpec:
        session, models = self._turn.session, self._settings.models
        if session.model not in (None, *models):
            raise Refused("unknown-model", f"{session.model!r} is not among this engine's `models`. Add it there.")
        hosts = map(_offer, offered_tools(session, models=bool(self._other_models)))
        workspace = tuple(_offer(tool.spec()) for tool in workspace_tools(session.workspace))
        delegation = [_offer(RunSubagent.spec(), delegates=True)] if session.role is Role.ASSIGNMENT else []
        prompt = self._credentials.hidden_in(prompts.role_prompt(session, instructions=self._settings.instructions))
        main = messages.AgentSpec(prompt, (*hosts, *workspace, *delegation))
        return messages.SessionSpec(
            session.model or models[0], main, messages.AgentSpec(prompts.SUBAGENT_PROMPT, workspace)
        )

    async def _answer(self, request: messages.PluginRequest) -> messages.StepInput | messages.ToolResponse | None:
        match request:
            case messages.StepRequest():
                return await self._step(request)
            case messages.ToolRequest():
                return await self._call(request)
            case messages.SubagentStatus():
                self._announce(request)
            case messages.UsageReport(input_tokens, output_tokens):
                self._budget.spend(input_tokens, output_tokens)
            case messages.AgentText(text) if text.strip():
                self._words = self._credentials.hidden_in(well_formed(text.strip()))
                await self._turn.port.record("said", [clip(self._words, _LOGGED_CHARS)])
        return None

    async def _step(self, step: messages.StepRequest) -> messages.StepInput:
        self._budget.take_step()
        turn = self._turn
        if step.subagent_id:
            await turn.port.ensure_running()
            return messages.StepInput()
        opening, self._opened = not self._opened, True
        items: Sequence[Item]
        if opening:
            items = await self._opening(step.last_item)
        else:
            items = await turn.step()
            self._undecided.add(items)
        if opening or step.compacted:
            text = model_turn.with_standing_facts(turn, items, self._other_models, opening=opening)
        else:
            text = prompts.render_input(items)
        text, self._note = "\n\n".join(filter(None, [self._note, text])), None
        return messages.StepInput(self._credentials.hidden_in(text), items[-1].id if items else None)

    async def _opening(self, last_item: str | None) -> Sequence[Item]:
        turn, port = self._turn, self._turn.port
        is_new = last_item is None and turn.session.role is Role.ASSIGNMENT
        if is_new and (await port.recall("tool", 1) or await port.recall("said", 1)):
            # The Session has worked, so DSH's log is gone. Old requests must not look new.
            begun = [
                item
                for item in await model_turn.entered_items(port, len(turn.items) + 1 + _RECAPPED)
                if item not in turn.items
            ]
            self._note = prompts.render_recap([prompts.render_input(begun)])
            return turn.items
        return await model_turn.unseen_items(turn, last_item)

    async def _call(self, call: messages.ToolRequest) -> messages.ToolResponse:
        turn, port = self._turn, self._turn.port
        try:
            if turn.ended:
                raise Refused("turn-ended", "Your turn had already ended, so this call was not run.")
            arguments = _arguments(call)
            if call.name == RunSubagent.tool_name:
                task = model_turn.subagent_task(arguments)
                await port.ensure_running()
                return messages.ToolResponse(task=messages.SubagentTask(clip(task, 80), task))
            if call.name in WORKSPACE_TOOLS and call.name not in turn.session.tools:
                await port.record("tool", [f"{call.name}({clip(self._credentials.hidden_in(call.arguments), 400)})"])
                result = await model_turn.use_workspace(port, call.name, arguments)
            elif call.subagent_id:
                raise Refused("unknown-tool", f"A subagent has no tool named {call.name}.")
            else:
                result = await turn.call_json(call.name, arguments)
                self._undecided.note(call.name, arguments, result)
        except Refused as refusal:
            result = result_json(refusal)
        return messages.ToolResponse(self._credentials.hidden_in(prompts.render_result(result)), ends_turn=turn.ended)

    def _announce(self, subagent: messages.SubagentStatus) -> None:
        id, label = subagent.subagent_id, subagent.label
        if subagent.running:
            self._subagents[id] = label
        else:
            del self._subagents[id]
        self._turn.port.emit(SubagentChanged(self._turn.session_id, id, subagent.running, label=label))


def _arguments(call: messages.ToolRequest) -> object:
    try:
        return json.loads(call.arguments)
    except RecursionError:
        raise invalid("arguments", "are nested too deeply") from None


def _offer(tool: ToolSpec, *, delegates: bool = False) -> messages.OfferedTool:
    return messages.OfferedTool(tool.name, tool.description, tool.schema, delegates)
