"""The messages that a model is shown: a window on the latest part of the Session log.

A message is logged before anything acts on it, and is never rewritten. Each record starts with the window's length,
so that a turn reads nothing older, and with the id of the last item that the model has seen. A full window drops its
older half at once, so between two cuts each request extends the one before, as a provider's prompt cache needs.
"""

import asyncio
from collections.abc import Sequence
from typing import Self

from attrs import frozen
from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from ...engines.prompts import OUTCOME_UNKNOWN, render_recap
from ...engines.turn import TurnPort
from ...values.items import Item

FILE_CHARS = 10_000
"""What an image or a document counts as. By its bytes, one screenshot would push out the whole history."""
_NOTHING = "-"


@frozen
class _Entry:
    """A message in the window, with its size in characters."""

    message: ModelMessage
    size: int

    @property
    def is_result(self) -> bool:
        return isinstance(self.message, ModelRequest) and isinstance(self.message.parts[0], ToolReturnPart)


class History:
    """The window of messages that one agent is shown in one turn. `limit` is in characters of stored messages."""

    def __init__(self, port: TurnPort, limit: int, author: str) -> None:
        self._port = port
        self._limit = limit
        self._message_kind, self._recap_kind = f"{author}-message", f"{author}-recap"
        self._entries: list[_Entry] = []
        self._adding = asyncio.Lock()
        self._recap = ""
        self.last_seen: str | None = None
        self._turn_inputs: list[tuple[_Entry, str]] = []

    @classmethod
    async def load(cls, port: TurnPort, limit: int) -> Self:
        """Load the main agent's window, as its last turn left it."""
        history = cls(port, limit, "model")
        for last in await port.recall(history._message_kind, 1):
            length, told, _ = last.split(" ", 2)
            history.last_seen = None if told == _NOTHING else told
            records = await port.recall(history._message_kind, int(length))
            history._entries = [_read(record.split(" ", 2)[2]) for record in records]
            history._recap = "".join(await port.recall(history._recap_kind, 1))
        return history

    async def add_input(self, text: str, items: Sequence[Item] = ()) -> None:
        """Add what the model is told. A call that a crash or a cancel left open is closed first, and never run."""
        unknown = [
            ModelRequest([ToolReturnPart(call.tool_name, OUTCOME_UNKNOWN, call.tool_call_id)])
            for call in self._open_calls()
        ]
        if items:
            self.last_seen = items[-1].id
        await self.add(*unknown, ModelRequest([UserPromptPart(text)]))
        self._turn_inputs.append((self._entries[-1], text))

    async def add(self, *messages: ModelMessage) -> None:
        # Subagents finish side by side, and the records must reach the log in the order of their numbers.
        async with self._adding:
            records = []
            for message in messages:
                stored = ModelMessagesTypeAdapter.dump_json([message]).decode()
                self._entries.append(_entry(message, stored))
                records.append(f"{len(self._entries)} {self.last_seen or _NOTHING} {stored}")
            await self._port.record(self._message_kind, records)

    async def window(self) -> list[ModelMessage]:
        """Return the messages to send. Neighbouring requests are joined, as some providers want all results in one."""
        if self._size() > self._limit:
            await self.cut()
        messages: list[ModelMessage] = [ModelRequest([UserPromptPart(self._recap)])] if self._recap else []
        for entry in self._entries:
            if messages and isinstance(messages[-1], ModelRequest) and isinstance(entry.message, ModelRequest):
                parts = [*messages[-1].parts, *entry.message.parts]
                messages[-1] = ModelRequest(sorted(parts, key=lambda part: not isinstance(part, ToolReturnPart)))
            else:
                messages.append(entry.message)
        return messages

    async def cut(self) -> bool:
        """Drop the older half, never between a call and its result. False if only the newest exchange is left."""
        size = self._size()
        target, start = min(size, self._limit) // 2, 0
        for index, entry in enumerate(self._entries):
            if not entry.is_result:
                start = index
                if size <= target:
                    break
            size -= entry.size
        if start == 0:
            return False
        del self._entries[:start]
        self._recap = render_recap(self._dropped_inputs())
        await self._port.record(self._recap_kind, [self._recap])
        return True

    def _size(self) -> int:
        return sum(entry.size for entry in self._entries)

    def _dropped_inputs(self) -> list[str]:
        """Return this turn's inputs that the window has lost: the first, and as many of the latest as fit."""
        kept = {id(entry) for entry in self._entries}
        dropped = [text for entry, text in self._turn_inputs if id(entry) not in kept]
        while len(dropped) > 2 and sum(map(len, dropped[1:])) > self._limit // 4:
            del dropped[1]
        return dropped

    def _open_calls(self) -> list[ToolCallPart]:
        answered = set()
        for entry in reversed(self._entries):
            if isinstance(entry.message, ModelResponse):
                return [call for call in entry.message.tool_calls if call.tool_call_id not in answered]
            answered |= {part.tool_call_id for part in entry.message.parts if isinstance(part, ToolReturnPart)}
        return []


def _read(stored: str) -> _Entry:
    return _entry(ModelMessagesTypeAdapter.validate_json(stored)[0], stored)


def _entry(message: ModelMessage, stored: str) -> _Entry:
    files = [file for part in message.parts if isinstance(part, ToolReturnPart) for file in part.files]
    encoded = [len(file.data) * 4 // 3 for file in files if isinstance(file, BinaryContent)]
    return _Entry(message, len(stored) - sum(encoded) + FILE_CHARS * len(encoded))
