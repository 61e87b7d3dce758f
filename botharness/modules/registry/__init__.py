"""Who exists and what they may touch: PersonaBots, Session Ownership, Workspace Grants and Memory."""

from ...kernel.events import Events
from ...store.store import Store
from .bots import Bots
from .grants import Grants
from .memories import Memories
from .sessions import Sessions
from .snapshots import Snapshots
from .usage import Usage


class Registry:
    def __init__(self, store: Store, events: Events) -> None:
        self.bots = Bots(store)
        self.sessions = Sessions(store)
        self.grants = Grants(store, self.bots)
        self.memories = Memories(store, self.bots)
        self.snapshots = Snapshots(store, self.bots, self.sessions, self.grants, self.memories, events)
        self.usage = Usage(store)
