import pytest

from ..team import Team
from .hotel import Hotel


@pytest.fixture
async def team(harness):
    return await Team(harness).open(modules=[Hotel])
