"""Forgetting someone in the crashed profiles that release 0.1.0 wrote."""

import asyncio

import pytest

from ..generation_1 import kept
from ..generation_1.later import living
from ..team import texts
from .traces import assert_gone, found

SAID = {
    "sam": ("Roses or", "Buy bre", "Paint the shed", "Paint the attic", "Fact 1"),
    "kim": ("Tulips, surely",),
    "desk:mallory": ("mallory",),
    "desk:robot": ("Beep", "robot"),
}


@pytest.mark.parametrize("sender", SAID)
@pytest.mark.parametrize("attended", [True, False])
async def test_they_go_with_the_copy_that_the_migration_made_and_the_rest_is_finished(tmp_path, sender, attended):
    profile = kept.move_in(tmp_path) / "team"
    assert all(found(profile, words) for words in SAID[sender])
    if not attended:
        gone = await asyncio.to_thread(kept.command, profile, "forget", sender)
        assert gone["copies"] == ["botharness.db.generation-1"]
        assert_gone(profile, *SAID[sender])

    async with living(profile) as life:
        if attended:
            assert (await life.host.forget(sender, dry_run=True)).copies == ("botharness.db.generation-1",)
            forgetting = asyncio.create_task(life.host.forget(sender))
            await life.harness.advance(5)  # A stop from before the crash may be in its grace.
            await forgetting
        await life.run_on()
        await life.see_it_out()
        assert ("Re: Buy bread" in texts(await life.host.read_dm("ada", "sam"))) == (sender != "sam")
        assert_gone(profile, *SAID[sender])


async def test_dsh_histories_go_with_no_engine_running(tmp_path):
    profile = kept.move_in(tmp_path) / "dsh"

    await asyncio.to_thread(kept.command, profile, "forget", "sam")

    assert_gone(profile, "made of oak", "Paint the")
