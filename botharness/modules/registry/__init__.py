"""What exists and what it may touch: conversations, scopes, Sessions, Workspace Grants, Memory and usage."""

from .conversations import Conversations
from .cross_posts import CrossPosts
from .grants import Grants
from .memories import Memories
from .scopes import Scopes
from .sessions import Sessions
from .snapshots import Snapshots
from .tombstones import Tombstones
from .usage import Usage
from .witnesses import Witnesses

MODULES = (Tombstones, Conversations, Witnesses, Scopes, CrossPosts, Grants, Sessions, Memories, Usage, Snapshots)
