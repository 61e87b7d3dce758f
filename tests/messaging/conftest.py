import pytest

from ..team import Team
from .desk import Desk


@pytest.fixture
def desk():
    return Desk()


@pytest.fixture
async def office(harness, desk):
    """A `team` whose ada is behind `desk` in every life of the Host, and hears sam."""

    async def connect(host):
        await host.add_bot("ada")
        await host.connect(desk, bot="ada")

    team = await Team(harness).open(prepare=connect)
    await team.host.allow("desk", sender="sam")
    return team


@pytest.fixture
async def room(team):
    """A `team` with the Channel "general", of ada, bob and the Human sam."""
    await team.host.add_bot("bob")
    await team.host.add_channel("general", bots=["ada", "bob"], humans=["sam"])
    return team
