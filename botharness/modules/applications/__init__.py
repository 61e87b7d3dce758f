"""What the runtime does for an application's own modules: storing, migrating, firing and listing."""

from .commands import OwnRows
from .installed import Installed

MODULES = (Installed, OwnRows)
