"""The `TurnPort` that an agent has on a worker: each method is a request to the Host, and its types come back."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ...errors import Refused, invalid
from ...tools import TOOLS, parse_tool
from ...tools.base import result_type
from ...values.clock import Clock, SystemClock
from ...values.items import Ask
from ...values.sessions import WorkspaceGrant
from ...values.text import MAX_TEXT_BYTES
from ...values.wire import converter, dumps, to_json
from ..protocol import Delivery, SubagentChanged, TokensUsed, ToolCall
from ..turn import Turn
from .messages import RpcRequest, RpcResponse, TurnInput

_LONGEST_ARGUMENTS = 16 * MAX_TEXT_BYTES
"""As JSON, where a character can take six. Anything longer is checked here, so that it is refused unsent."""


class RemotePort:
    """A worker's `TurnPort`. `send` must keep requests in order, and finish each even if nobody waits for it."""

    def __init__(self, send: Callable[[RpcRequest], asyncio.Future[RpcResponse]]) -> None:
        self.clock: Clock = SystemClock()
        self.profile_folder: Path | None = None
        self._send = send
        self._asks: tuple[Ask, ...] = ()
        self._asks_seen: int | None = 0
        self._workspaces: tuple[WorkspaceGrant, ...] = ()
        self._step: asyncio.Future[RpcResponse] | None = None

    async def open(self, worker: str) -> Turn:
        opening = converter.structure(await self._ask("open", worker), TurnInput)
        # A worker may share the Host's disk, and then its tools must keep out of the profile too.
        if opening.profile_folder and opening.profile_folder.is_dir():
            self.profile_folder = opening.profile_folder
        return Turn(self, opening.session, [opening.delivery], opening.state)

    async def call(self, call: ToolCall) -> Any:
        result = await self._ask("call", call.name, _sendable(call), call.subagent_id)
        return converter.structure(result, result_type(TOOLS[call.name])) if call.name in TOOLS else result

    async def ensure_running(self) -> None:
        await self._ask("ensure_running")

    async def step(self) -> Sequence[Delivery]:
        # If the agent stops waiting, the Host still takes the step. The next one must bring what entered at it.
        step = self._step = self._step or self._send(RpcRequest("step", [], self._asks_seen))
        answer = await asyncio.shield(step)
        if self._step is not step:
            return ()
        self._step = None
        return converter.structure(self._value_of(answer), list[Delivery])

    async def save_state(self, state: str) -> None:
        await self._ask("save_state", state)

    async def record(self, kind: str, texts: Sequence[str]) -> None:
        await self._ask("record", kind, list(texts))

    async def recall(self, kind: str, limit: int) -> list[str]:
        return list(await self._ask("recall", kind, limit))

    async def workspace_grant(self) -> WorkspaceGrant | None:
        grant = await self._ask("workspace_grant")
        return converter.structure(grant, WorkspaceGrant) if grant else None

    def emit(self, event: SubagentChanged | TokensUsed) -> None:
        self._send(RpcRequest("emit", [type(event).__name__, to_json(event)]))

    def open_asks(self, limit: int | None = None) -> tuple[Ask, ...]:
        self._asks_seen = None  # A turn reads them once.
        return self._asks[:limit]

    def workspaces(self) -> tuple[WorkspaceGrant, ...]:
        return self._workspaces

    async def _ask(self, method: str, *arguments: object) -> Any:
        return self._value_of(await asyncio.shield(self._send(RpcRequest(method, list(arguments), self._asks_seen))))

    def _value_of(self, answer: RpcResponse) -> Any:
        if view := answer.view:
            self._workspaces = view.workspaces
            if view.asks is not None and self._asks_seen is not None:
                self._asks, self._asks_seen = view.asks, view.stamp
        if answer.refusal:
            raise Refused(*answer.refusal)
        return answer.value


def _sendable(call: ToolCall) -> object:
    """Return the arguments as they are, for the Host to check. Those that JSON cannot carry are checked here."""
    try:
        if len(dumps([call.name, call.arguments])) <= _LONGEST_ARGUMENTS:
            return call.arguments
    except (TypeError, ValueError, RecursionError):
        pass
    if call.name not in TOOLS:
        raise invalid("arguments", "must be JSON, and short enough to send to the Host")
    return parse_tool(call.name, call.arguments, TOOLS).arguments()
