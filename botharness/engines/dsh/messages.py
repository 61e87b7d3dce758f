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
class Equipment:
    prompt: str
    tools: tuple[ToolSpec, ...]


@frozen
class SessionSpec:
    """All that the runtime needs to create or resume a Session."""

    model: str
    main: Equipment
    subagent: Equipment


@frozen
class Step:
    """A model request is next. `last_item` is the last that DSH's history holds; `compacted`, that it was just cut."""

    subagent_id: str | None
    last_item: str | None = None
    compacted: bool = False


@frozen
class StepInput:
    text: str = ""
    last_item: str | None = None


@frozen
class Call:
    """`arguments` is JSON inside a string, so that nothing a model writes can fail the SDK's reading of the frame."""

    subagent_id: str | None
    name: str
    arguments: str


@frozen
class Task:
    label: str
    prompt: str


@frozen
class CallResult:
    text: str = ""
    ends_turn: bool = False
    task: Task | None = None


@frozen
class Subagent:
    subagent_id: str
    label: str
    running: bool


@frozen
class Used:
    input_tokens: int
    output_tokens: int


@frozen
class Said:
    text: str


@frozen
class Ended:
    """The agent is at rest and its log is on disk. `code` is DSH's reason for the end, or its code for a failure."""

    code: str
    message: str


Question = Step | Call | Subagent | Used | Said
QUESTIONS: dict[str, type[Question]] = {"step": Step, "tool": Call, "subagent": Subagent, "used": Used, "said": Said}
