"""Durable teams of agents, on state machines that you can draw and model-check.

Each name is imported when it is first used, so the command line and the extras load only what they need.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .agents.model import ModelAgent as ModelAgent
    from .engines.local import LocalEngine
    from .engines.turn import Turn
    from .errors import Refused
    from .host import Host
    from .kernel.calls import ToolCaller, handles
    from .kernel.erasure import Erasure
    from .kernel.journal import AuditEntry, Fact, Transition
    from .kernel.module import Invariant, Module
    from .kernel.repairs import Repair, RepairKind
    from .kernel.rows import Row
    from .machines import STAY, Edge, Ignore, Lifecycle, Refusal, Trigger
    from .machines.liveness import Liveness
    from .modules.forgetting import Forgotten
    from .modules.inbox.policy import Arrival, ChannelMode, Draft, Policy, Source, Wake
    from .modules.messaging.accounts import ServiceGrant
    from .modules.registry.usage import Tokens
    from .tools.assignments import AssignmentInfo
    from .values.cursors import Page
    from .values.items import (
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
    from .values.sessions import WorkspaceGrant
    from .values.text import TextPage

# ModelAgent is left out because it needs the `ai` extra, and `import *` must work without that.
__all__ = [
    "STAY",
    "Actor",
    "ActorKind",
    "Arrival",
    "Ask",
    "AssignmentInfo",
    "Attachment",
    "AuditEntry",
    "ChannelMode",
    "Draft",
    "Edge",
    "Erasure",
    "Fact",
    "Forgotten",
    "Host",
    "Ignore",
    "Invariant",
    "Item",
    "Lifecycle",
    "Liveness",
    "LocalEngine",
    "Message",
    "Module",
    "Notice",
    "NoticeKind",
    "Page",
    "Policy",
    "Refusal",
    "Refused",
    "Repair",
    "RepairKind",
    "Report",
    "ReportState",
    "Request",
    "RequestMode",
    "Revision",
    "RevisionKind",
    "Row",
    "ServiceGrant",
    "Source",
    "TextPage",
    "Tokens",
    "ToolCaller",
    "Transition",
    "Trigger",
    "Turn",
    "Undelivered",
    "Wake",
    "WorkspaceGrant",
    "handles",
]

_HOMES = {
    ".agents.model": "ModelAgent",
    ".engines.local": "LocalEngine",
    ".values.sessions": "WorkspaceGrant",
    ".engines.turn": "Turn",
    ".errors": "Refused",
    ".host": "Host",
    ".modules.inbox.policy": "Arrival ChannelMode Draft Policy Source Wake",
    ".kernel.calls": "ToolCaller handles",
    ".kernel.module": "Invariant Module",
    ".kernel.rows": "Row",
    ".machines": "STAY Edge Ignore Lifecycle Refusal Trigger",
    ".kernel.erasure": "Erasure",
    ".modules.forgetting": "Forgotten",
    ".kernel.journal": "AuditEntry Fact Transition",
    ".modules.registry.usage": "Tokens",
    ".values.text": "TextPage",
    ".tools.assignments": "AssignmentInfo",
    ".values.cursors": "Page",
    ".machines.liveness": "Liveness",
    ".modules.messaging.accounts": "ServiceGrant",
    ".kernel.repairs": "Repair RepairKind",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        home = next((home for home, names in _HOMES.items() if name in names.split()), ".values.items")
        if name not in (*__all__, "ModelAgent"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(home, __name__), name)
        return value

    def __dir__() -> list[str]:
        return __all__
