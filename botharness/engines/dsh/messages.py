"""The messages between Python and plugin.mjs. Their field names are the JSON keys on the wire."""

from typing import Any

from attrs import frozen


@frozen
class OfferedTool:
    """A tool to offer the model. If it `delegates`, each call starts a subagent, and calls run side by side."""

    name: str
    description: str
    parameters: dict[str, Any]
    delegates: bool


@frozen
class AgentSpec:
    """The system prompt and the tools of one agent."""

    prompt: str
    tools: tuple[OfferedTool, ...]


@frozen
class SessionSpec:
    """The settings from which the runtime creates or resumes a Session."""

    model: str
    main: AgentSpec
    subagent: AgentSpec


@frozen
class StepRequest:
    """A request for a step's input. DSH's history ends at the item `last_item`, and was just cut if `compacted`."""

    subagent_id: str | None
    last_item: str | None = None
    compacted: bool = False


@frozen
class StepInput:
    """The text that enters a step, and the id of the last item in it."""

    text: str = ""
    last_item: str | None = None


@frozen
class ToolRequest:
    """A model's call to a tool. `arguments` is JSON inside a string, so no model can break the SDK's parsing."""

    subagent_id: str | None
    name: str
    arguments: str


@frozen
class SubagentTask:
    """The work that the plugin is to start a subagent on."""

    label: str
    prompt: str


@frozen
class ToolResponse:
    """The result of a tool, or the task that a delegating tool hands to a subagent."""

    text: str = ""
    ends_turn: bool = False
    task: SubagentTask | None = None


@frozen
class SubagentStatus:
    """A notice that a subagent started or came to rest."""

    subagent_id: str
    label: str
    running: bool


@frozen
class UsageReport:
    """A notice of what one model request cost."""

    input_tokens: int
    output_tokens: int


@frozen
class AgentText:
    """A notice of the plain text in the main agent's response."""

    text: str


@frozen
class TurnResult:
    """A notice that the turn is over and its log is on disk. `code` is DSH's reason, or its code for a failure."""

    code: str
    message: str


PluginRequest = StepRequest | ToolRequest | SubagentStatus | UsageReport | AgentText
PLUGIN_REQUESTS: dict[str, type[PluginRequest]] = {
    "step": StepRequest,
    "tool": ToolRequest,
    "subagent": SubagentStatus,
    "used": UsageReport,
    "said": AgentText,
}
