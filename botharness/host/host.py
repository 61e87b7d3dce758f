"""The front door. Each base holds the commands and queries of one subject."""

from .assignment_commands import AssignmentCommands
from .bot_commands import BotCommands
from .forget_commands import ForgetCommands
from .memory_commands import MemoryCommands
from .message_commands import MessageCommands
from .module_commands import ModuleCommands
from .provider_commands import ProviderCommands


class Host(
    BotCommands, MessageCommands, AssignmentCommands, ProviderCommands, MemoryCommands, ModuleCommands, ForgetCommands
):
    """The runtime of one profile's bots. Get one with `async with Host.open(folder, engine=...)`.

    A command returns once it is durable, or raises `Refused` and changes nothing.
    """
