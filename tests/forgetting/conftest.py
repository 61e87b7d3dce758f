"""Fixtures for forgetting: a `team` whose engine can forget, and one that is also behind a provider."""

import pytest

from botharness.testing.faulty_engine import FaultyEngine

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


@pytest.fixture(autouse=True)
def _forgetful_harness(monkeypatch):
    """Let the harness's engine pass `forget` on to the one that it wraps."""
    for name in "forget", "scrub", "unreached":
        forwarded = property(lambda engine, name=name: getattr(engine.inner, name))
        monkeypatch.setattr(FaultyEngine, name, getattr(FaultyEngine, name, forwarded), raising=False)
