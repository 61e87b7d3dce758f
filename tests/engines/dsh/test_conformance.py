import pytest

from botharness.testing.engine_kit import EngineConformance

from .puppet import puppet_model
from .servers import SERVERS, engine_for


class TestDshEngine(EngineConformance):
    @pytest.fixture
    async def make_engine(self):
        async with SERVERS["messages"](puppet_model) as server:
            yield engine_for(server)


class TestDshEngineOnAnOpenAiServer:
    """Each case starts a runtime, so only those in which the server sees a history that a kill has cut are repeated."""

    @pytest.fixture
    async def make_engine(self):
        async with SERVERS["openai"](puppet_model) as server:
            yield engine_for(server)

    test_kill_loses_and_repeats_nothing = EngineConformance.test_kill_loses_and_repeats_nothing
