"""The journal and the audit trail as `logging` records, with their fields as attributes."""

import logging
from collections.abc import Sequence

from ..kernel.journal import AuditEntry, Fact, Transition
from ..kernel.kernel import Kernel
from .fields import fields_of

journal_log = logging.getLogger("botharness.journal")
audit_log = logging.getLogger("botharness.audit")


class Logs:
    """The reporter for `logging`. A message holds only ids and the machines' words, so no text can forge a line."""

    def __init__(self, with_text: bool) -> None:
        self._with_text = with_text

    @staticmethod
    def is_heard() -> bool:
        return journal_log.isEnabledFor(logging.INFO) or audit_log.isEnabledFor(logging.INFO)

    def report(self, kernel: Kernel, lines: Sequence[Fact | Transition], audit: Sequence[AuditEntry]) -> None:
        for line in lines:
            if journal_log.isEnabledFor(level := _level(kernel, line)):
                fields = fields_of(kernel, line, self._with_text)
                if isinstance(line, Fact):
                    message = "%(kind)s %(event_id)s stored, root %(root_id)s"
                else:
                    message = "%(machine)s %(subject_id)s: %(source)s -> %(dest)s on %(trigger)s"
                journal_log.log(level, message % fields, extra={**fields, "at": line.at})
        for entry in audit:
            outcome = f"refused as {entry.code}" if entry.code else "done"
            extra = {"at": entry.at, "actor": entry.actor, "action": entry.action, "code": entry.code}
            audit_log.info("%r by %r %s", entry.action, entry.actor, outcome, extra=extra)


def _level(kernel: Kernel, line: Fact | Transition) -> int:
    if isinstance(line, Fact):
        return logging.INFO
    outline = kernel.tables[line.machine].row_type.outline
    stands_out = line.source != line.dest and (not outline.routine or line.dest in outline.troubles)
    return logging.INFO if stands_out else logging.DEBUG
