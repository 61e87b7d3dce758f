"""Which of an application's modules a profile holds, and adding them to a kernel."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from ...errors import Refused, invalid
from ...kernel.columns import is_own
from ...kernel.erasure import Erasure, Skeletons, listed
from ...kernel.kernel import Kernel
from ...kernel.module import Module
from ...kernel.retention import IN, Doomed, PrunePlan
from ...kernel.rows import Row
from ...tools import ModuleTool
from ...values.wire import converter, dumps, to_json
from .declarations import Declaration
from .migrating import check_invariants, migrate

SCHEMA = """
CREATE TABLE modules (name TEXT PRIMARY KEY, version INTEGER NOT NULL, declaration TEXT NOT NULL) STRICT, WITHOUT ROWID;
"""


class Installed(Module):
    """The table of an application's modules: how many migrations each has had, and what it last declared."""

    schema = SCHEMA
    migrations = (SCHEMA,)

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._added: set[str] = set()
        self.absent: dict[str, Module] = {}
        """The stand-ins for the modules that the profile holds and this process lacks."""

    def install(self, modules: Sequence[type[Module]]) -> None:
        """Add the application's modules, and make or migrate their tables. It commits whole, or changes nothing."""
        stored = self._stored()
        for module in modules:
            self._add(module)
        declared = {module: dumps(to_json(Declaration.of(module))) for module in modules}
        changed = [each for each in modules if stored.get(each.name) != (len(each.migrations), declared[each])]
        path = self.store.path
        for module in changed:
            if path and module.name in stored and (version := stored[module.name][0]) < len(module.migrations):
                self.store.copy_to(path.with_name(f"{path.name}.{module.name}-{version}"))
        if changed:
            self.store.begin_patiently()
            try:
                for module in changed:
                    self._update(module, stored.get(module.name), declared[module])
                for module in modules:
                    check_invariants(self.store, module)
                self._check_absent()
                self.store.commit()
            finally:
                self.store.rollback()
        else:
            self._check_absent()

    def add_absent(self) -> None:
        """Add a stand-in for each module that the profile holds and the kernel lacks."""
        for name, (_, declaration) in self._stored().items():
            if name not in self._added:
                self._added.add(name)
                self.absent[name] = self.kernel.add(_parsed(declaration).module(name))

    def plan_prune(self, plan: PrunePlan) -> None:
        """Keep the story of each row that stays: every row, unless its class is `prunable` and it has ended."""
        for table in self.kernel.own.tables:
            ended = dumps(table.row_type.lifecycle.final if table.row_type.prunable else ())
            plan.keep_events(
                f"SELECT root FROM {table.name} WHERE state NOT IN (SELECT value FROM json_each(?))"
                " OR id IN (SELECT subject FROM timers)",
                ended,
            )

    def prune(self, doomed: Doomed) -> None:
        for table in self.kernel.own.tables:
            doomed.delete(table.name, "id", doomed.subjects(table.row_type.lifecycle.name))

    def plan_forget(self, erasure: Erasure) -> None:
        if staying := [id for id, _ in self._staying(erasure.events)]:
            erasure.unreached.append(
                f"The application's rows {', '.join(staying)}, unless `Module.forget` clears them."
            )
        for name in self.absent:
            erasure.unreached.append(f"What the module {name} keeps. Forget them again on a Host that has it.")

    def keep_skeletons(self, skeletons: Skeletons) -> None:
        skeletons.keep_events(root for _, root in self._staying(skeletons.events))

    def _staying(self, roots: Collection[int]) -> Iterator[tuple[str, int]]:
        """The public id and the root of each row of this work that pruning would keep."""
        for table in self.kernel.own.tables if roots else ():
            ended = dumps(table.row_type.lifecycle.final if table.row_type.prunable else ())
            sql = f"SELECT id, root FROM {table.name} WHERE root {IN}"
            sql += f" AND (NOT state {IN} OR id IN (SELECT subject FROM timers))"
            for id, root in self.store.all(sql, (listed(roots), ended)):
                yield f"{table.row_type.prefix}{id}", root

    def _add(self, kind: type[Module]) -> None:
        if kind.name in self._added or not all(map(is_own, kind.rows)):
            raise invalid("modules", f"names {kind.name} twice, or holds a built-in machine")
        self._added.add(kind.name)
        for handler in self.kernel.add(kind).handlers():
            if not issubclass(tool := handler.tool, ModuleTool):
                raise invalid("modules", f"has a tool, {tool.__name__}, that is not a subclass of ModuleTool")
            self.kernel.own.tools[tool.tool_name] = tool.spec()

    def _update(self, module: type[Module], stored: tuple[int, str] | None, declaration: str) -> None:
        migrate(self.store, module, stored[0] if stored else None)
        kept = {row_type.lifecycle.name: row_type.table_name for row_type in module.rows}
        for machine in _parsed(stored[1]).machines if stored else ():
            if machine.name not in kept:
                message = (
                    f"The module {module.__name__} no longer has the machine {machine.name}, which its journal names"
                )
                raise Refused("module-mismatch", f"{message}. Keep it among the module's rows, under that name.")
            self.kernel.journal.note_new_rules(machine.name)
        for row_type in module.rows:
            self._fit_timers(module, row_type)
        sql = "INSERT OR REPLACE INTO modules (name, version, declaration) VALUES (?,?,?)"
        self.store.all(sql, (module.name, len(module.migrations), declaration))

    def _fit_timers(self, module: type[Module], row_type: type[Row]) -> None:
        """Leave no timer that could only fail. A trigger that is gone may have been renamed, so that is refused."""
        machine = row_type.lifecycle
        if gone := self.kernel.timers.triggers(machine.name) - set(machine.triggers):
            raise Refused(
                "module-mismatch",
                f"The module {module.__name__} no longer has the trigger `{min(gone)}`, for which rows of "
                f"{machine.name} have timers. Keep it until they have rung, or end them by giving it only an Ignore.",
            )
        self.kernel.timers.end_stale(row_type)

    def _check_absent(self) -> None:
        """Refuse to go on without a module whose timers would never ring, or whose machine another has taken."""
        for name, (_, declaration) in self._stored().items():
            for machine in _parsed(declaration).machines if name not in self._added else ():
                if machine.name in self.kernel.tables:
                    message = f"The machine {machine.name} belongs to the module {name}. If that class was renamed"
                    raise Refused("module-mismatch", f'{message}, give it `name = "{name}"`.')
                if count := self.kernel.timers.count(machine.name):
                    message = f"This profile has {count:,} timer(s) of the module {name}, which cannot ring without it"
                    raise Refused("module-missing", f"{message}. Pass it in `modules`.")

    def _stored(self) -> dict[str, tuple[int, str]]:
        rows = self.store.all("SELECT name, version, declaration FROM modules")
        return {name: (version, declaration) for name, version, declaration in rows}


def checked_modules(modules: Any) -> list[type[Module]]:
    listed: list[Any] = list(modules) if isinstance(modules, Iterable) else [None]
    if not all(isinstance(module, type) and issubclass(module, Module) for module in listed):
        raise invalid("modules", "must be a list of subclasses of Module. Give the classes, not instances")
    return listed


def _parsed(declaration: str) -> Declaration:
    return converter.structure(json.loads(declaration), Declaration)
