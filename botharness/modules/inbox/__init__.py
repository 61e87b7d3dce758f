"""The Bot Inbox: Admissions, Attention Units, Wake Policy and loop limits."""

from .chains import Chains
from .inbox import Inbox
from .policy import PolicyInForce
from .refused_work import RefusedWork

MODULES = (PolicyInForce, Chains, RefusedWork, Inbox)
