"""What the Workspace tools share: their registry, and opening a path without leaving the Workspace."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

from attrs import NOTHING, frozen

from ...errors import invalid
from ...paths import resolve_inside
from ...tools.base import Tool, _parameters
from ..protocol import WorkspaceGrant

WORKSPACE_TOOLS: dict[str, "type[WorkspaceTool]"] = {}
"""By model-facing name. They are kept out of `botharness.tools.TOOLS`, which the Host serves."""


@frozen
class Workspace:
    """A granted folder, less the profile if that lies inside it."""

    grant: WorkspaceGrant
    profile: Path | None

    def resolve(self, path: str) -> Path:
        return resolve_inside(self.grant.folder, path, hidden=self.profile)

    @contextmanager
    def opened_folder(self, folder: Path, *, create: bool = False) -> Iterator[int]:
        """A descriptor of a resolved folder.

        It is reached one name at a time, following no link, because a shell that runs beside this
        call could swap a folder for a symlink after the path was checked.
        """
        root = self.grant.folder.resolve()
        descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for name in folder.relative_to(root).parts:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=descriptor)
                inner = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=descriptor)
                os.close(descriptor)
                descriptor = inner
            yield descriptor
        finally:
            os.close(descriptor)


class WorkspaceTool(Tool[Any]):
    """A tool that works in a Workspace."""

    __slots__ = ()

    @classmethod
    def __attrs_init_subclass__(cls) -> None:
        cls.tool_name = re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower()
        WORKSPACE_TOOLS[cls.tool_name] = cls

    @staticmethod
    def allowed_by(grant: WorkspaceGrant) -> bool:
        return True

    async def run(self, workspace: Workspace) -> object:
        """The tool's typed result. Raises `Refused`."""
        raise NotImplementedError


def parse(name: str, arguments: object) -> WorkspaceTool:
    if name not in WORKSPACE_TOOLS or not isinstance(arguments, dict):
        raise invalid("arguments", "must be a JSON object, for a Workspace tool")
    parameters = _parameters(cast(Any, WORKSPACE_TOOLS[name]))
    for field in arguments.keys() - parameters.keys():
        raise invalid(field[:80], f"is not an argument of {name}")
    for field in {field for field, parameter in parameters.items() if parameter.default is NOTHING} - arguments.keys():
        raise invalid(field, f"is required by {name}")
    return WORKSPACE_TOOLS[name](**{field: parameters[field].structure(field, v) for field, v in arguments.items()})
