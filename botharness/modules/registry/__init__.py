"""What exists and what it may touch: Session Ownership, Workspace Grants, Memory and usage."""

from .grants import Grants
from .memories import Memories
from .sessions import Sessions
from .snapshots import Snapshots
from .usage import Usage

MODULES = (Grants, Sessions, Memories, Usage, Snapshots)
