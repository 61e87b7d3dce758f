"""What the writer has read or written, kept so that it need not ask again.

The lease makes it the only writer, and a rollback takes out all that it may have undone, so none of this goes stale.
"""

from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")

Cache = dict[Any, Any]


class _Keeper(Protocol):
    remembered: list[Cache]


class Remembered(dict[Key, Value]):
    """Values by key. One that is missing is read."""

    __slots__ = ("_read",)

    def __init__(self, store: _Keeper, read: Callable[[Key], Value]) -> None:
        self._read = read
        store.remembered.append(self)

    def __missing__(self, key: Key) -> Value:
        value = self[key] = self._read(key)
        return value

    def find(self, key: Key) -> Value | None:
        """None if reading it raises `KeyError`."""
        try:
            return self[key]
        except KeyError:
            return None


class RememberedValue(Generic[Value]):
    """One value, which is read when it is first wanted."""

    def __init__(self, store: _Keeper, read: Callable[[], Value]) -> None:
        self.cache = Remembered[None, Value](store, lambda _: read())

    def get(self) -> Value:
        return self.cache[None]

    def if_known(self) -> Value | None:
        return self.cache.get(None)

    def forget(self) -> None:
        self.cache.clear()
