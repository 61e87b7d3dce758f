"""`kill -9` during the first opening of a profile of release 0.1.0, which is when a later release migrates it."""

import asyncio

from . import doomed, kept


def test_an_opening_has_moments_of_every_kind(moments):
    assert {kind for kind, name in moments if name == "botharness.db"} == {"connection", "statement", "commit"}


def test_nothing_is_lost_wherever_the_first_opening_is_killed(moments, tmp_path):
    was = kept.expected()["team"]
    for moment in doomed.worth_a_kill(moments):
        database = kept.move_in(tmp_path / str(moment)) / "team/botharness.db"
        before = kept.contents(database)

        assert doomed.kill_at(database.parent, moment) == moments[: moment + 1]

        read = asyncio.run(kept.read(database.parent, was["at"], was["stored"]))
        assert kept.losses(read, was["read"]) == [], moment
        assert kept.problems(database.parent) == [], moment
        if kept.column(database, "PRAGMA user_version") != [1]:
            assert kept.contents(database.with_name("botharness.db.generation-1")) == before, moment
