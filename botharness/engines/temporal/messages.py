"""The messages between a Host and a worker, and the way that they are cut to fit Temporal's payloads.

A worker numbers the requests of a turn. Request and reply are each compressed JSON of any size, and
travel in parts: one exchange for each part of the request, the last of which brings back the first
part of the reply, and then one for each part that remains.
"""

import json
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self, TypeVar

from attrs import frozen

from ...values.items import Ask
from ...values.sessions import WorkspaceGrant
from ...values.wire import converter, dumps, to_json
from ..protocol import Delivery, Snapshot

Value = TypeVar("Value")

PART_BYTES = 250_000
"""Temporal refuses a payload over 2 MB, and warns of one over 256 KB."""


@frozen
class Ticket:
    """The offer of a turn to a worker. It holds no input, which the worker asks of the `RemoteTurn` with id `line`."""

    host_queue: str
    line: str
    timeout: float


@frozen
class Frame:
    """The header of part `index` of request `number`. An `index` of `parts` or more asks for a part of the reply.

    `line` is the id of the `RemoteTurn`, and `player` that of the `HostClient`, which has all replies below `settled`.
    """

    line: str
    player: str
    number: int
    settled: int
    index: int
    parts: int


@frozen
class RpcRequest:
    """A worker's request: a method of `TurnPort`, or `open` or `end`, with its arguments as JSON.

    `asks_seen` is the stamp of the open asks that the worker holds, or None if it needs no newer ones.
    """

    method: str
    arguments: list[Any]
    asks_seen: int | None = None


@frozen
class TurnInput:
    """The Host's answer to `open`, from which the worker makes its `Turn`."""

    session: Snapshot
    delivery: Delivery
    state: str
    profile_folder: Path | None


@frozen
class OrchestratorView:
    """A copy of what an Orchestrator reads without awaiting. `asks` is None if they have not changed."""

    workspaces: tuple[WorkspaceGrant, ...]
    asks: tuple[Ask, ...] | None
    stamp: int


@frozen
class RpcResponse:
    """The Host's reply. `refusal` is the arguments of a `Refused`. `stop` tells the worker to cancel the agent."""

    value: Any = None
    refusal: list[Any] | None = None
    view: OrchestratorView | None = None
    stop: bool = False


@frozen
class Part:
    """One of the `parts` of a reply. With no data it is a receipt; with no parts it says that the turn is gone."""

    parts: int
    data: bytes = b""

    def packed(self) -> bytes:
        return self.parts.to_bytes(4) + self.data

    @classmethod
    def unpacked(cls, payload: bytes) -> Self:
        return cls(int.from_bytes(payload[:4]), payload[4:])


RECEIPT, TURN_GONE = Part(1), Part(0)


def encode(value: object) -> bytes:
    """Encode `value` as one line of ASCII. Half a surrogate pair survives, to be mended where the Host checks texts."""
    return dumps(to_json(value)).encode()


def decode(data: bytes, kind: type[Value]) -> Value:
    return converter.structure(json.loads(data), kind)


def split(value: object) -> list[bytes]:
    data = zlib.compress(encode(value), 1)
    return [data[start : start + PART_BYTES] for start in range(0, len(data), PART_BYTES)]


def join(parts: Iterable[bytes], kind: type[Value]) -> Value:
    return decode(zlib.decompress(b"".join(parts)), kind)


def pack(frame: Frame, data: bytes) -> bytes:
    return encode(frame) + b"\n" + data


def unpack(payload: bytes) -> tuple[Frame, bytes]:
    head, _, data = payload.partition(b"\n")
    return decode(head, Frame), data
