"""An engine that never answers is not waited for."""

import pytest

from botharness.host import engine_link

from ..team import Team, kinds


@pytest.fixture
async def team(harness, monkeypatch):
    monkeypatch.setattr(engine_link, "ENGINE_SECONDS", 0.5)
    return await Team(harness).open()


async def test_each_delivery_that_hangs_is_given_up_on_and_reported(team):
    turn = await team.wake()
    for purpose in ("Paint", "Sand"):
        hold = team.engine.hold_next()
        await turn.create(purpose)
        await hold.reached()
    await turn.end()

    heard = []
    while len(heard) < 2:
        turn = await team.orchestrator.turn()
        heard += turn.items
        await turn.end()

    assert kinds(heard) == ["delivery-failed"] * 2 and all("TimeoutError" in item.text for item in heard)
    assert (await team.working("Varnish")).purpose == "Varnish"
