"""Fixtures for forgetting: a `team` that is behind a provider."""

import pytest

pytest.register_assert_rewrite("tests.forgetting.traces")

from ..messaging.desk import Desk  # noqa: E402
from ..team import Team  # noqa: E402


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
