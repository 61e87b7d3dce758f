"""LocalEngine under the conformance kit, and the kit under engines that break one promise each."""

from functools import partial

import pytest

from botharness import LocalEngine
from botharness.testing.engine_kit import EngineConformance, puppet


class TestLocalEngine(EngineConformance):
    @pytest.fixture
    def make_engine(self):
        return partial(LocalEngine, orchestrator=puppet, assignment=puppet)
