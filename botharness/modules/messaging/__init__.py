"""Messaging: where people and bots talk, and how what they say is stored, routed and sent."""

from ...kernel.events import Events
from ...store.store import Store
from ..inbox.inbox import Inbox
from ..registry.bots import Bots
from .accounts import Accounts
from .channels import Channels
from .conversations import Conversations
from .ingress import Ingress
from .outbox import Outbox
from .posts import Posts
from .revisions import Revisions


class Messaging:
    def __init__(self, store: Store, events: Events, bots: Bots, inbox: Inbox) -> None:
        self.conversations = conversations = Conversations(store)
        self.accounts = Accounts(store, bots, conversations)
        self.outbox = Outbox(store, events, bots, conversations, self.accounts, inbox)
        self.posts = Posts(store, events, bots, conversations, inbox, self.outbox)
        self.channels = Channels(store, events, bots, conversations, self.accounts, inbox, self.posts)
        self.revisions = Revisions(events, conversations, inbox, self.posts)
        self.ingress = Ingress(store, events, bots, conversations, self.accounts, inbox, self.posts, self.revisions)
