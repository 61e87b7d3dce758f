import logging
import subprocess
import sys
from collections import Counter

import pytest
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ParentBased

from botharness.tools import Reply, SendDm

from .team import Team, refused


@pytest.fixture
def spans(monkeypatch):
    """A global provider can be set only once in a process, so this one is lent for the test."""
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    return exporter.get_finished_spans


@pytest.fixture
def logs(caplog):
    caplog.set_level(logging.DEBUG, "botharness")
    return lambda name: [record for record in caplog.records if record.name == f"botharness.{name}"]


async def test_each_journal_line_is_logged_once_with_its_fields_and_without_its_text(logs, team):
    ask = await team.waiting("A private matter")
    with refused("not-found"):
        await team.host.answer("e999", "A private answer", sender="sam\nforged")
    lines = await team.journal()
    await team.close()
    assert [record.seq for record in logs("journal")] == [line.seq for line in lines]
    [asked] = [record for record in logs("journal") if getattr(record, "kind", None) == "ask"]
    assert (asked.levelname, asked.bot, asked.event_id, asked.root_id) == ("INFO", "ada", ask.id, ask.root_id)
    assert logs("audit")[-1].getMessage() == "'answer' by 'sam\\nforged' refused as not-found"
    assert "private" not in str([vars(record) for record in logs("journal") + logs("audit")])


async def test_one_root_message_has_one_trace_even_across_a_restart(spans, team):
    ask = await team.waiting("A private matter")
    await team.finished("Another matter")
    await team.restart(downtime=60)
    await team.host.answer(ask.id, "Blue", sender="sam")
    work = await team.assignment.turn()
    await team.advance(7)
    await work.complete()
    turn = await team.orchestrator.turn()
    await turn.call(Reply(ask.root_id, "Done"))
    await turn.end()
    await team.close()

    assert len({span.context.trace_id for span in spans()}) == 2
    root, *rest = [span for span in spans() if span.attributes["botharness.root_id"] == ask.root_id]
    assert (root.name, root.parent) == ("root message", None)
    assert {(span.context.trace_id, span.parent.span_id) for span in rest} == {
        (root.context.trace_id, root.context.span_id)
    }
    seconds = sorted((span.name, round((span.end_time - span.start_time) / 1e9)) for span in rest)
    assert [pair for pair in seconds if pair[1]] == [("assignment run", 7), ("open ask", 60)]
    assert Counter(span.name for span in rest)["orchestrator turn"] == 3
    assert "private" not in "".join(span.to_json() for span in spans())


async def test_a_bots_message_begins_a_linked_trace_and_a_failed_turn_is_an_error(spans, team):
    await team.host.add_bot("bea")
    turn = await team.wake()
    await turn.call(SendDm("bea", "Hello"))
    await turn.end()
    await (await team.orchestrator.turn()).fail()
    await team.close()
    first, second = [span for span in spans() if span.name == "root message"]
    assert [link.context.trace_id for link in second.links] == [first.context.trace_id]
    [failed] = [span for span in spans() if not span.status.is_ok]
    assert (failed.name, failed.context.trace_id) == ("orchestrator turn", second.context.trace_id)


async def test_the_applications_sampler_decides(spans, team):
    trace.get_tracer_provider().sampler = ParentBased(ALWAYS_OFF)
    trace.get_tracer("botharness").sampler = ParentBased(ALWAYS_OFF)
    await team.restart()
    await team.finished()
    await team.close()
    assert spans() == ()


async def test_text_is_included_when_asked_for_and_a_damaged_trace_file_is_replaced(spans, logs, team, monkeypatch):
    await team.close()
    (team.folder / "traces.db").write_bytes(b"Not a database. " * 100)
    monkeypatch.setenv("BOTHARNESS_TELEMETRY_TEXT", "1")
    await team.restart()
    await team.send("Paint the shed")
    await team.close()
    assert spans()[0].attributes["botharness.text"] == logs("journal")[0].text == "Paint the shed"


async def test_metrics_count_work_refusals_and_slots(team, monkeypatch):
    reader = InMemoryMetricReader()
    monkeypatch.setattr(metrics._internal, "_METER_PROVIDER", MeterProvider([reader], shutdown_on_exit=False))
    await team.restart()
    await team.waiting()
    await team.host.configure(assignment_limit=1)
    await team.working()
    with refused("assignment-capacity"):
        await (await team.wake()).create()
    await team.close()
    [scope] = reader.get_metrics_data().resource_metrics[0].scope_metrics
    points = {
        (metric.name.removeprefix("botharness."), *point.attributes.values()): getattr(point, "value", None)
        for metric in scope.metrics
        for point in metric.data.data_points
    }
    assert (points["events", "message"], points["transitions", "liveness", "create", "starting"]) == (3, 2)
    assert (points["refusals", "assignment-capacity"], points["asks.open",], points["slots.limit",]) == (1, 1, 1)
    assert ("duration", "orchestrator turn", "idle") in points


async def test_the_queue_is_counted_and_is_no_part_of_a_turns_span(spans, harness, monkeypatch):
    def gauges():
        [scope] = reader.get_metrics_data().resource_metrics[0].scope_metrics
        points = {metric.name: metric.data.data_points[0] for metric in scope.metrics}
        return points["botharness.turns.open"].value, points["botharness.turns.queued"].value

    reader = InMemoryMetricReader()
    monkeypatch.setattr(metrics._internal, "_METER_PROVIDER", MeterProvider([reader], shutdown_on_exit=False))
    team = await Team(harness).open(max_turns=1)
    first = await team.wake()
    kims, _ = await team.send(sender="kim"), await team.send(sender="lee")
    await team.advance(7)
    assert gauges() == (1, 2)
    await first.end()
    second = await team.orchestrator.turn()
    await team.advance(2)
    assert gauges() == (1, 1)
    await second.end()
    await team.heard()
    await team.close()

    assert gauges() == (0, 0)
    hers = [span for span in spans() if span.attributes["botharness.root_id"] == kims]
    seconds = {span.name: round((span.end_time - span.start_time) / 1e9) for span in hers}
    assert (seconds["attention"], seconds["orchestrator turn"]) == (9, 2)


async def test_a_listener_that_fails_harms_no_work(logs, team):
    def fail(record):
        raise RuntimeError("boom")

    logging.getLogger("botharness.journal").addFilter(fail)
    try:
        assert await team.liveness(await team.finished()) == "idle"
    finally:
        logging.getLogger("botharness.journal").removeFilter(fail)
    assert logs("telemetry")


@pytest.mark.parametrize("first", ["pass", "import opentelemetry.trace, opentelemetry.metrics"])
def test_with_no_listener_nothing_follows_the_journal(tmp_path, first):
    program = f"""
import asyncio, sys
{first}
from botharness import Host, LocalEngine
async def agent(turn): ...
async def main():
    async with Host.open(".", engine=LocalEngine(orchestrator=agent, assignment=agent)):
        print([task for task in asyncio.all_tasks() if "follow" in repr(task)], "opentelemetry" in sys.modules)
asyncio.run(main())
"""
    ran = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert ran.stdout == f"[] {first != 'pass'}\n"
