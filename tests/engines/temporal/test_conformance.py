from functools import partial

import pytest

from botharness.testing.engine_kit import EngineConformance

from .cluster import Workers, engine_at


@pytest.fixture(scope="module")
def puppets(server):
    with Workers(server.address, "puppets", "tests.engines.temporal.puppets") as workers:
        workers.start(count=2)
        yield


class TestTemporalEngine(EngineConformance):
    @pytest.fixture
    def make_engine(self, server, puppets):
        return partial(engine_at, server.address, task_queue="puppets", timeout=4)
