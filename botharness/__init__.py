"""Durable teams of agents, on state machines that you can draw and model-check.

Each name is imported when it is first used, so the command line and the extras load only what they need.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .engines.local import LocalEngine
    from .engines.model import ModelAgent as ModelAgent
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
    from .journal import AuditEntry, Fact, Transition
    from .machines.liveness import Liveness
    from .messaging.accounts import ServiceGrant
    from .registry.usage import Tokens
    from .repairs import Repair, RepairKind
    from .text import TextPage
    from .tools.assignments import AssignmentInfo, Page

# ModelAgent is left out because it needs the `ai` extra, and `import *` must work without that.
__all__ = [
    "Actor",
    "ActorKind",
    "Arrival",
    "Ask",
    "AssignmentInfo",
    "Attachment",
    "AuditEntry",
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
    "Page",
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
    "TextPage",
    "Tokens",
    "Transition",
    "Turn",
    "Undelivered",
    "Wake",
    "WorkspaceGrant",
]

_HOMES = {
    ".engines.model": "ModelAgent",
    ".engines.local": "LocalEngine",
    ".engines.protocol": "WorkspaceGrant",
    ".engines.turn": "Turn",
    ".errors": "Refused",
    ".host": "Host",
    ".inbox.policy": "Arrival ChannelMode Draft Policy Source Wake",
    ".journal": "AuditEntry Fact Transition",
    ".registry.usage": "Tokens",
    ".text": "TextPage",
    ".tools.assignments": "AssignmentInfo Page",
    ".machines.liveness": "Liveness",
    ".messaging.accounts": "ServiceGrant",
    ".repairs": "Repair RepairKind",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        home = next((home for home, names in _HOMES.items() if name in names.split()), ".items")
        if name not in (*__all__, "ModelAgent"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(home, __name__), name)
        return value

    def __dir__() -> list[str]:
        return __all__
