"""The Assignment Runtime: Sessions' liveness, their asks, their Delivery Intents, and the Directory."""

from .directory import Directory
from .forgetting import AssignmentForgetting
from .runtime import Assignments
from .upkeep import AssignmentUpkeep

MODULES = (Assignments, Directory, AssignmentUpkeep, AssignmentForgetting)
