"""An engine of your own, and its tests. Run them with: pytest docs/examples/engine_deadline.py"""

import asyncio
from functools import partial

import pytest

from botharness import LocalEngine, Refused, Turn
from botharness.engines.turn import Agent
from botharness.testing.engine_kit import EngineConformance, puppet


class DeadlineEngine(LocalEngine):
    """Fails any turn that takes longer than `seconds`."""

    def __init__(self, agent: Agent, *, seconds: float) -> None:
        async def take_turn(turn: Turn):
            try:
                async with asyncio.timeout(seconds):
                    return await agent(turn)
            except TimeoutError:
                raise Refused("deadline", f"The turn took over {seconds} s.") from None

        super().__init__(orchestrator=take_turn, assignment=take_turn)


class TestDeadlineEngine(EngineConformance):
    @pytest.fixture
    def make_engine(self):
        return partial(DeadlineEngine, puppet, seconds=600)
