import pytest

from botharness.testing.engine_kit import EngineConformance

from .puppet import puppet_model
from .servers import SERVERS, engine_for


class TestDshEngine(EngineConformance):
    @pytest.fixture(params=SERVERS)
    async def make_engine(self, request):
        async with SERVERS[request.param](puppet_model) as server:
            yield engine_for(server)
