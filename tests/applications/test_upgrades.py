"""A profile meets a later, an earlier or no version of an application's module."""

import itertools

import pytest
from attrs import define, frozen

from botharness import Edge, Host, Ignore, Invariant, Lifecycle, LocalEngine, Module, Row, handles
from botharness.tools import ModuleTool

from ..operations.stage import problems, sql
from ..team import assignment, orchestrator, refused


def machine(*states, name="parcel"):
    """A lifecycle in which `move` goes from each state to the next."""
    edges = [Edge("move", source, dest) for source, dest in itertools.pairwise(states)]
    return Lifecycle(name, states=states, initial=states[0], timers="move", rules=[*edges, Ignore("move", states[-1])])


def post(*, lifecycle=None, fields=None, defaults=None, **members):
    """One version of a module."""
    lifecycle = lifecycle or machine("new", "sent", "there")
    body = {"lifecycle": lifecycle, "__annotations__": {"to": str} if fields is None else fields, **(defaults or {})}

    def wait(self, id):
        self.table(row)[id].set_timer("move", 3600)

    row = define(type("Parcel", (Row,), body))
    return type("Post", (Module,), {"rows": (row,), "wait": wait, **members})


def opening(folder, *modules):
    return Host.open(folder, engine=LocalEngine(orchestrator=orchestrator, assignment=assignment), modules=modules)


@pytest.fixture
async def parcel(tmp_path):
    async with opening(tmp_path, module := post()) as host:
        return await host.fire(module.rows[0]("Kim"), "move")


def dump(folder):
    tables = ("sqlite_schema", "app_parcel", "modules", "settings")
    return [sql(folder / "botharness.db", f"SELECT * FROM {table}") for table in tables]


async def test_a_field_with_a_default_and_a_new_state_need_no_migration(tmp_path, parcel):
    later = post(
        lifecycle=machine("new", "packed", "sent", "there"), fields={"to": str, "grams": int}, defaults={"grams": 20}
    )
    async with opening(tmp_path, later) as host:
        moved = await host.fire(parcel.public_id, "move")
    assert (moved.state, moved.to, moved.grams) == ("there", "Kim", 20)
    assert problems(tmp_path) == {}


async def test_a_migration_runs_once_after_a_copy_is_made_and_never_in_a_new_profile(tmp_path, parcel):
    script = """
        ALTER TABLE app_parcel RENAME COLUMN "to" TO name;
        UPDATE app_parcel SET name = name || '!', state = 'posted' WHERE state = 'sent';
    """
    later = post(lifecycle=machine("new", "posted", "there"), fields={"name": str}, migrations=[script])
    for _ in range(2):
        async with opening(tmp_path, later) as host:
            row = await host.row(parcel.public_id)
        assert (row.state, row.name) == ("posted", "Kim!")
    assert problems(tmp_path) == {}
    assert sql(tmp_path / "botharness.db.post-0", 'SELECT state, "to" FROM app_parcel') == [("sent", "Kim")]
    async with opening(tmp_path / "new", later) as host:
        assert (await host.fire(later.rows[0]("Sam"), "move")).name == "Sam"
    with refused("module-mismatch", "has 0 migrations, and the profile has had 1"):
        async with opening(tmp_path, post()):
            pass


@pytest.mark.parametrize(
    ("words", "changes"),
    [
        ("a new field, Parcel.grams", {"fields": {"to": str, "grams": int}}),
        ("changed the type of Parcel.to", {"fields": {"to": int}}),
        ("no longer has the field Parcel.to", {"fields": {}}),
        ("no longer has the state `sent`", {"lifecycle": machine("new", "there")}),
        ("no longer has the machine parcel", {"lifecycle": machine("new", "sent", name="letter")}),
        ('give it `name = "post"`', {"name": "mail"}),
        ("migration 2 that failed", {"migrations": ["DELETE FROM app_parcel", "SELECT grams FROM app_parcel"]}),
        ("changes journal", {"migrations": ["DELETE FROM app_parcel; DELETE FROM journal"]}),
        ("makes stamps", {"migrations": ["CREATE TABLE stamps (id)"]}),
        ("ends a transaction", {"migrations": ["DELETE FROM app_parcel; COMMIT"]}),
        ("no such column: grams", {"invariants": [Invariant("is heavy", "SELECT grams FROM app_parcel")]}),
        ("changes app_parcel", {"invariants": [Invariant("is there", "DELETE FROM app_parcel RETURNING id")]}),
    ],
)
async def test_a_change_that_would_lose_or_misread_rows_is_refused_and_changes_nothing(
    tmp_path, parcel, words, changes
):
    before = dump(tmp_path)
    with refused("module-mismatch", words):
        async with opening(tmp_path, post(**changes)):
            pass
    assert dump(tmp_path) == before
    async with opening(tmp_path, post()) as host:
        assert (await host.fire(parcel.public_id, "move")).state == "there"


