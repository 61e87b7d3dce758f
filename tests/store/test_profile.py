"""The profile's files: what is refused, migrations, locks, privacy and the audit trail."""

import asyncio
import os
import shutil
import stat
from contextlib import closing
from hashlib import sha256

import apsw
import pytest

from botharness.profile import FORMAT
from botharness.store.database import Database, Format, generation_1
from botharness.tools import Reply

from ..host.killing import open_host
from ..team import Team, kinds, refused, texts


def run_sql(path, sql):
    with closing(apsw.Connection(str(path))) as connection:
        return connection.execute(sql).fetchall()


def replace_with_foreign(path):
    path.unlink()
    run_sql(path, "CREATE TABLE recipes (name); INSERT INTO recipes VALUES ('Soup')")


DAMAGE = {
    "newer": (lambda path: run_sql(path, "PRAGMA user_version=99"), "newer-generation", "99"),
    "foreign": (replace_with_foreign, "foreign-database", "another program"),
    "header": (lambda path: path.write_bytes(bytes(16) + path.read_bytes()[16:]), "profile-damaged", "not a database"),
    "text": (lambda path: path.write_text("Shopping list\n" * 50), "profile-damaged", "not a database"),
    "truncated": (lambda path: os.truncate(path, 4096), "profile-damaged", "damaged"),
}


@pytest.mark.parametrize("name", ["botharness.db", "sessions.db"])
@pytest.mark.parametrize("damage", DAMAGE)
async def test_newer_foreign_or_damaged_database_is_refused_with_the_cause_and_left_untouched(team, name, damage):
    await team.close()
    spoil, code, cause = DAMAGE[damage]
    spoil(path := team.folder / name)
    before = path.read_bytes()

    for _ in range(2):  # The first refusal must let go of the lease.
        with refused(code, cause) as caught:
            await team.restart()

    assert name in caught.value.message and path.read_bytes() == before


@pytest.mark.parametrize(
    ("sql", "named"),
    [
        ("DROP TABLE asks", "asks"),
        ("DROP INDEX asks_one_unsettled", "asks_one_unsettled"),
        ("ALTER TABLE bots DROP COLUMN model", "bots"),
    ],
)
async def test_damaged_schema_is_refused_naming_the_place(team, sql, named):
    await team.close()
    run_sql(team.folder / "botharness.db", sql)
    with refused("profile-damaged", named):
        await team.restart()


async def test_session_log_of_another_profile_is_refused(team, tmp_path):
    await team.close()
    async with open_host(tmp_path / "other") as host:
        await host.add_bot("bob")
        await host.wait_reply(await host.send_dm("bob", "Paint", sender="sam"))
    shutil.copy(tmp_path / "other/sessions.db", team.folder)
    with refused("foreign-database", "another profile"):
        await team.restart()


async def test_profile_that_is_a_file_is_refused_naming_it(tmp_path):
    (tmp_path / "notes").write_text("Mine")
    with refused("storage-failed", "notes"):
        async with open_host(tmp_path / "notes"):
            pass


@pytest.mark.parametrize("name", ["my profile/在这里", "file:a?mode=memory#b%20"])
async def test_profile_may_have_any_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    async with open_host(name) as host:
        await host.add_bot("ada")
    async with open_host(tmp_path / name) as host:
        assert await host.bots() == ["ada"]


FIRST = "CREATE TABLE pots (colour TEXT); INSERT INTO pots VALUES ('blue');"
SECOND = "ALTER TABLE pots ADD COLUMN litres INTEGER; UPDATE pots SET litres = 5;"


@pytest.fixture
def old(tmp_path):
    """A database of the first generation."""
    Database(tmp_path / "pots.db", Format(7, (FIRST,))).close()
    return tmp_path / "pots.db"


def test_migration_runs_every_later_script_once_after_a_private_backup(old):
    newest = Format(7, (FIRST, SECOND, "UPDATE pots SET litres = litres + 1;"))
    for _ in range(2):
        Database(old, newest).close()

    backup = old.with_name("pots.db.generation-1")
    assert run_sql(old, "SELECT * FROM pots; PRAGMA user_version") == [("blue", 6), (3,)]
    assert run_sql(backup, "SELECT * FROM pots; PRAGMA user_version") == [("blue",), (1,)]
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    with refused("newer-generation"):
        Database(old, Format(7, (FIRST, SECOND)))


def test_migration_that_fails_leaves_the_old_generation_whole(old):
    with pytest.raises(Exception, match="no such table"):
        Database(old, Format(7, (FIRST, SECOND, "DELETE FROM pots; DELETE FROM brushes;")))

    assert run_sql(old, "SELECT * FROM pots; PRAGMA user_version") == [("blue",), (1,)]
    Database(old, Format(7, (FIRST, SECOND))).close()


def test_migration_does_not_begin_without_its_backup(old):
    old.with_name("pots.db.generation-1").mkdir()
    with refused("storage-failed"):
        Database(old, Format(7, (FIRST, SECOND)))
    assert run_sql(old, "PRAGMA user_version") == [(1,)]


