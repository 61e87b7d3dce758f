"""The manual's own_machine.py is run, killed, drawn and checked."""

import asyncio
import multiprocessing
import random
import signal
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

from botharness import Host, LocalEngine, Refused
from botharness.testing.harness import Harness
from botharness.values.imports import load_module

from ..operations.stage import problems
from ..programs import require
from ..team import PATIENCE

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "own_machine.py"
SHOP = f"{EXAMPLE}:Shop"


def run(folder, *arguments):
    return subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True, timeout=300)


def the_shop():
    return load_module(str(EXAMPLE), wanted="Shop")


def with_chairs_for_all(assign=setattr):
    shop = the_shop()
    assign(shop, "STOCK", 10**6)
    assign(shop.Shop, "invariants", ())
    return shop


def trade(folder, life, pipe):
    """Have four people order, and pay for every other order. Tell the parent of each acknowledged DM and payment."""
    shop = with_chairs_for_all()

    async def buy(host, sender):
        for number in count():
            pipe.send(("sent", sender, sent := await host.send_dm("ada", "1", sender=sender)))
            order = (await host.wait_reply(sent)).text
            if number % 2:
                pipe.send(("paid", sender, (await host.fire(order, "pay")).public_id))

    async def main():
        engine = LocalEngine(orchestrator=shop.clerk, assignment=shop.clerk)
        async with Host.open(folder, engine=engine, modules=[shop.Shop]) as host:
            await host.add_bot("ada")
            await asyncio.gather(*(buy(host, f"{life}.{n}") for n in range(4)))

    asyncio.run(main())


def kill_after(folder, life, steps):
    """What a process acknowledged before it was killed, just after its nth word."""
    processes = multiprocessing.get_context("forkserver")
    reading, writing = processes.Pipe(duplex=False)
    process = processes.Process(target=trade, args=(folder, life, writing))
    process.start()
    writing.close()
    told = []
    with reading, suppress(EOFError):
        try:
            while len(told) < steps and reading.poll(PATIENCE):
                told.append(reading.recv())
        finally:
            process.kill()
            process.join()
        while True:
            told.append(reading.recv())
    assert process.exitcode == -signal.SIGKILL and len(told) >= steps
    process.close()
    return told


def test_it_runs(tmp_path):
    ran = run(tmp_path, EXAMPLE)
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, "Your order of 2 is paid.\n", "")


async def test_through_kills_each_message_makes_one_order_whose_end_its_sender_hears_once(tmp_path, monkeypatch):
    chance = random.Random(13)
    told = [word for life in range(8) for word in kill_after(tmp_path, life, chance.randint(3, 20))]
    shop = with_chairs_for_all(monkeypatch.setattr)
    async with Harness(tmp_path) as harness:
        harness.clock.advance(max(0, (tmp_path / "botharness.db").stat().st_mtime - harness.clock.now()))
        host = await harness.open(orchestrator=shop.clerk, assignment=shop.clerk, modules=[shop.Shop])
        await harness.settle()
        await harness.advance(3600)
        await harness.settle()
        orders = {order.public_id: order for order in (await host.rows(shop.Order, limit=200)).items}
        assert set(Counter(order.root for order in orders.values()).values()) == {1}
        for what, sender, id in told:
            if what == "paid":
                assert orders[id].state == "paid"
            else:
                order, *news = [said.text for said in await host.read_dm("ada", sender) if said.reply_to == id]
                assert news == [f"Your order of 1 is {orders[order].state}."]
        assert {order.state for order in orders.values()} == {"paid", "expired"}
        assert await host.repairs() == []
    assert problems(tmp_path) == {}


async def test_its_guard_sells_no_chair_twice(harness):
    shop = the_shop()
    host = await harness.open(orchestrator=shop.clerk, assignment=shop.clerk, modules=[shop.Shop])
    await host.add_bot("ada")
    orders = await asyncio.gather(*(host.fire(shop.Order(2), "place", bot="ada") for _ in "ab"), return_exceptions=True)
    assert [order.code if isinstance(order, Refused) else order.state for order in orders] == [
        "reserved",
        "out-of-stock",
    ]


def test_it_is_drawn(tmp_path):
    require("dot")
    assert run(tmp_path, "-m", "botharness", "diagrams", "--module", SHOP).returncode == 0
    assert {path.name for path in (tmp_path / "diagrams").iterdir()} == {
        "README.md",
        *(f"order.{kind}" for kind in ("mmd", "dot", "svg")),
    }
    for drawing in (tmp_path / "diagrams").glob("order.*"):
        assert all(word in drawing.read_text("utf-8") for word in ("reserved", "expire", "in_stock"))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("", ""), (" - self.store.value(TAKEN)", "")],
    ids=["as it is", "a guard that forgets other orders"],
)
def test_the_checker_passes_it_and_finds_a_planted_fault(tmp_path, right, wrong):
    source = EXAMPLE.read_text("utf-8")
    assert right in source
    (tmp_path / "shop.py").write_text(source.replace(right, wrong), "utf-8")
    ran = run(tmp_path, "-m", "botharness", "check", "--quick", "--module", "shop.py:Shop")
    assert (ran.returncode, "which is more than there are" in ran.stdout) == ((1, True) if right else (0, False))


def test_the_checker_asks_for_examples_when_its_own_values_pass_no_guard(tmp_path):
    (tmp_path / "shop.py").write_text(EXAMPLE.read_text("utf-8").replace("return 0 <", "return 2 <"), "utf-8")
    ran = run(tmp_path, "-m", "botharness", "check", "--quick", "--module", "shop.py:Shop")
    assert ran.returncode == 1 and "in the module's `examples`" in ran.stdout


def test_a_row_that_is_given_as_the_module_is_named(tmp_path):
    ran = run(tmp_path, "-m", "botharness", "diagrams", "--module", f"{EXAMPLE}:Order")
    assert ran.returncode == 1 and "own_machine.py:Order is not a subclass of Module" in ran.stderr
