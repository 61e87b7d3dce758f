"""The Host, which holds no agent: `python temporal_host.py localhost:7233`."""

import asyncio
import sys

from temporalio.client import Client

from botharness import Host
from botharness.engines.temporal import TemporalEngine


async def main(address: str) -> None:
    engine = TemporalEngine(await Client.connect(address), task_queue="primes")
    async with Host.open("profile", engine=engine) as host:
        await host.add_bot("ada")
        sent = [await host.send_dm("ada", limit, sender="sam") for limit in ("1000", "100000")]
        for id in sent:
            print((await host.wait_reply(id)).text)


asyncio.run(main(sys.argv[1]))
