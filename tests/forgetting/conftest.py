"""Fixtures for forgetting: a `team` that is behind a provider."""

import pytest

from ..messaging.desk import Desk
from ..team import Team


@pytest.fixture
def desk():
    return Desk()


@pytest.fixture
async def office(harness, desk):
    """A `team` whose ada is behind `desk` in every life of the Host."""

    async def connect(host):
        await host.add_bot("ada")
        await host.connect(desk, bot="ada")

    return await Team(harness).open(prepare=connect)