def test_reader_sees_an_older_generation_migrated_and_leaves_its_file_as_it_is(old):
    before = old.read_bytes()

    with closing(Database(old, Format(7, (FIRST, SECOND)), readonly=True)) as reader:
        assert reader.all("SELECT DISTINCT litres FROM pots") == [(5,)]
        assert old.read_bytes() == before
        with closing(Database(old, Format(7, (FIRST,)))) as writer:
            writer.all("DELETE FROM pots")
        reader.refresh()
        assert reader.all("SELECT litres FROM pots") == []


def test_spelling_of_a_schema_does_not_count_as_damage(old):
    with closing(Database(old, Format(7, (FIRST.replace("(", " (\n  "),)))) as database:
        assert database.value("SELECT count() FROM pots")


def test_new_profile_has_the_same_schema_as_a_migrated_one():
    def shape(scripts):
        with closing(apsw.Connection(":memory:")) as db:
            db.execute("".join(scripts))
            columns = "SELECT s.name, c.name, c.type, c.[notnull], c.dflt_value, c.pk FROM sqlite_schema s"
            others = db.execute("SELECT sql FROM sqlite_schema WHERE type <> 'table' AND sql IS NOT NULL")
            kinds = db.execute("SELECT name, wr, strict FROM pragma_table_list").fetchall()
            columns = db.execute(f"{columns}, pragma_table_info(s.name) c").fetchall()
            return {*columns, *kinds, *(" ".join(sql.split()) for (sql,) in others)}

    assert shape([FORMAT.schema]) == shape(FORMAT.generations)


@pytest.mark.parametrize(
    ("name", "digest"), [("botharness.db", "95108837bf4a2e8d"), ("sessions.db", "903e039bb096a7ad")]
)
def test_released_schema_is_never_edited(name, digest):
    assert sha256(generation_1(name).encode()).hexdigest()[:16] == digest


@pytest.mark.parametrize("name", ["botharness.db", "sessions.db"])
async def test_lock_held_briefly_fails_no_assignment_loses_no_command_and_freezes_no_loop(team, name):
    work = await team.working()
    await team.pause()
    with closing(apsw.Connection(str(team.folder / name))) as other:
        other.execute("BEGIN IMMEDIATE")
        work.state["coats"] = 2
        report, sending = asyncio.create_task(work.report("completed")), asyncio.create_task(team.send("Thanks"))

        done, _ = await asyncio.wait([report], timeout=0.1)

    assert not done
    await asyncio.gather(report, sending)
    await work.end()
    assert sorted(kinds(await team.heard())) == ["completed", "message"]


async def test_profile_files_are_private_to_their_owner_whatever_the_umask(harness):
    umask = os.umask(0)
    try:
        team = await Team(harness).open()
        await team.host.send_dm("ada", "Look", sender="sam", attachments=[("plan.txt", b"Blue")])
    finally:
        os.umask(umask)

    paths = [team.folder, *team.folder.rglob("*")]
    assert len(paths) > 6 and [path.name for path in paths if path.stat().st_mode & 0o077] == []


async def test_source_events_never_change(team):
    await team.send()
    await team.close()
    with pytest.raises(apsw.ConstraintError):
        run_sql(team.folder / "botharness.db", "UPDATE events SET text = 'Forged'")


async def test_changes_to_grants_settings_and_repairs_and_refusals_are_audited_with_their_actor(team, tmp_path):
    ask = await team.waiting()
    team.engine.refuse_next()
    await team.host.answer(ask.id, "Blue", sender="sam")
    turn = await team.orchestrator.turn()

    await team.host.revoke_workspace(await team.host.grant_workspace("ada", tmp_path, actor="kim"), actor="lee")
    await team.host.configure(assignment_limit=2, actor="kim")
    await team.host.set_wake("ada", "progress", "none", actor="lee")
    await team.host.dismiss_repair((await team.host.repairs())[0].id, actor="kim")
    with refused("not-found"):
        await team.send(bot="nobody")
    with refused("not-found"):
        await turn.call(Reply("e99999", "Hello"))
    await team.crash()

    assert [(entry.actor, entry.action, entry.code) for entry in await team.host.audit()] == [
        ("kim", "grant_workspace", None),
        ("lee", "revoke_workspace", None),
        ("kim", "configure", None),
        ("lee", "set_wake", None),
        ("kim", "dismiss_repair", None),
        ("sam", "send_dm", "not-found"),
        (turn.session_id, "reply", "not-found"),
    ]


async def test_one_bad_command_harms_nothing_else_in_its_commit(team):
    await team.host.send_dm("ada", "First", sender="sam", idempotency_key="k")
    bad = team.host.send_dm("ada", "Other", sender="sam", idempotency_key="k")

    outcomes = await asyncio.gather(team.send("Before"), bad, team.send("After"), return_exceptions=True)

    assert outcomes[1].code == "idempotency-conflict"
    await team.crash()
    assert texts(await team.host.read_dm("ada", "sam")) == ["First", "Before", "After"]
