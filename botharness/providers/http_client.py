"""The HTTP client of the providers, whose errors say whether a request may have been acted on.

A request is made once and follows no redirect. A failure is told by its kind alone, because a
library's own message quotes the URL, and a URL can hold a secret.
"""

import asyncio
import math
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

import aiohttp
from attrs import field, frozen

MAX_WAIT = 86_400.0


class NoResponse(Exception):
    """The error for a request that got no usable response, and so may or may not have been acted on."""


class NotSent(NoResponse):
    """The error for a request that never left, and so was not acted on."""


@frozen
class HttpResponse:
    """The response to a request. `body` is None if it was over the limit."""

    status: int
    headers: Mapping[str, str] = field(repr=False)
    media_type: str
    body: bytes | None = field(repr=False)

    def wait(self, header: str) -> float | None:
        """Return the seconds that `header` asks for, as a number or as a date."""
        value = self.headers.get(header, "")
        for read in (float, lambda date: parsedate_to_datetime(date).timestamp() - time.time()):
            with suppress(ValueError, OverflowError):
                if math.isfinite(seconds := read(value)):
                    return min(max(seconds, 0.0), MAX_WAIT)
        return None


class HttpClient:
    """A client whose requests each end within `timeout` seconds. Create it on the event loop."""

    def __init__(self, *, timeout: float, reuse_connections: bool = True) -> None:
        self.timeout = timeout
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(force_close=not reuse_connections),
            cookie_jar=aiohttp.DummyCookieJar(),
            # Connecting gives up first, so that its timeout is known to have sent nothing.
            timeout=aiohttp.ClientTimeout(connect=timeout / 2, ceil_threshold=math.inf),
        )

    async def request(
        self, url: str, *, body: bytes | None = None, headers: Mapping[str, str] | None = None, limit: int | None
    ) -> HttpResponse:
        """POST the JSON `body`, or GET without one. Read at most `limit` bytes; with None, the status is enough."""
        method = "GET" if body is None else "POST"
        headers = {"Content-Type": "application/json; charset=utf-8", **(headers or {})}
        if self._session.closed:
            raise NotSent("the provider is closed")
        try:
            async with (
                asyncio.timeout(self.timeout),
                self._session.request(method, url, data=body, headers=headers, allow_redirects=False) as response,
            ):
                content = None if limit is None else await _read(response, limit)
                return HttpResponse(response.status, response.headers, response.content_type, content)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise NotSent(f"could not connect ({kind_of(error)})") from None
        except (aiohttp.ClientError, OSError) as error:
            raise NoResponse(f"no whole answer came ({kind_of(error)})") from None

    async def websocket(self, url: str, *, limit: int) -> aiohttp.ClientWebSocketResponse:
        try:
            async with asyncio.timeout(self.timeout):
                return await self._session.ws_connect(
                    url, max_msg_size=limit, timeout=aiohttp.ClientWSTimeout(ws_close=1.0)
                )
        except (aiohttp.ClientError, OSError) as error:
            raise NotSent(f"could not open the WebSocket ({kind_of(error)})") from None

    async def close(self) -> None:
        await self._session.close()


def kind_of(error: Exception) -> str:
    """Describe a network failure in words that hold nothing of the request."""
    if isinstance(error, aiohttp.ClientResponseError):
        return f"{type(error).__name__}, HTTP {error.status}"
    if isinstance(error, aiohttp.ClientOSError) and not isinstance(error, aiohttp.ClientSSLError):
        return os.strerror(error.errno) if error.errno and error.errno > 0 else type(error).__name__
    return type(error).__name__


async def _read(response: aiohttp.ClientResponse, limit: int) -> bytes | None:
    content = bytearray()
    async for chunk in response.content.iter_chunked(1 << 16):
        content += chunk
        if len(content) > limit:
            return None
    return bytes(content)
