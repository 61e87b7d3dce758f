"""The ingress inside an application's own Starlette app. Serve it with `uvicorn mounted_ingress:app`.

Run as a program, it sends itself one signed webhook.
"""

import asyncio
import base64
import json
import os
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import aiohttp
from standardwebhooks import Webhook
from starlette.applications import Starlette
from starlette.routing import Mount

from botharness import Host, LocalEngine, Turn
from botharness.providers.webhook import WebhookProvider
from botharness.web.ingress import ingress
from botharness.web.server import serving

SECRET = os.environ.get("DESK_SECRET") or "whsec_" + base64.b64encode(os.urandom(32)).decode()


async def listen(turn: Turn) -> None:
    for item in turn.items:
        print(f"{turn.bot} heard: {item.text}")


engine = LocalEngine(orchestrator=listen, assignment=listen)
desk = WebhookProvider(name="desk", secret=SECRET)


async def prepare(host: Host) -> None:
    await host.add_bot("ada")
    await host.connect(desk, bot="ada")
    await host.allow("desk", sender="sam")


@asynccontextmanager
async def lifespan(app: Starlette):
    async with Host.open("profile", engine=engine, prepare=prepare):
        yield


app = Starlette(routes=[Mount("/hooks", ingress([desk]))], lifespan=lifespan)


async def main() -> None:
    now = datetime.now(UTC)
    id, data = f"msg_{now:%H%M%S%f}", {"chat_id": "ticket-7", "sender": {"id": "sam"}, "text": "Paint the shed"}
    body = json.dumps({"type": "message.created", "timestamp": now.isoformat(), "data": data})
    headers = {
        "webhook-id": id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(SECRET).sign(id, now, body),
    }
    async with lifespan(app), serving(app) as url, aiohttp.ClientSession(raise_for_status=True) as client:
        await client.post(f"{url}/hooks/desk", data=body, headers=headers)


if __name__ == "__main__":
    asyncio.run(main())
