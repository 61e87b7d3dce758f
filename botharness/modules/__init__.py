"""The built-in modules. Each may use those before it, and each hook runs on them in this order."""

from ..kernel.module import Module
from . import applications, assignments, inbox, messaging, orchestrator, registry
from .forgetting import Forgetting
from .pruning import Pruning
from .router import Router

BUILT_IN: tuple[type[Module], ...] = (
    *registry.MODULES,
    *inbox.MODULES,
    *messaging.MODULES,
    *assignments.MODULES,
    *orchestrator.MODULES,
    *applications.MODULES,
    Router,
    Pruning,
    Forgetting,
)
