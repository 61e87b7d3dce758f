import pytest

from .stage import Chat


@pytest.fixture
async def chat(team):
    return await Chat().connect(team.host)
