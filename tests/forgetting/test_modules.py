"""An application's own rows and tables when a person is forgotten."""

from attrs import define

from botharness import Edge, Ignore, Lifecycle, Module, Row

from ..team import Team
from .traces import NAME, SECRET, assert_gone


@define
class Order(Row):
    lifecycle = Lifecycle(
        "order",
        states=("new", "open", "done"),
        initial="new",
        final="done",
        rules=[
            Edge("place", "new", "open"),
            Ignore("place", ("open", "done")),
            Edge("ship", "open", "done", then="announce"),
            Ignore("ship", ("new", "done")),
        ],
    )
    prunable = True
    note: str

    def announce(self):
        self.tell("It has shipped.")


class Shop(Module):
    rows = (Order,)
    schema = "CREATE TABLE app_customers (name TEXT PRIMARY KEY) STRICT;"

    def enrol(self, name):
        self.store.all("INSERT INTO app_customers (name) VALUES (?)", (name,))

    def forget(self, erasure):
        self.store.all("DELETE FROM app_customers WHERE name = ?", (erasure.sender,))
        for order in self.table(Order).find("SELECT id FROM app_order"):
            if order.root in erasure.events:
                order.note = ""


async def test_an_ended_row_goes_and_an_open_one_stays_and_is_reported(harness):
    team = await Team(harness).open(modules=[Shop])
    causes = [await team.send(SECRET, sender=NAME) for _ in range(2)]
    done, open = [await team.host.fire(Order(note=SECRET), "place", cause=cause) for cause in causes]
    await team.host.fire(done, "ship")
    await team.heard()

    gone = await team.host.forget(NAME)

    assert [order.id for order in (await team.host.rows(Order)).items] == [open.id]
    assert any(f"rows {open.public_id}," in place for place in gone.unreached)
    await team.host.fire(open, "ship")
    assert await team.heard() == []
    assert_gone(team.folder)


async def test_a_module_erases_someone_whom_only_it_knows(harness):
    team = await Team(harness).open(modules=[Shop])
    await team.host.run(Shop.enrol, NAME)

    await team.host.forget(NAME)

    assert_gone(team.folder)
