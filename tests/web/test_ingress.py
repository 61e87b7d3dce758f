"""The ingress, mounted in an application's own ASGI app, on a real socket."""

import asyncio
from urllib.parse import urlsplit

import aiohttp
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from botharness.providers.webhook import WebhookProvider
from botharness.web.ingress import ingress
from botharness.web.server import serving

from ..cli.test_serve import SECRET, created, signed
from ..messaging.desk import Desk, stored
from ..team import refused, texts


@pytest.fixture
def provider():
    return WebhookProvider(name="desk", secret=SECRET)


@pytest.fixture
async def url(provider):
    async with serving(Starlette(routes=[Mount("/my/hooks", ingress([provider], read_seconds=0.5))])) as url:
        yield f"{url}/my/hooks/desk"


@pytest.fixture
async def connected(team, provider):
    await team.host.connect(provider, bot="ada")
    await team.host.allow("desk", sender="sam")
    return team


async def status(url, method="POST", **request):
    async with aiohttp.request(method, url, allow_redirects=False, **request) as response:
        return response.status


async def answer_to_a_part(url, header, body):
    """All that the server says before it hangs up on a request that is never finished."""
    parts = urlsplit(url)
    reader, writer = await asyncio.open_connection(parts.hostname, parts.port)
    writer.write(f"POST {parts.path} HTTP/1.1\r\nHost: {parts.netloc}\r\n{header}\r\n\r\n".encode() + body)
    try:
        return await asyncio.wait_for(reader.read(), 30)
    finally:
        writer.close()


async def test_a_signed_event_is_stored_once_and_before_it_is_acknowledged(connected, url):
    request = signed(created("你好"))
    assert await status(url, **request) == 200
    assert stored(connected, "SELECT text FROM events") == [("你好",)]
    assert await status(url + "/", **request) == 200
    assert texts(await connected.heard()) == ["你好"]


async def test_unsigned_stale_and_misdirected_requests_store_nothing(connected, url):
    good = signed(created("Hi"))
    assert await status(url, data=good["data"]) == 401
    assert await status(url, data=good["data"].replace("Hi", "Ho"), headers=good["headers"]) == 401
    assert await status(url, **signed(created("Hi"), age=600)) == 401
    assert await status(url + "2", **good) == 404
    assert await status(url, "GET", **good) == 405
    assert (stored(connected, "SELECT * FROM events"), await connected.host.strangers()) == ([], [])


@pytest.mark.parametrize(
    ("header", "body", "expected"),
    [
        ("Content-Length: 1048577", b"", b"413"),
        ("Transfer-Encoding: chunked", b"200000\r\n" + b"x" * ((1 << 20) + 1), b"413"),
        ("Content-Length: 10", b"{", b"408"),
    ],
    ids=["declared too large", "found too large", "too slow"],
)
async def test_a_body_is_refused_before_it_has_all_come(connected, url, header, body, expected):
    assert (await answer_to_a_part(url, header, body)).split()[1] == expected
    assert stored(connected, "SELECT * FROM events") == []


async def test_a_body_of_just_the_limit_is_taken(connected, url):
    payload = created("")
    payload["data"]["text"] = "x" * ((1 << 20) - len(signed(payload)["data"]))
    assert await status(url, **signed(payload)) == 200


async def test_nothing_is_acknowledged_before_the_host_opens_or_after_it_closes(team, provider, url):
    assert await status(url, **signed(created("Early"))) == 503
    await team.host.connect(provider, bot="ada")
    assert await status(url, **signed(created("Now"))) == 200
    await team.close()
    assert await status(url, **signed(created("Late"))) == 503


def test_only_webhook_providers_with_names_of_their_own_can_be_served(provider):
    for providers in [provider, provider], [Desk()]:
        with refused("invalid-arguments", "desk"):
            ingress(providers)
