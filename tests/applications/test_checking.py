"""The model checker meets an application's module."""

import pytest
from attrs import define

from botharness import STAY, Edge, Invariant, Lifecycle, Module, Row
from botharness.testing import Violation, replay


@define
class Loan(Row):
    lifecycle = Lifecycle(
        "loan",
        states=("new", "back"),
        initial="new",
        final="back",
        rules=[Edge("return", "new", "back", then="note_return"), Edge("return", "back", STAY, then="note_return")],
    )
    prunable = True

    def note_return(self):
        self.store.all("INSERT INTO app_returns VALUES (?)", (self.id,))


class Library(Module):
    rows = (Loan,)
    schema = "CREATE TABLE app_returns (loan INTEGER NOT NULL) STRICT"


def test_a_table_of_the_schema_may_remember_a_row_that_was_pruned():
    replay(["new loan 1 return", "remove_bot ada", "wait moment", "prune finished older"], modules=[Library])


@pytest.mark.parametrize("column", ["loan", "id"])
def test_a_row_that_is_inserted_twice_is_seen_twice(column):
    class Desk(Library):
        schema = f"CREATE TABLE app_returns ({column} INTEGER NOT NULL) STRICT"
        invariants = (Invariant("came back twice", f"SELECT {column} FROM app_returns GROUP BY 1 HAVING count() > 1"),)

    with pytest.raises(Violation, match="came back twice"):
        replay(["new loan 1 return", "fire loan#1 return"], modules=[Desk])
