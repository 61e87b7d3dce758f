"""The base of the tools that an application's modules offer."""

from attrs import field, frozen

from .assignments import Cause
from .base import Result, Tool


@frozen
class ModuleTool(Tool[Result]):
    """A tool of an application's module. Its `cause` says whose work a call is, as that of `CreateAssignment` does."""

    cause: Cause = field(default=None, kw_only=True)
