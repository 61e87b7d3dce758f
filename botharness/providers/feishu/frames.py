"""The frames of a long connection: Feishu's protobuf message, and events that come in pieces."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from ..intake import MAX_BODY_BYTES

CONTROL, DATA = 0, 1

_MAX_UNFINISHED = 32
_MAX_PIECES = 1024

# Fields that we do not read, such as trace ids, are kept by protobuf and go back in the acknowledgement.
_SCHEMA = """
name: "feishu.proto"
message_type {
  name: "Header"
  field { number: 1 name: "key"     type: TYPE_STRING  label: LABEL_REQUIRED }
  field { number: 2 name: "value"   type: TYPE_STRING  label: LABEL_REQUIRED }
}
message_type {
  name: "Frame"
  field { number: 1 name: "SeqID"   type: TYPE_UINT64  label: LABEL_REQUIRED }
  field { number: 2 name: "LogID"   type: TYPE_UINT64  label: LABEL_REQUIRED }
  field { number: 3 name: "service" type: TYPE_INT32   label: LABEL_REQUIRED }
  field { number: 4 name: "method"  type: TYPE_INT32   label: LABEL_REQUIRED }
  field { number: 5 name: "headers" type: TYPE_MESSAGE label: LABEL_REPEATED type_name: ".Header" }
  field { number: 8 name: "payload" type: TYPE_BYTES   label: LABEL_OPTIONAL }
}
"""
_pool = descriptor_pool.DescriptorPool()
_pool.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
Frame: Any = message_factory.GetMessageClass(_pool.FindMessageTypeByName("Frame"))


def ping(service: int) -> bytes:
    frame = Frame(SeqID=0, LogID=0, service=service, method=CONTROL, headers=[{"key": "type", "value": "ping"}])
    return bytes(frame.SerializeToString())


class Reassembler:
    """A buffer for events that come in pieces. When it is full it forgets the oldest, which Feishu sends again."""

    def __init__(self) -> None:
        self._events: dict[tuple[str, int], dict[int, bytes]] = {}

    def add(self, headers: dict[str, str], payload: bytes) -> bytes | None:
        """Add a piece, and return the event if it is now whole. Raises `ValueError` for a piece that fits no event."""
        count, index = int(headers.get("sum", 1)), int(headers.get("seq", 0))
        if count <= 1:
            return payload
        key = (headers.get("message_id", ""), count)
        pieces = self._events.pop(key, {}) | {index: payload}
        if not 0 <= index < count <= _MAX_PIECES or sum(map(len, pieces.values())) > MAX_BODY_BYTES:
            raise ValueError("a piece is out of range, or its event is too large")
        if len(pieces) == count:
            return b"".join(pieces[each] for each in range(count))
        self._events[key] = pieces
        if len(self._events) > _MAX_UNFINISHED:
            del self._events[next(iter(self._events))]
        return None
