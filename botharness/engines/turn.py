"""One turn, as an agent sees it. Any engine that runs Python agents supplies a `TurnPort` and calls `run_turn`."""

import asyncio
import inspect
import json
import logging
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

from ..errors import Refused, first_cause, invalid
from ..tools.base import Tool, result_type
from ..tools.own import ModuleTool
from ..values.clock import Clock
from ..values.items import Ask, Item
from ..values.sessions import WorkspaceGrant
from ..values.wire import converter, dumps, result_json, to_json
from .protocol import Delivery, Outcome, Role, Snapshot, SubagentChanged, TokensUsed, ToolCall, TurnEnded

Result = TypeVar("Result")
Agent = Callable[["Turn"], Awaitable[str | TurnEnded | None]]
"""An async function of one turn. A string that it returns is its last words.

An agent that stands in for one running elsewhere returns the `TurnEnded` that came from there.
"""

logger = logging.getLogger("botharness.turn")


class TurnPort(Protocol):
    """A turn's connection to its Session log and its Host. The async methods are durable when they return."""

    @property
    def clock(self) -> Clock: ...

    @property
    def profile_folder(self) -> Path | None:
        """The profile, which tools must keep out of; None if it is on another machine."""

    async def call(self, call: ToolCall) -> Any: ...

    async def ensure_running(self) -> None:
        """Raise `Refused` if the turn has been concluded, stopped or aborted."""

    async def step(self) -> Sequence[Delivery]: ...

    async def save_state(self, state: str) -> None: ...

    async def record(self, kind: str, texts: Sequence[str]) -> None: ...

    async def recall(self, kind: str, limit: int) -> list[str]:
        """Return the Session's last `limit` texts of a kind, oldest first. Kind `input` is each Delivery entered."""

    async def workspace_grant(self) -> WorkspaceGrant | None: ...

    def emit(self, event: SubagentChanged | TokensUsed) -> None: ...

    def open_asks(self, limit: int | None = None) -> tuple[Ask, ...]: ...

    def workspaces(self) -> tuple[WorkspaceGrant, ...]: ...


class Turn:
    """The argument of an agent function: one turn's input, its Session's state, and the way to call tools."""

    def __init__(self, port: TurnPort, session: Snapshot, deliveries: Sequence[Delivery], state: str) -> None:
        self.port = port
        self.session = session
        self.id = deliveries[-1].id
        self.session_id = session.session_id
        self.bot = session.bot
        self.purpose = session.purpose
        self.persona = session.persona
        self.workspace = session.workspace.folder if session.workspace else None
        # Typed loosely so that an Assignment can read `turn.items[-1].answer_to` without narrowing.
        self.items: tuple[Any, ...] = _items(deliveries)
        self.recovery = deliveries[-1].recovery
        self.committed = deliveries[-1].committed
        self.posted = deliveries[-1].posted
        self.requester = deliveries[-1].requester
        self.scope = session.scope
        self.ended = self._returned = False
        self.saved_state = state

    @cached_property
    def state(self) -> dict[str, Any]:
        """JSON that the Session keeps. It is saved ahead of each tool call, and at the end of the turn."""
        return cast(dict[str, Any], json.loads(self.saved_state))

    @cached_property
    def open_asks(self) -> tuple[Ask, ...]:
        """For an Orchestrator, its scope's open asks when first read in this turn, oldest first."""
        return self.port.open_asks()

    @property
    def workspaces(self) -> tuple[WorkspaceGrant, ...]:
        """For an Orchestrator, the Workspace Grants that it may name."""
        return self.port.workspaces()

    async def step(self) -> tuple[Any, ...]:
        """Mark a step boundary, and return the items delivered at it."""
        if self.ended:
            raise Refused("turn-ended", "This turn has ended. Return now; the Session resumes on its next request.")
        return _items(await self.port.step())

    async def call(self, tool: Tool[Result]) -> Result:
        """Call a tool, and return its result. Raises `Refused`."""
        if not isinstance(tool, Tool):
            raise invalid("tool", f"must be an instance of a class in botharness.tools, not {type(tool).__name__}")
        result: Result = await self._call(tool.tool_name, tool.arguments())
        if isinstance(tool, ModuleTool):  # From another machine it comes as JSON, and only the caller has its class.
            result = converter.structure(to_json(result), result_type(type(tool)))
        return result

    async def call_json(self, name: str, arguments: object) -> dict[str, Any]:
        """Call a tool as a model does. A refusal is a result here, with `ok` false."""
        try:
            return result_json(await self._call(name, arguments))
        except Refused as refusal:
            return result_json(refusal)

    async def _call(self, name: str, arguments: object) -> Any:
        await self._save_state()
        result = await self.port.call(ToolCall(self.session_id, self.id, name, arguments))
        self.ended |= getattr(result, "ends_turn", False)
        return result

    async def _save_state(self) -> None:
        if "state" in self.__dict__:
            async with self._saving:  # Else calls made together would each write the same change.
                await self._save_changes()

    @cached_property
    def _saving(self) -> asyncio.Lock:
        return asyncio.Lock()

    async def _save_changes(self) -> None:
        # A task that outlives its turn must not put stale state over that of the turns after it.
        if self._returned:
            return
        if not isinstance(self.state, dict):
            raise invalid("turn.state", "must be a dict")
        try:
            state = dumps(self.state)
        except (TypeError, ValueError, RecursionError) as error:
            raise invalid("turn.state", f"must hold only JSON ({error})") from error
        if state != self.saved_state:
            _check_keys(self.state)
            await self.port.save_state(state)
            self.saved_state = state


