"""Messaging: where people and bots talk, and how what they say is stored, routed and sent."""

from .accounts import Accounts
from .channels import Channels
from .ingress import Ingress
from .outbox import Outbox
from .posts import Posts
from .revisions import Revisions

MODULES = (Accounts, Outbox, Posts, Channels, Revisions, Ingress)
