"""What Python and plugin.mjs say to each other."""

from typing import Any

from attrs import frozen


@frozen
class ToolSpec:
    """A tool that `delegates` gives the plugin a task for a subagent. Calls to it run side by side."""

    name: str
    description: str
    parameters: dict[str, Any]
    delegates: bool


@frozen
class AgentSpec:
    prompt: str
    tools: tuple[ToolSpec, ...]


@frozen
class SessionSpec:
    """All that the runtime needs to create or resume a Session."""

    model: str
    main: AgentSpec
    subagent: AgentSpec


@frozen
class StepRequest:
    """A model request is next. `last_item` is the last that DSH's history holds; `compacted`, that it was just cut."""

    subagent_id: str | None
    last_item: str | None = None
    compacted: bool = False


@frozen
class StepInput:
    text: str = ""
    last_item: str | None = None


@frozen
class ToolRequest:
    """`arguments` is JSON inside a string, so that nothing a model writes can fail the SDK's reading of the frame."""

    subagent_id: str | None
    name: str
    arguments: str


@frozen
class SubagentTask:
    label: str
    prompt: str


@frozen
class ToolResponse:
    text: str = ""
    ends_turn: bool = False
    task: SubagentTask | None = None


@frozen
class SubagentStatus:
    subagent_id: str
    label: str
    running: bool


@frozen
class UsageReport:
    input_tokens: int
    output_tokens: int


@frozen
class AgentText:
    text: str


@frozen
class TurnResult:
    """The agent is at rest and its log is on disk. `code` is DSH's reason for the end, or its code for a failure."""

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