def checked_agents(orchestrator: Agent, assignment: Agent) -> dict[Role, Agent]:
    agents = {Role.ORCHESTRATOR: orchestrator, Role.ASSIGNMENT: assignment}
    for role, agent in agents.items():
        if not _could_be_an_agent(agent):
            raise invalid(role, "must be an async function that takes a Turn")
    return agents


def _could_be_an_agent(agent: Any) -> bool:
    try:
        inspect.signature(agent).bind(None)
    except TypeError:
        return False
    return not inspect.isasyncgenfunction(agent) and not inspect.isgeneratorfunction(agent)


async def enter_agents(stack: AsyncExitStack, agents: Iterable[Agent]) -> None:
    """Enter each agent that is an async context manager, once."""
    for agent in {id(agent): agent for agent in agents}.values():
        if isinstance(agent, AbstractAsyncContextManager):
            await stack.enter_async_context(agent)


async def run_turn(agent: Agent, turn: Turn) -> TurnEnded:
    """Run `agent` to its end, and say how it ended. A cancellation is an outcome here, not an exception."""
    try:
        try:
            if not inspect.isawaitable(running := agent(turn)):
                raise invalid(turn.session.role, "must be an async function: write `async def`")
            words = await running
        finally:
            await turn._save_state()
    except asyncio.CancelledError:
        return TurnEnded(turn.session_id, turn.id, Outcome.INTERRUPTED)
    except (Exception, SystemExit) as error:
        cause = first_cause(error)
        code = cause.code if isinstance(cause, Refused) else None
        # These refusals are how a turn is told to give way; they are not the agent's fault.
        level = logging.INFO if code in ("assignment-capacity", "chain-budget", "turn-ended") else logging.ERROR
        fields = {"bot": turn.bot, "session_id": turn.session_id, "turn_id": turn.id}
        logger.log(level, "A turn of Session %s raised", turn.session_id, exc_info=error, extra=fields)
        return TurnEnded(turn.session_id, turn.id, Outcome.ERROR, f"{type(cause).__name__}: {cause}", code)
    finally:
        turn.ended = turn._returned = True
    if isinstance(words, TurnEnded):
        return words
    return TurnEnded(turn.session_id, turn.id, Outcome.COMPLETED, words if isinstance(words, str) else "")


def _check_keys(value: object) -> None:
    """Refuse keys that are not strings. JSON would turn 1 into "1", and the next turn would not find it."""
    if isinstance(value, dict) and not all(isinstance(key, str) for key in value):
        raise invalid("turn.state", "must have only strings as keys, at every level")
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ():
        _check_keys(inner)


def _items(deliveries: Sequence[Delivery]) -> tuple[Item, ...]:
    return tuple([item for delivery in deliveries for item in delivery.items])
