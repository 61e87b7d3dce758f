"""The front door. Each base holds the commands and queries of one subject."""

from .setup import Setup
from .talk import Talk
from .work import Work


class Host(Setup, Talk, Work):
    """Runs the bots of one profile. Get one with `async with Host.open(folder, engine=...)`.

    A command returns once it is durable, or raises `Refused` and changes nothing.
    """
