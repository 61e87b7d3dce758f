"""LocalEngine under the conformance kit, and the kit under engines that break one promise each."""

import asyncio
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from attrs import evolve

from botharness import LocalEngine
from botharness.engines.protocol import Accepted, Finding, Primitive
from botharness.testing.engine_fake_host import ASSIGNMENT
from botharness.testing.engine_kit import EngineConformance, Moment, Stage, puppet


class TestLocalEngine(EngineConformance):
    @pytest.fixture
    def make_engine(self):
        return partial(LocalEngine, orchestrator=puppet, assignment=puppet)


class Faulty(LocalEngine):
    def __init__(self):
        super().__init__(orchestrator=puppet, assignment=puppet)


class WakesForEverything(Faulty):
    async def deliver(self, session, delivery):
        await super().deliver(session, evolve(delivery, primitive=Primitive.FOLLOWUP))


class FindsEverything(Faulty):
    async def lookup(self, session_id, delivery_id):
        return Finding.ACCEPTED


class CancelsInTheBackground(Faulty):
    async def cancel(self, session_id, grace):
        self.cancelling = asyncio.ensure_future(super().cancel(session_id, grace))


class AcceptsBeforeItsCommit(Faulty):
    async def deliver(self, session, delivery):
        self._host.emit(Accepted(session.session_id, delivery.id))
        await super().deliver(session, delivery)


@pytest.mark.parametrize(
    ("engine", "case"),
    [
        (WakesForEverything, EngineConformance.test_steers_enter_the_next_step_in_order),
        (WakesForEverything, EngineConformance.test_inject_wakes_nothing_and_leads_the_next_turn),
        (FindsEverything, EngineConformance.test_lookup_finds_what_was_accepted_and_nothing_else),
        (
            CancelsInTheBackground,
            partial(EngineConformance.test_cancel_interrupts_the_turn_and_keeps_what_waited, session=ASSIGNMENT),
        ),
    ],
)
async def test_kit_catches_a_broken_promise(engine, case, tmp_path):
    with pytest.raises(AssertionError):
        async with Stage(tmp_path, engine()) as host:
            await case(EngineConformance(), host)


async def test_kit_catches_an_acceptance_that_a_kill_can_undo(tmp_path):
    with pytest.raises(AssertionError, match="ABSENT"):
        await EngineConformance().test_kill_loses_and_repeats_nothing(AcceptsBeforeItsCommit, tmp_path, Moment.ACCEPTED)


def test_engine_in_the_manual_passes_outside_this_project(tmp_path):
    example = Path(__file__).parents[2] / "docs/examples/engine_deadline.py"
    (tmp_path / "test_mine.py").write_bytes(example.read_bytes())
    command = [sys.executable, "-m", "pytest", "-q", "-k", "not kill or queued"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0 and "skipped" not in ran.stdout, ran.stdout
