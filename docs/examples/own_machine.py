"""An application's own machine: an order with a stock guard, a payment timeout and an agent's tool."""

import asyncio

from attrs import define, frozen

from botharness import Edge, Host, Invariant, Lifecycle, LocalEngine, Module, Refusal, Row, ToolCaller, Turn, handles
from botharness.tools import ModuleTool, Reply

STOCK = 3
TAKEN = "SELECT coalesce(sum(chairs), 0) AS taken FROM app_order WHERE state IN ('reserved', 'paid')"

RULES = [
    Edge("place", "new", "reserved", when="is_in_stock", then="await_payment"),
    Refusal("place", "new", "out-of-stock", "There are not that many chairs left."),
    Edge("pay", "reserved", "paid", then="tell_bot"),
    Edge("expire", "reserved", "expired", then="tell_bot"),
    Refusal("place", ("reserved", "paid", "expired"), "already-placed"),
    Refusal(("pay", "expire"), ("new", "paid", "expired"), "not-reserved"),
]
STATES = ("new", "reserved", "paid", "expired")


@define
class Order(Row):
    """Chairs that are reserved until they are paid for."""

    lifecycle = Lifecycle("order", states=STATES, initial="new", final=STATES[2:], timers="expire", rules=RULES)
    chairs: int

    def is_in_stock(self) -> bool:
        return 0 < self.chairs <= STOCK - self.store.value(TAKEN)

    def await_payment(self) -> None:
        self.set_timer("expire", 15 * 60)

    def tell_bot(self) -> None:
        self.tell(f"Your order of {self.chairs} is {self.state}.")


@frozen
class PlaceOrder(ModuleTool[str]):
    """Reserve chairs for 15 minutes, and get the order's id."""

    chairs: int


class Shop(Module):
    rows = (Order,)
    invariants = (Invariant("chairs are taken, which is more than there are", f"{TAKEN} HAVING taken > {STOCK}"),)

    @handles(PlaceOrder)
    def place(self, caller: ToolCaller, call: PlaceOrder) -> str:
        return caller.fire(Order(call.chairs), "place").public_id


async def clerk(turn: Turn) -> None:
    for item in turn.items:
        is_news = item.id != item.root_id
        text = item.text if is_news else await turn.call(PlaceOrder(int(item.text), cause=item.id))
        await turn.call(Reply(to=item.id, text=text))


async def main() -> None:
    async with Host.open("profile", engine=LocalEngine(orchestrator=clerk, assignment=clerk), modules=[Shop]) as host:
        await host.add_bot("ada")
        replies = host.replies(await host.send_dm("ada", "2", sender="sam"))
        await host.fire((await anext(replies)).text, "pay")
        print((await anext(replies)).text)


if __name__ == "__main__":
    asyncio.run(main())
