"""The Orchestrator's tools for talking."""

from typing import Annotated

from attrs import frozen

from .base import Tool


@frozen
class Sent:
    """The id of the stored Message."""

    id: str


@frozen
class Reply(Tool[Sent]):
    """Reply to a message. A reply to a report or notice goes to whoever asked for that work."""

    to: Annotated[str, "The id of the item."]
    text: str
