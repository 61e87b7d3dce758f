"""A real `botharness serve`, killed at random, beside a Feishu that redelivers, drops connections and rate-limits.

For a longer run, set SERVE_KILLS (and SERVE_SEED). There are ten messages for each kill.
"""

import asyncio
import os
import random
import shutil
import signal
import socket

import pytest

from botharness import Host, LocalEngine
from botharness.providers.protocol import ReplyRoute

from ..providers.feishu_events import APP_ID, APP_SECRET, BOT_ID, ENCRYPT_KEY, VERIFICATION_TOKEN, id_of, said
from ..providers.feishu_mock import FeishuMock
from ..team import assignment, orchestrator
from .test_serve import EXAMPLE, Serve

KILLS, SEED = int(os.environ.get("SERVE_KILLS", 4)), int(os.environ.get("SERVE_SEED", 1))
SECRETS = {"APP_SECRET": APP_SECRET, "ENCRYPT_KEY": ENCRYPT_KEY, "VERIFICATION_TOKEN": VERIFICATION_TOKEN}
FILE = """
profile = "profile"
engine = {{kind = "functions", orchestrator = "desk_agents:orchestrator", assignment = "desk_agents:assignment"}}
listen.port = {port}
inspector.enabled = false
[bots.ada]
[providers.feishu]
kind = "feishu"
bot = "ada"
allow_senders = ["ou_sam"]
app_id = "{app_id}"
app_secret_env = "APP_SECRET"
domain = "{domain}"
ingress = "{ingress}"
"""
FOR_WEBHOOKS = 'encrypt_key_env = "ENCRYPT_KEY"\nverification_token_env = "VERIFICATION_TOKEN"\n'


def message(chance, number):
    """An event, and where its reply belongs: a direct chat, a group, or one of a group's topics."""
    direct, thread = chance.choice([(True, None), (False, None), (False, "omt_1"), (False, "omt_2")])
    chat, mentions = f"oc_{direct}_{chance.randrange(2 * KILLS)}", [] if direct else [(BOT_ID, "Ada")]
    event = said(f"#{number}", chat=chat, direct=direct, thread=thread, mentions=mentions)
    return event, (f"Done: #{number}", ReplyRoute(chat, thread, id_of(event)))


@pytest.mark.timeout(120 + 10 * KILLS)
@pytest.mark.parametrize("ingress", ["long-connection", "webhook"])
async def test_each_message_gets_exactly_one_reply_in_its_own_thread(tmp_path, ingress):
    chance, file = random.Random(SEED), tmp_path / "botharness.toml"
    events, expected = zip(*(message(chance, number) for number in range(10 * KILLS)), strict=True)
    shutil.copy(EXAMPLE / "desk_agents.py", tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    async with FeishuMock(seed=SEED, chaos=0.2, per_second=2) as feishu, asyncio.TaskGroup() as deliveries:
        text = FILE.format(port=port, app_id=APP_ID, domain=feishu.url, ingress=ingress)
        file.write_text(text + FOR_WEBHOOKS * (ingress == "webhook"))
        if ingress == "webhook":
            feishu.webhook_url = f"http://127.0.0.1:{port}/webhooks/feishu"

        unanswered = []
        for life in range(KILLS):
            async with Serve.started(file, **SECRETS) as serve:
                await serve.says("^Ready")
                again = chance.sample(events[: 10 * life], min(life, 3))
                for event in *events[10 * life : 10 * life + 10], *again:
                    deliveries.create_task(feishu.deliver(event))
                # Either as one of the next sends reaches the far side, or at any moment before that.
                sends = len(feishu.attempts) + chance.randint(1, 10)
                sent = asyncio.create_task(feishu.until(lambda sends=sends: len(feishu.attempts) >= sends))
                await asyncio.wait([sent], timeout=chance.choice([chance.uniform(0, 0.3), 10]))
                assert await serve.ended(signal.SIGKILL) == -signal.SIGKILL, serve.output
                sent.cancel()
                unanswered.append(10 * life + 10 - len(feishu.posted))

        async with Serve.started(file, **SECRETS) as serve:
            await serve.says("^Ready")
            await feishu.until(lambda: len(feishu.posted) >= len(events))
            # A chat's sends keep their order, so any second reply would come before the answer to these.
            feishu.chaos, feishu.per_second = 0, None
            chats = {route.chat_id for _, route in expected}
            for event in *events, *(said("Last", chat=chat) for chat in chats):
                await feishu.deliver(event)
            await feishu.until(lambda: sum(post.text == "Done: Last" for post in feishu.posted) == len(chats))
            assert await serve.ended(signal.SIGTERM) == 0

    replies = [(post.text, post.route) for post in feishu.posted if post.text != "Done: Last"]
    assert sorted(replies, key=str) == sorted(expected, key=str)
    assert any(unanswered) and len(feishu.attempts) > len(feishu.posted), "nothing was cut off or repeated"
    engine = LocalEngine(orchestrator=orchestrator, assignment=assignment)
    async with Host.open(tmp_path / "profile", engine=engine) as host:
        assert await host.repairs() == []
    print(f"{KILLS} kills, {len(events)} messages, {len(feishu.attempts) - len(feishu.posted)} repeated sends")
