"""Temporal may repeat any frame, and a worker may miss any answer. Nothing is applied twice."""

import asyncio

from temporalio import activity
from temporalio.client import Client, Interceptor, OutboundInterceptor
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Worker

from botharness.engines.protocol import Role
from botharness.engines.temporal import workflows
from botharness.engines.temporal.host_client import WINDOW
from botharness.engines.temporal.messages import unpack
from botharness.tools import Reply

from . import agents


class Unreliable(Interceptor):
    """Has the Host answer each of a worker's frames, and then loses that answer, once."""

    def __init__(self):
        self.lost = set()

    def intercept_client(self, next):
        lost = self.lost

        class Outbound(OutboundInterceptor):
            async def start_workflow(self, input):
                handle = await super().start_workflow(input)
                if input.workflow == workflows.EXCHANGE and input.args[0] not in lost:
                    lost.add(input.args[0])
                    await handle.result()
                    raise RPCError("The answer was lost.", RPCStatusCode.NOT_FOUND, b"")
                return handle

        return Outbound(next)


async def test_call_whose_answer_was_lost_is_applied_once(site):
    results = asyncio.Future()

    async def orchestrator(turn):
        results.set_result([await turn.call(Reply(turn.items[0].id, "Same")) for _ in range(2)])

    host, unreliable = await site.open(), Unreliable()
    site.client = await Client.connect(site.address, interceptors=[unreliable])
    site.work(orchestrator)
    await host.send_dm("ada", "Say it twice", sender="sam")
    await host.idle()
    assert [reply.id for reply in (await host.read_dm("ada", "sam"))[1:]] == [sent.id for sent in await results]
    assert len(unreliable.lost) == 4


class Overtaken(Interceptor):
    """Holds a turn's first call back until the rest of its window has reached the server."""

    def __init__(self):
        self.ahead = None

    def intercept_client(self, next):
        overtaken, entered, arrivals = self, [], asyncio.Queue()

        class Outbound(OutboundInterceptor):
            async def start_workflow(self, input):
                number = unpack(input.args[0])[0].number
                entered.append(number)
                if number == 1:
                    for _ in range(WINDOW):  # The opening is one of them.
                        await arrivals.get()
                    overtaken.ahead = sorted(entered)[2:]
                handle = await super().start_workflow(input)
                arrivals.put_nowait(number)
                return handle

        return Outbound(next)


async def test_calls_that_overtake_one_are_few_and_wait_for_it(site):
    texts = [str(number) for number in range(3 * WINDOW)]

    async def orchestrator(turn):
        await asyncio.gather(*(turn.call(Reply(turn.items[0].id, text)) for text in texts))

    host, overtaken = await site.open(), Overtaken()
    site.client = await Client.connect(site.address, interceptors=[overtaken])
    site.work(orchestrator)
    await host.send_dm("ada", "Count", sender="sam")
    await host.idle()
    assert [reply.text for reply in (await host.read_dm("ada", "sam"))[1:]] == texts
    assert overtaken.ahead == list(range(2, WINDOW + 1))


async def test_ticket_that_temporal_hands_out_again_starts_no_second_agent(site):
    turns, release = asyncio.Queue(), asyncio.Event()

    async def orchestrator(turn):
        turns.put_nowait(turn)
        await release.wait()
        await turn.call(Reply(turn.items[0].id, "Once"))

    site.work(orchestrator, agents.assignment)
    host = await site.open()
    sent = await host.send_dm("ada", "Hello", sender="sam")
    (record,) = await (await turns.get()).port.recall("worker", 1)
    history = await site.client.get_workflow_handle(record.split()[-1]).fetch_history()
    start = history.events[0].workflow_execution_started_event_attributes
    arguments = await site.client.data_converter.decode(start.input.payloads)
    await site.client.execute_workflow(workflows.TURN, args=arguments, id="again", task_queue=start.task_queue.name)
    assert turns.empty()
    release.set()
    assert (await host.wait_reply(sent)).text == "Once"


async def test_turn_that_workers_drop_unopened_is_offered_three_times_and_then_fails_aloud(site):
    tickets = []

    @activity.defn(name=workflows.TURN)
    async def drop(ticket: bytes):
        tickets.append(ticket)
        raise OSError("disk on fire")

    site.work(only="orchestrator")
    host = await site.open()
    async with Worker(
        site.client, task_queue=workflows.turn_queue(site.task_queue, Role.ASSIGNMENT), activities=[drop]
    ):
        assert (await host.wait_reply(await host.send_dm("ada", "compute 0", sender="sam"))).text == "error"
    (row,) = (await host.assignments("ada", history=True)).items
    assert (len(set(tickets)), row.activity.turns) == (3, 1)
