"""OpenTelemetry spans and metrics, through its API alone. Each root message has one trace."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import apsw
from opentelemetry import metrics, trace
from opentelemetry.context import Context

from ..kernel.journal import AuditEntry, Fact, Transition
from ..kernel.kernel import Kernel
from ..machines.orchestrator import ABORTING, BUSY, ORCHESTRATOR, QUEUED
from ..modules.assignments.directory import Directory
from ..modules.assignments.runtime import Assignments
from ..modules.orchestrator.runtime import Orchestrators
from ..store.database import create_private
from ..values import ids
from .fields import fields_of
from .spans import span_ended_by

TRACES = "traces.db"
MAX_TRACES = 100_000
_OPEN = (*BUSY, ABORTING)
_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.5, 1, 2.5, 5, 15, 30, 60, 300, 900, 3600, 14_400, 86_400)


def opened(stack: ExitStack, folder: Path, with_text: bool) -> list["Spans | Metrics"]:
    """A reporter for each provider that the application has set."""

    def is_set(provider: object) -> bool:
        return not type(provider).__module__.startswith(("opentelemetry.trace", "opentelemetry.metrics"))

    reporters: list[Spans | Metrics] = [Metrics()] if is_set(metrics.get_meter_provider()) else []
    if is_set(trace.get_tracer_provider()):
        reporters.append(Spans(stack.enter_context(closing(_Traces(folder / TRACES))), with_text))
    return reporters


class _Traces:
    """The span of each recent root message. The provider chooses its ids, so only this lets a trace outlive a restart.

    It is never synced. If it is lost or damaged, it starts empty, and work that was under way gets a second trace.
    """

    def __init__(self, path: Path) -> None:
        try:
            self._open(path)
        except (apsw.CorruptError, apsw.NotADBError):
            self.close()
            path.unlink()
            self._open(path)

    def _open(self, path: Path) -> None:
        create_private(path)
        self._connection = apsw.Connection(str(path))
        self._connection.execute(
            "PRAGMA synchronous=OFF; PRAGMA locking_mode=EXCLUSIVE; PRAGMA journal_mode=WAL; CREATE TABLE IF NOT EXISTS"
            " traces (n INTEGER PRIMARY KEY, root TEXT UNIQUE, trace TEXT, span TEXT, flags INTEGER)"
        ).fetchall()

    def get(self, root_id: str | None) -> trace.SpanContext | None:
        found: list[Any] = self._connection.execute(
            "SELECT trace, span, flags FROM traces WHERE root = ?", (root_id,)
        ).fetchall()
        for trace_id, span_id, flags in found:
            return trace.SpanContext(int(trace_id), int(span_id), False, trace.TraceFlags(flags))
        return None

    def put(self, root_id: str, span: trace.SpanContext) -> None:
        self._connection.execute(
            "INSERT OR REPLACE INTO traces (root, trace, span, flags) VALUES (?,?,?,?);"
            f" DELETE FROM traces WHERE n <= last_insert_rowid() - {MAX_TRACES}",
            (root_id, str(span.trace_id), str(span.span_id), int(span.trace_flags)),
        )

    def close(self) -> None:
        self._connection.close()


class Spans:
    """The reporter that makes spans."""

    def __init__(self, traces: _Traces, with_text: bool) -> None:
        self._tracer = trace.get_tracer("botharness")
        self._traces = traces
        self._with_text = with_text

    def report(self, kernel: Kernel, lines: Sequence[Fact | Transition], audit: Sequence[AuditEntry]) -> None:
        for line in lines:
            if isinstance(line, Fact):
                if line.item.id == line.root_id:
                    self._root(kernel, line.item.id, line)
                else:
                    kind = kernel.events[ids.number(ids.EVENT, line.item.id)].kind
                    self._child(kernel, kind, line, line.at).end(_nanos(line.at))
            elif ended := span_ended_by(kernel, line):
                span = self._child(kernel, ended.name, line, ended.start)
                for at, trigger, dest in ended.steps:
                    span.add_event(trigger, {"botharness.dest": dest}, _nanos(at))
                if ended.failed:
                    span.set_status(trace.StatusCode.ERROR, f"{line.trigger}: {line.dest}")
                span.end(_nanos(line.at))

    def _child(self, kernel: Kernel, name: str, line: Fact | Transition, start: float) -> trace.Span:
        context = Context()
        if line.root_id:
            parent = self._traces.get(line.root_id) or self._root(kernel, line.root_id, line)
            context = trace.set_span_in_context(trace.NonRecordingSpan(parent), context)
        fields = fields_of(kernel, line, self._with_text)
        attributes = {f"botharness.{name}": value for name, value in fields.items()}
        return self._tracer.start_span(name, context, attributes=attributes, start_time=_nanos(start))

    def _root(self, kernel: Kernel, root_id: str, line: Fact | Transition) -> trace.SpanContext:
        """A trace's first span. That of one bot's message to another is linked to the trace in which it was sent."""
        event = kernel.events.get(ids.number(ids.EVENT, root_id))
        is_own = isinstance(line, Fact) and line.item.id == root_id
        fields = fields_of(kernel, line, self._with_text) if is_own else {"root_id": root_id, "bot": line.bot or ""}
        sender = self._traces.get(ids.public(ids.EVENT, event.root)) if event else None
        at = _nanos(event.at if event else line.at)
        span = self._tracer.start_span(
            "root message",
            Context(),
            trace.SpanKind.CONSUMER,
            {f"botharness.{name}": value for name, value in fields.items()},
            [trace.Link(sender)] if sender else [],
            at,
        )
        span.end(at)
        self._traces.put(root_id, span.get_span_context())
        return span.get_span_context()


class Metrics:
    """The reporter that keeps metrics."""

    def __init__(self) -> None:
        meter = metrics.get_meter("botharness")
        self._events = meter.create_counter("botharness.events", "{event}", "Source Events stored")
        self._moves = meter.create_counter("botharness.transitions", "{transition}", "Edges that the machines took")
        self._refusals = meter.create_counter("botharness.refusals", "{refusal}", "Commands and tool calls refused")
        self._slots = meter.create_gauge("botharness.slots.held", "{slot}", "Assignments that hold a slot")
        self._limit = meter.create_gauge("botharness.slots.limit", "{slot}", "The Assignment Concurrency Limit")
        self._asks = meter.create_gauge("botharness.asks.open", "{ask}", "Asks that wait for an answer")
        self._open = meter.create_gauge("botharness.turns.open", "{turn}", "Orchestrator turns that are open")
        self._queued = meter.create_gauge("botharness.turns.queued", "{turn}", "Orchestrator turns that wait for room")
        self._duration = meter.create_histogram(
            "botharness.duration", "s", "Turns, runs and waits", explicit_bucket_boundaries_advisory=_SECONDS
        )
        self._has_counted_asks = False
        self._turns_counted_at: int | None = None
        self._open_turns = self._queued_turns = 0

    def report(self, kernel: Kernel, lines: Sequence[Fact | Transition], audit: Sequence[AuditEntry]) -> None:
        asks_moved = not self._has_counted_asks
        for line in lines:
            if isinstance(line, Fact):
                kind = kernel.events[ids.number(ids.EVENT, line.item.id)].kind
                self._events.add(1, {"kind": kind})
                asks_moved |= kind == "ask"
                continue
            self._moves.add(1, {"machine": line.machine, "trigger": line.trigger, "dest": line.dest})
            asks_moved |= line.machine == "ask"
            if ended := span_ended_by(kernel, line):
                self._duration.record(line.at - ended.start, {"name": ended.name, "dest": line.dest})
        for entry in audit:
            if entry.code:
                self._refusals.add(1, {"code": entry.code})
        held, limit = kernel[Assignments].slots()
        self._slots.set(held)
        self._limit.set(limit)
        if asks_moved:
            self._has_counted_asks = True
            self._asks.set(sum(kernel[Directory].count_open_asks().values()))
        self._follow_turns(kernel, lines)

    def _follow_turns(self, kernel: Kernel, lines: Sequence[Fact | Transition]) -> None:
        """Count once, and then follow the journal: a queue may be too long to count at each commit."""
        if self._turns_counted_at is None:
            self._open_turns = len(kernel[Orchestrators].busy())
            self._queued_turns = sum(kernel[Orchestrators].count_queued().values())
            self._turns_counted_at = kernel.journal.end()
        for line in lines:
            if isinstance(line, Transition) and line.machine == ORCHESTRATOR.name and line.seq > self._turns_counted_at:
                self._open_turns += (line.dest in _OPEN) - (line.source in _OPEN)
                self._queued_turns += (line.dest == QUEUED) - (line.source == QUEUED)
        self._open.set(self._open_turns)
        self._queued.set(self._queued_turns)


def _nanos(seconds: float) -> int:
    return round(seconds * 1e9)
