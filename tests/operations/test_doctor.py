import pytest

from .stage import problems, sql


@pytest.fixture
async def folder(team):
    await team.host.send_dm("ada", "See this", sender="sam", attachments=[("plan.txt", b"north wall")])
    await team.heard()
    await team.finished()
    await team.waiting()
    await team.close()
    return team.folder


async def test_a_profile_in_the_middle_of_its_work_is_healthy(team):
    ask = await team.waiting()
    team.engine.refuse_next()
    await team.host.answer(ask.id, "Blue", sender="sam")
    await team.heard()
    await team.working()
    await (await team.wake()).fail()
    await team.crash()
    assert problems(team.folder) == {}


@pytest.mark.parametrize(
    ("damage", "check", "words"),
    [
        ("UPDATE asks SET state = 'answered', unsettled = 0", "invariants", "no answer that names it was accepted"),
        ("UPDATE admissions SET state = 'ignored'", "journal", "stored as ignored, but the journal leaves it handled"),
        ("UPDATE journal SET dest = 'stopped' WHERE trigger = 'create'", "journal", "no edge from new to stopped"),
        ("UPDATE journal SET machine = 'weather' WHERE trigger = 'create'", "journal", "weather has no edge"),
        ("DELETE FROM journal WHERE trigger = 'observe'", "journal", "moved from observed, but was delivering"),
        ("DELETE FROM events WHERE kind = 'notice'", "journal", "is gone"),
        ("DROP INDEX asks_open", "integrity", "asks_open"),
    ],
)
async def test_a_change_behind_the_machines_back_is_found(folder, damage, check, words):
    sql(folder / "botharness.db", damage)
    assert words in problems(folder)[check][0]


async def test_a_damaged_page_is_found(folder):
    [(page, size)] = sql(
        folder / "botharness.db",
        "SELECT rootpage, page_size FROM sqlite_schema, pragma_page_size WHERE name = 'journal'",
    )
    with (folder / "botharness.db").open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    assert {"integrity", "journal"} <= set(problems(folder))


async def test_a_session_log_that_is_behind_or_foreign_is_found(folder):
    sql(folder / "sessions.db", "DELETE FROM deliveries")
    assert "was accepted, but the log" in problems(folder)["session-log"][0]
    sql(folder / "sessions.db", "UPDATE owner SET profile_id = 'other'")
    assert problems(folder) == {"session-log": ("sessions.db belongs to another profile",)}


async def test_a_changed_attachment_and_a_readable_database_are_found(folder):
    [path] = (folder / "attachments").iterdir()
    path.write_text("south wall")
    folder.chmod(0o755)
    (folder / "botharness.db").chmod(0o644)
    assert set(problems(folder)) == {"attachments", "privacy"}
