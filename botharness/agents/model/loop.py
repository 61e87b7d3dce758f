"""The loop of one agent in one turn: ask the model, record, run its calls, record, take a step.

pydantic-ai's own loop runs calls side by side and keeps their results in memory until all are in. Ours
records each result as it comes, in the order asked, and lets nothing follow a call that ends the turn.
"""

import asyncio
import json
from collections.abc import Sequence
from itertools import count, groupby
from typing import Any

from pydantic_ai import ToolDefinition
from pydantic_ai.messages import InstructionPart, ModelRequest, ModelResponse, ToolCallPart, ToolReturnPart
from pydantic_ai.models import ModelRequestParameters

from ...engines.model_turn import RunSubagent, subagent_task, use_workspace
from ...engines.prompts import SUBAGENT_PROMPT, UndecidedItems, offered_tools, render_input, render_result
from ...engines.protocol import Role, SubagentChanged, ToolCall
from ...errors import Refused, invalid
from ...values.items import Item
from ...values.sessions import ToolSpec
from ...values.text import clip
from ...values.wire import result_json
from ..workspace import WORKSPACE_TOOLS, workspace_tools
from .app_tools import AppTools
from .history import History
from .requests import Requests

MAX_CALLS = 32
"""In one response."""
MAX_RESULT_CHARS = 100_000
SUBAGENTS_AT_ONCE = 4


class _Loop:
    """The part of a model's loop that the main agent and a subagent have in common."""

    def __init__(
        self,
        requests: Requests,
        history: History,
        app_tools: AppTools | None,
        prompt: str,
        tools: Sequence[ToolDefinition],
    ) -> None:
        self.turn = requests.turn
        self.requests = requests
        self.history = history
        self.app_tools = app_tools
        ours = [*tools, *(_definition(tool.spec()) for tool in workspace_tools(self.turn.session.workspace))]
        theirs = app_tools.definitions if app_tools else ()
        self._app_names = {tool.name for tool in theirs}
        if clashes := sorted(self._app_names.intersection(tool.name for tool in ours)):
            message = f"Your tools {', '.join(clashes)} have the names of built-in ones. Rename or prefix them."
            raise Refused("tool-name-clash", message)
        self._parameters = ModelRequestParameters(
            function_tools=[*ours, *theirs], instruction_parts=[InstructionPart(prompt)]
        )

    async def tell(self, text: str, items: Sequence[Item] = ()) -> None:
        await self.history.add_input(self.requests.credentials.hidden_in(text), items)

    async def step(self) -> ModelResponse:
        """Make one request, and run all the calls in its response."""
        response = await self.requests.respond(self.history, self._parameters)
        # Providers refuse a history with an empty message in it. An Orchestrator's plain text reaches no one,
        # and a small model that sees it there imitates it, and stops calling tools.
        if response.tool_calls or ((response.text or "").strip() and self.turn.session.role is Role.ASSIGNMENT):
            await self.history.add(response)
        numbered = enumerate(response.tool_calls, 1)
        for side_by_side, calls in groupby(numbered, lambda each: each[1].tool_name == RunSubagent.tool_name):
            if side_by_side:
                async with asyncio.TaskGroup() as group:
                    for number, call in calls:
                        group.create_task(self._serve(number, call))
            else:
                for number, call in calls:
                    await self._serve(number, call)
        return response

    async def call(self, name: str, arguments: object) -> dict[str, Any]:
        """Call a tool that is neither the application's nor a Workspace's."""
        raise NotImplementedError

    async def _serve(self, number: int, call: ToolCallPart) -> None:
        files: Sequence[Any] = ()
        try:
            if self.turn.ended:
                raise Refused("turn-ended", "This call was not run, because the one before it ended your turn.")
            if number > MAX_CALLS:
                raise Refused("too-many-calls", f"This call was not run. Make at most {MAX_CALLS} at a time.", True)
            if self.app_tools and call.tool_name in self._app_names:
                await self.turn.port.ensure_running()
                text, files = await self.app_tools.call(call)
            else:
                text = render_result(await self._call_built_in(call.tool_name, _arguments(call)))
        except Refused as refusal:
            text = render_result(result_json(refusal))
        text = self.requests.credentials.hidden_in(text) or "Done."
        if len(text) > MAX_RESULT_CHARS:
            text = f"{text[:MAX_RESULT_CHARS]}\n[Cut here: the result has {len(text):,} characters. Ask for less.]"
        content = [text, *files] if files else text
        await self.history.add(ModelRequest([ToolReturnPart(call.tool_name, content, call.tool_call_id)]))

    async def _call_built_in(self, name: str, arguments: object) -> dict[str, Any]:
        if name not in WORKSPACE_TOOLS or self.turn.session.workspace is None:
            return await self.call(name, arguments)
        return await use_workspace(self.turn.port, name, arguments)


