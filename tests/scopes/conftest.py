import pytest


@pytest.fixture
async def both(team):
    """Sam's and Kim's turns, open side by side, each on one message."""
    return await team.wake("My salary is 90k", sender="sam"), await team.wake("What did they say?", sender="kim")


@pytest.fixture
async def room(team):
    """A `team` with the Channel "general", which Sam is in and Kim is not."""
    await team.host.add_channel("general", bots=["ada"], humans=["sam", "lee"])
    return team
