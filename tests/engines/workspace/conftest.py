import pytest

from botharness.agents.workspace import call_workspace_tool
from botharness.values.sessions import WorkspaceGrant


@pytest.fixture
def folder(tmp_path):
    """A Workspace with the profile inside it, and a secret beside it."""
    (tmp_path / "work/state/profile").mkdir(parents=True)
    (tmp_path / "work/state/profile/botharness.db").write_text("private")
    (tmp_path / "secret.txt").write_text("private")
    return tmp_path / "work"


@pytest.fixture
def use(folder):
    async def use(name, rights="write shell", /, **arguments):
        grant = WorkspaceGrant(id="w1", bot="ada", folder=folder, **dict.fromkeys(rights.split(), True))
        return await call_workspace_tool(name, arguments, grant=grant, profile=folder / "state/profile")

    return use
