"""The Host's side of a remote turn: it applies a worker's requests to the turn's port, in order and once each.

A `RemoteTurn` lives in memory only. A restarted Host has none to answer with, so it cannot apply a request again.
"""

import asyncio
import logging
from typing import Any
from uuid import uuid4

from attrs import Factory, define

from ...errors import Refused
from ...values.wire import converter, to_json
from ..protocol import Delivery, Outcome, Primitive, Role, SubagentChanged, TokensUsed, ToolCall, TurnEnded
from ..turn import Turn
from .messages import RECEIPT, TURN_GONE, Frame, OrchestratorView, Part, RpcRequest, RpcResponse, TurnInput, join, split

WORKER_RECORD = "worker"
"""The kind of log entry that says where a turn ran. Its last word is the workflow's id."""

_EVENTS: dict[str, Any] = {kind.__name__: kind for kind in (SubagentChanged, TokensUsed)}

logger = logging.getLogger("botharness.temporal")


@define
class _PendingRequest:
    """A worker's request: the parts that have come so far, and the parts of its reply once it has one."""

    size: int
    parts: dict[int, bytes] = Factory(dict)
    reply: asyncio.Future[list[bytes]] = Factory(asyncio.Future)


class RemoteTurn:
    """A turn that is offered to the workers. It belongs to the first that sends a request for it."""

    def __init__(self, turn: Turn) -> None:
        self.id = uuid4().hex
        self.workflow_id = f"botharness/{turn.session_id}/{turn.id}/{self.id}"
        self.taken: asyncio.Future[str] = asyncio.Future()
        self.ended: asyncio.Future[TurnEnded] = asyncio.Future()
        self._turn = turn
        self._requests: dict[int, _PendingRequest] = {}
        self._next = 0
        self._settled = 0
        self._stopping = False
        self._serving: set[asyncio.Task[None]] = set()
        self._acting: set[asyncio.Task[Any]] = set()

    async def exchange(self, frame: Frame, data: bytes) -> Part:
        if not self.taken.done():
            self.taken.set_result(frame.player)
        if frame.player != self.taken.result() or frame.number < self._settled:
            return TURN_GONE
        while self._settled < frame.settled:
            del self._requests[self._settled]
            self._settled += 1
        request = self._requests.setdefault(frame.number, _PendingRequest(frame.parts))
        if frame.number >= self._next:
            request.parts[frame.index] = data
        while (due := self._requests.get(self._next)) and len(due.parts) == due.size:
            self._next += 1
            task = asyncio.create_task(self._serve(due))
            self._serving.add(task)
            task.add_done_callback(self._serving.discard)
        wanted = frame.index - (frame.parts - 1)
        if wanted < 0:
            return RECEIPT
        reply = await asyncio.shield(request.reply)
        return Part(len(reply), reply[wanted]) if reply else TURN_GONE

    def stop(self) -> None:
        """Cancel the calls that the agent is waiting on. Every answer from now on tells the worker to cancel it."""
        self._stopping = True
        for task in self._acting:
            task.cancel()

    def close(self) -> None:
        for task in self._serving:
            task.cancel()
        for request in self._requests.values():
            if not request.reply.done():
                request.reply.set_result([])

    async def _serve(self, request: _PendingRequest) -> None:
        try:
            call = join((request.parts.pop(index) for index in range(request.size)), RpcRequest)
            value = refusal = None
            try:
                value = to_json(await self._apply(call))
            except Refused as error:
                refusal = to_json([error.code, error.message, error.retryable, error.details])
            reply = split(RpcResponse(value, refusal, self._view(call), self._stopping))
        except asyncio.CancelledError:
            reply = split(RpcResponse(refusal=["turn-ended", "This turn was cancelled."], stop=True))
        except Exception as error:
            logger.exception("A worker's request failed", extra={"session_id": self._turn.session_id})
            reply = split(
                RpcResponse(refusal=["host-error", f"The Host failed ({type(error).__name__}). See its log."])
            )
        if not request.reply.done():
            request.reply.set_result(reply)

    async def _apply(self, call: RpcRequest) -> object:
        turn, port = self._turn, self._turn.port
        match call.method, *call.arguments:
            case "open", worker:
                await port.record(WORKER_RECORD, [f"Turn {turn.id} runs on {worker} as workflow {self.workflow_id}"])
                delivery = Delivery(
                    turn.id, Primitive.FOLLOWUP, turn.items, turn.recovery, turn.committed, turn.posted, turn.requester
                )
                # Not `turn.state`: once read, this stand-in would save it at its end, over the worker's.
                return TurnInput(turn.session, delivery, turn.saved_state, port.profile_folder)
            case "call", name, arguments, subagent_id:
                self._let_stop_cancel()
                return await port.call(ToolCall(turn.session_id, turn.id, name, arguments, subagent_id))
            case ("step",):
                self._let_stop_cancel()
                return await port.step()
            case "ensure_running" | "save_state" | "record" | "recall" | "workspace_grant" as method, *arguments:
                return await getattr(port, method)(*arguments)
            case "emit", kind, dict(event):
                port.emit(converter.structure({**event, "session_id": turn.session_id}, _EVENTS[kind]))
            case "end", outcome, text, code:
                self.ended.set_result(TurnEnded(turn.session_id, turn.id, Outcome(outcome), text, code))
            case _:
                raise Refused("worker-version", "The Host does not know this request. Run one version of botharness.")
        return None

    def _let_stop_cancel(self) -> None:
        task = asyncio.current_task()
        assert task
        self._acting.add(task)
        task.add_done_callback(self._acting.discard)

    def _view(self, call: RpcRequest) -> OrchestratorView | None:
        if self._turn.session.role is not Role.ORCHESTRATOR or call.method not in ("open", "call", "step"):
            return None
        asks = None if call.asks_seen is None else self._turn.port.open_asks()
        stamp = hash(asks)
        return OrchestratorView(self._turn.port.workspaces(), None if stamp == call.asks_seen else asks, stamp)
