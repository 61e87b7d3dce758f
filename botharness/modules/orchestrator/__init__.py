"""The Bot Runtime: each PersonaBot's Orchestrator, its turns, and the tools that it calls in them."""

from .control_tools import ControlTools
from .forgetting import OrchestratorForgetting
from .message_tools import MessageTools
from .runtime import Orchestrators

MODULES = (Orchestrators, MessageTools, ControlTools, OrchestratorForgetting)
