"""The model checker meets an application's module."""

from attrs import define

from botharness import Edge, Ignore, Lifecycle, Module, Row
from botharness.testing import replay


@define
class Loan(Row):
    lifecycle = Lifecycle(
        "loan",
        states=("new", "back"),
        initial="new",
        final="back",
        rules=[Edge("return", "new", "back", then="note_return"), Ignore("return", "back")],
    )
    prunable = True

    def note_return(self):
        self.store.all("INSERT INTO app_returns (loan) VALUES (?)", (self.id,))


class Library(Module):
    rows = (Loan,)
    schema = "CREATE TABLE app_returns (loan INTEGER NOT NULL) STRICT"


def test_a_table_of_the_schema_may_remember_a_row_that_was_pruned():
    replay(["new loan 1 return", "remove_bot ada", "wait moment", "prune finished older"], modules=[Library])
