"""An application for these tests: rooms that are booked, by its own code or by agents, and then paid for."""

from enum import StrEnum

from attrs import define, frozen

from botharness import STAY, Edge, Ignore, Invariant, Lifecycle, Module, Refusal, Row, Trigger, handles
from botharness.tools import ModuleTool

PRICE = 80
HOLD_SECONDS = 600
PAY = Trigger[int]("pay")
ENDED = ("paid", "lapsed")

BOOKING = Lifecycle(
    "booking",
    states=("new", "held", *ENDED),
    initial="new",
    final=ENDED,
    timers="lapse",
    rules=[
        Edge("hold", "new", "held", when="is_free", then="await_payment"),
        Refusal("hold", "new", "room-taken", "That room is not free."),
        Ignore("hold", ("held", *ENDED)),
        Edge(PAY, "held", "paid", when="covers_the_rest", then=("take_payment", "tell_bot")),
        Edge(PAY, "held", STAY, then="take_payment"),
        Edge("extend", "held", STAY, then="await_payment"),
        Edge("lapse", "held", "lapsed", then="tell_bot"),
        Refusal((PAY, "extend", "lapse"), ("new", *ENDED), "not-held"),
    ],
)


class Board(StrEnum):
    NONE = "none"
    HALF = "half"


@define
class Booking(Row):
    lifecycle = BOOKING
    room: str
    paid: int = 0
    board: Board = Board.NONE
    note: str | None = None

    def is_free(self):
        taken = "SELECT room FROM app_booking WHERE state IN ('held', 'paid')"
        return self.store.value(f"SELECT 1 FROM app_rooms WHERE name = ? AND name NOT IN ({taken})", (self.room,))

    def covers_the_rest(self, euros: int):
        return self.paid + euros >= PRICE

    def await_payment(self):
        self.set_timer("lapse", HOLD_SECONDS)

    def take_payment(self, euros: int):
        self.paid += euros

    def tell_bot(self):
        if self.bot:
            self.tell(f"Room {self.room} is {self.state}.")


@frozen
class Booked:
    id: str
    state: str


@frozen
class Book(ModuleTool[Booked]):
    """Hold a room for ten minutes."""

    room: str


@frozen
class Pay(ModuleTool[int]):
    """Pay towards a booking, and get the sum that has been paid."""

    booking: str
    euros: int


class Hotel(Module):
    rows = (Booking,)
    schema = """
        CREATE TABLE app_rooms (name TEXT PRIMARY KEY) STRICT;
        INSERT INTO app_rooms (name) VALUES ('1'), ('2'), ('3');
    """
    invariants = (
        Invariant(
            "is booked twice",
            "SELECT 'room ' || room FROM app_booking WHERE state IN ('held', 'paid') GROUP BY room HAVING count() > 1",
        ),
    )

    @handles(Book)
    @handles(Book, role="assignment")
    def book(self, caller, call):
        booking = caller.fire(Booking(call.room), "hold")
        return Booked(booking.public_id, booking.state)

    @handles(Pay)
    @handles(Pay, role="assignment")
    def pay(self, caller, call):
        return caller.fire(caller.row(Booking, call.booking), PAY, call.euros).paid

    def book_new_rooms(self, *names):
        bookings = []
        for name in names:
            self.store.all("INSERT OR IGNORE INTO app_rooms (name) VALUES (?)", (name,))
            bookings.append(booking := self.add_row(Booking(name), bot="ada"))
            booking.fire("hold")
        return bookings

    def query(self, sql):
        return self.store.all(sql)
