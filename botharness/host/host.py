"""The front door. Each base holds the commands and queries of one subject."""

from .outside import Outside
from .remember import Remember
from .setup import Setup
from .talk import Talk
from .work import Work


class Host(Setup, Talk, Work, Outside, Remember):
    """Runs the bots of one profile. Get one with `async with Host.open(folder, engine=...)`.

    A command returns once it is durable, or raises `Refused` and changes nothing.
    """