async def test_a_host_without_the_module_keeps_its_rows_and_does_not_open_over_its_timers(tmp_path, parcel):
    async with opening(tmp_path) as host:
        assert (await host.row(parcel.public_id)).state == "sent"
        with refused("module-missing", "belongs to the module post"):
            await host.fire(parcel.public_id, "move")
    async with opening(tmp_path, module := post()) as host:
        await host.run(module.wait, parcel.id)
    with refused("module-missing", "1 timer(s) of the module post"):
        async with opening(tmp_path):
            pass


@pytest.fixture
async def waiting(tmp_path, parcel):
    """The parcel has a timer for `move`."""
    async with opening(tmp_path, module := post()) as host:
        await host.run(module.wait, parcel.id)


def only(trigger, *rules):
    rules = [Edge(trigger, "new", "sent"), Ignore(trigger, "sent"), *rules]
    return Lifecycle("parcel", states=("new", "sent"), initial="new", rules=rules)


@pytest.mark.parametrize(
    ("left", "changes"),
    [
        (1, {"lifecycle": machine("new", "packed", "sent", "there")}),
        (0, {"migrations": ["UPDATE app_parcel SET state = 'there'"]}),
        (0, {"migrations": ["DELETE FROM app_parcel"]}),
        (0, {"lifecycle": only("send", Ignore("move", ("new", "sent")))}),
    ],
)
async def test_a_timer_outlives_a_change_only_if_its_row_still_has_an_edge_for_it(tmp_path, waiting, left, changes):
    async with opening(tmp_path, post(**changes)):
        assert sql(tmp_path / "botharness.db", "SELECT count() FROM timers") == [(left,)]


async def test_renaming_a_trigger_does_not_lose_its_timers(tmp_path, waiting):
    with refused("module-mismatch", "no longer has the trigger `move`"):
        async with opening(tmp_path, post(lifecycle=only("send"))):
            pass
    assert sql(tmp_path / "botharness.db", "SELECT trigger FROM timers") == [("move",)]


@pytest.mark.parametrize("modules", [[post(), post()], [post(), post(name="mail")], [object], [post().rows[0]]])
async def test_modules_that_clash_or_are_none_are_refused(tmp_path, modules):
    with refused("invalid-arguments", "modules"):
        async with opening(tmp_path, *modules):
            pass


@pytest.mark.parametrize(
    ("words", "changes"),
    [
        ("Parcel.to is a list", {"fields": {"to": list[str]}}),
        ("named `tell`", {"fields": {"tell": str}}),
        ("Post.store takes a name", {"store": None}),
        ("Post.prune takes a name", {"prune": lambda self: None}),
        ("must be a list or a tuple", {"migrations": "DROP TABLE app_parcel"}),
        ("one string of SQL", {"schema": ["CREATE TABLE app_stamps (id)"]}),
        ("must be an Invariant", {"invariants": ["SELECT id FROM app_parcel"]}),
    ],
)
def test_a_declaration_that_cannot_work_fails_at_import(words, changes):
    with pytest.raises(TypeError, match=words):
        post(**changes)


def test_a_frozen_row_fails_at_import():
    with pytest.raises(TypeError, match="Parcel is frozen"):
        post(rows=[frozen(type("Parcel", (Row,), {"lifecycle": machine("new", "sent")}))])


def test_a_tool_with_no_decorator_fails_at_import():
    class Send(ModuleTool[str]):
        to: str

    with pytest.raises(TypeError, match=r"decorated with attrs\.frozen"):
        handles(Send)
