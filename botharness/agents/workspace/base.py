"""The base class of the Workspace tools, and the way that they open a path without leaving the Workspace."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from attrs import frozen

from ...tools.base import Tool
from ...values.paths import resolve_inside
from ...values.sessions import WorkspaceGrant


@frozen
class Workspace:
    """A granted folder that the tools work in. If the profile lies inside it, the profile is hidden."""

    grant: WorkspaceGrant
    profile: Path | None

    def resolve(self, path: str) -> Path:
        return resolve_inside(self.grant.folder, path, hidden=self.profile)

    @contextmanager
    def opened_folder(self, folder: Path, *, create: bool = False) -> Iterator[int]:
        """Open a resolved folder, and yield its descriptor.

        It is reached one name at a time, following no link, because a shell that runs beside this
        call could swap a folder for a symlink after the path was checked.
        """
        root = self.grant.folder
        descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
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

    @staticmethod
    def allowed_by(grant: WorkspaceGrant) -> bool:
        return True

    async def run(self, workspace: Workspace) -> object:
        """Run the tool, and return its typed result. Raises `Refused`."""
        raise NotImplementedError
