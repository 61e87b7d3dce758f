"""Durable teams of agents, on state machines that you can draw and model-check."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .engines.local import LocalEngine
from .engines.protocol import WorkspaceGrant
from .engines.turn import Turn
from .errors import Refused
from .host import Host
from .inbox.policy import Arrival, ChannelMode, Draft, Policy, Source, Wake
from .items import (
    Actor,
    ActorKind,
    Ask,
    Attachment,
    Item,
    Message,
    Notice,
    NoticeKind,
    Report,
    ReportState,
    Request,
    RequestMode,
    Revision,
    RevisionKind,
    Undelivered,
)
from .journal import Fact, Transition
from .machines.liveness import Liveness
from .messaging.accounts import ServiceGrant
from .repairs import Repair, RepairKind

if TYPE_CHECKING:
    from .engines.model import ModelAgent as ModelAgent

__all__ = [
    "Actor",
    "ActorKind",
    "Arrival",
    "Ask",
    "Attachment",
    "ChannelMode",
    "Draft",
    "Fact",
    "Host",
    "Item",
    "Liveness",
    "LocalEngine",
    "Message",
    "Notice",
    "NoticeKind",
    "Policy",
    "Refused",
    "Repair",
    "RepairKind",
    "Report",
    "ReportState",
    "Request",
    "RequestMode",
    "Revision",
    "RevisionKind",
    "ServiceGrant",
    "Source",
    "Transition",
    "Turn",
    "Undelivered",
    "Wake",
    "WorkspaceGrant",
]


def __getattr__(name: str) -> Any:
    if name == "ModelAgent":  # It needs the `ai` extra, and takes seconds to import.
        return import_module(".engines.model", __name__).ModelAgent
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