class MainLoop(_Loop):
    """The loop of a Session's main agent, which takes steers and calls the Host."""

    def __init__(
        self,
        requests: Requests,
        history: History,
        app_tools: AppTools | None,
        prompt: str,
        *,
        subagents: bool,
        models: bool,
    ) -> None:
        session = requests.turn.session
        tools = list(map(_definition, offered_tools(session, models=models)))
        if subagents:
            tools.append(_definition(RunSubagent.spec()))
        super().__init__(requests, history, app_tools, prompt, tools)
        self._subagents = subagents
        self._subagent_numbers = count(1)
        self._subagent_slots = asyncio.Semaphore(SUBAGENTS_AT_ONCE)
        self._undecided = UndecidedItems(self.turn.items, self.turn.committed)

    async def run(self) -> str:
        """Go on until the turn ends, and return the agent's last words."""
        words = ""
        while True:
            response = await self.step()
            words = (response.text or "").strip() or words
            reminder = None if response.tool_calls else self._undecided.reminder(words)
            if self.turn.ended or not (response.tool_calls or reminder):
                return words
            items = await self.turn.step()
            self._undecided.add(items)
            if reminder or items:
                await self.tell("\n\n".join(filter(None, [reminder, render_input(items)])), items)

    async def call(self, name: str, arguments: object) -> dict[str, Any]:
        if self._subagents and name == RunSubagent.tool_name:
            task = subagent_task(arguments)
            async with self._subagent_slots:
                subagent = _Subagent(self, f"{self.turn.id}.{next(self._subagent_numbers)}")
                return {"ok": True, "answer": await subagent.run(task)}
        result = await self.turn.call_json(name, arguments)
        self._undecided.note(name, arguments, result)
        return result


class _Subagent(_Loop):
    """The loop of a subagent, under its parent's grant and caps. It ends with the call that started it."""

    def __init__(self, parent: MainLoop, id: str) -> None:
        history = History(parent.turn.port, parent.requests.limits.history_chars, "subagent")
        super().__init__(parent.requests, history, parent.app_tools, SUBAGENT_PROMPT, ())
        self._id = id

    async def run(self, task: str) -> str:
        label = clip(task, 80)
        self.turn.port.emit(SubagentChanged(self.turn.session_id, self._id, True, label=label))
        try:
            await self.tell(task)
            while True:
                await self.turn.port.ensure_running()
                if not (response := await self.step()).tool_calls:
                    return response.text or ""
        finally:
            self.turn.port.emit(SubagentChanged(self.turn.session_id, self._id, False, label=label))

    async def call(self, name: str, arguments: object) -> dict[str, Any]:
        call = ToolCall(self.turn.session_id, self.turn.id, name, arguments, subagent_id=self._id)
        return result_json(await self.turn.port.call(call))


def _definition(tool: ToolSpec) -> ToolDefinition:
    # A provider's strict mode would make the model fill in every optional argument.
    return ToolDefinition(
        name=tool.name, description=tool.description, parameters_json_schema=tool.schema, strict=False
    )


def _arguments(call: ToolCallPart) -> object:
    try:
        return json.loads(call.args) if isinstance(call.args, str) and call.args.strip() else call.args or {}
    except (ValueError, RecursionError) as error:
        raise invalid("arguments", f"must be one whole JSON object ({error})") from None
