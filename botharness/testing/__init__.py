"""The model checker, a harness for your own agents, and the conformance kits.

Each name is imported when it is first used, so `VirtualClock` and `Harness` need no extra.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .checker import Model, Scope, Verdict, Violation, check, explain, explore, invariant, move, replay, sample
    from .clock import VirtualClock
    from .engine_kit import EngineConformance
    from .faulty_engine import FaultyEngine
    from .harness import Harness
    from .provider_kit import AttachmentConformance, IngressConformance, ProviderConformance, RevisionConformance

_ELSEWHERE = {
    "VirtualClock": "clock",
    "Harness": "harness",
    "FaultyEngine": "faulty_engine",
    "EngineConformance": "engine_kit",
    "ProviderConformance": "provider_kit",
    "RevisionConformance": "provider_kit",
    "AttachmentConformance": "provider_kit",
    "IngressConformance": "provider_kit",
}

__all__ = [
    "AttachmentConformance",
    "EngineConformance",
    "FaultyEngine",
    "Harness",
    "IngressConformance",
    "Model",
    "ProviderConformance",
    "RevisionConformance",
    "Scope",
    "Verdict",
    "Violation",
    "VirtualClock",
    "check",
    "explain",
    "explore",
    "invariant",
    "move",
    "replay",
    "sample",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_ELSEWHERE.get(name, 'checker')}", __name__), name)
