"""The inspector's server: who may ask, and the routes.

The page's own files hold nothing of the profile. All else needs the token, in a header, which no
other site can make a browser send.
"""

import asyncio
import hmac
import json
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from importlib.resources import files
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from ...errors import Refused, invalid, needs_extra
from ...host import Host
from ...operations.access import Folder, existing
from ...operations.changes import parse_change
from ...operations.control import Address, announced
from ...operations.prune import Retention, prune
from ...values.text import MAX_TEXT_BYTES
from ...values.wire import dumps, result_json, to_json
from ..server import serving
from .views import Views

with needs_extra("serve"):
    from starlette.applications import Starlette
    from starlette.requests import ClientDisconnect, Request
    from starlette.responses import Response, StreamingResponse
    from starlette.routing import Route

MAX_BODY_BYTES = 6 * MAX_TEXT_BYTES + 4096
"""The longest text, with every character escaped."""

_HOSTS = ("127.0.0.1", "localhost", "[::1]")
_MEDIA = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_STATUS = {"unauthorized": 401, "wrong-host": 403, "wrong-origin": 403, "read-only": 403, "not-found": 404}
_STATUS |= {"invalid-arguments": 400, "invalid-cursor": 400, "too-large": 413}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
    " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
    " require-trusted-types-for 'script'; trusted-types drawings",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}

Endpoint = Callable[[Request], Awaitable[Response]]


@asynccontextmanager
async def inspecting(host: Host, *, port: int = 0) -> AsyncIterator[str]:
    """Serve the inspector for a Host, and let commands such as `botharness answer` reach that Host.

    It listens on loopback, and yields the page's URL, which holds the token. Port 0 takes a free one.
    """
    async with _listening(host.folder, host, port) as address:
        with announced(host.folder, address):
            yield address.url


@asynccontextmanager
async def viewing(folder: Folder, *, port: int = 0) -> AsyncIterator[str]:
    """The same page, read-only, for any profile, whether or not a Host has it open."""
    async with _listening(existing(folder), None, port) as address:
        yield address.url


@asynccontextmanager
async def _listening(folder: Path, host: Host | None, port: int) -> AsyncIterator[Address]:
    token = secrets.token_urlsafe(24)
    async with (
        Views(folder, writable=host is not None) as views,
        serving(_Routes(views, host, token).app(), port=port) as url,
    ):
        yield Address(urlsplit(url).port or 0, token)


class _Routes:
    """The inspector's request handlers."""

    def __init__(self, views: Views, host: Host | None, token: str) -> None:
        self._views = views
        self._host = host
        self._authorization = f"Bearer {token}".encode()
        self._assets = {
            file.name: file.read_bytes() for file in (files(__package__) / "assets").iterdir() if file.is_file()
        }

    def app(self) -> Starlette:
        return Starlette(
            routes=[
                Route("/api/changes/{name}", self._guarded(self._change), methods=["POST"]),
                Route("/api/prune", self._guarded(self._prune), methods=["POST"]),
                Route("/api/{name}", self._guarded(self._view)),
                Route("/{name:path}", self._guarded(self._asset, public=True)),
            ]
        )

    def _guarded(self, endpoint: Endpoint, *, public: bool = False) -> Endpoint:
        async def guarded(request: Request) -> Response:
            try:
                self._admit(request, public)
                response = await endpoint(request)
            except Refused as refusal:
                response = _json(result_json(refusal), _STATUS.get(refusal.code, 503 if refusal.retryable else 409))
                response.headers["Connection"] = "close"  # Or the server would read the rest of a refused body.
            response.headers.update(_HEADERS)
            return response

        return guarded

    def _admit(self, request: Request, public: bool) -> None:
        # Any port will do, so that a tunnel works. The name is what a rebound DNS record cannot fake.
        host = request.headers.get("host", "")
        name, _, port = host.rpartition(":")
        if (name if port.isdecimal() else host) not in _HOSTS:
            raise Refused("wrong-host", "The inspector answers only as 127.0.0.1 or localhost.")
        if request.headers.get("origin") not in (None, f"http://{host}"):
            raise Refused("wrong-origin", "The inspector takes no request from another site's page.")
        given = request.headers.get("authorization", "").encode("latin-1")
        if not public and not hmac.compare_digest(given, self._authorization):
            raise Refused(
                "unauthorized", "The token is missing or out of date. Open the link that the command printed."
            )

    async def _asset(self, request: Request) -> Response:
        name = request.path_params["name"] or "index.html"
        if name not in self._assets:
            raise Refused("not-found", "There is no such page. The inspector is at /.")
        return Response(self._assets[name], media_type=_MEDIA.get(PurePosixPath(name).suffix))

    async def _view(self, request: Request) -> Response:
        shown = await self._views.show(request.path_params["name"], dict(request.query_params))
        return Response(shown, media_type="application/json")

    async def _change(self, request: Request) -> Response:
        host = self._writable()
        change = parse_change(request.path_params["name"], await _body(request))
        return _json({"id": await change.apply(host)})

    async def _prune(self, request: Request) -> Response:
        """A line of JSON for each step, and then the result or the refusal."""
        host, arguments = self._writable(), await _body(request)
        try:
            actor, retention = arguments.pop("actor"), Retention(**arguments)
        except (KeyError, TypeError):
            raise invalid("prune", "takes a JSON object with actor, older_than and finished_assignments") from None
        lines: asyncio.Queue[object] = asyncio.Queue()

        async def work() -> None:
            try:
                pruned = await prune(
                    host, retention, actor=actor, progress=lambda *at: lines.put_nowait({"done": at[0], "total": at[1]})
                )
                lines.put_nowait({"pruned": to_json(pruned)})
            except Refused as refusal:
                lines.put_nowait(result_json(refusal))
            finally:
                lines.put_nowait(None)

        async def stream() -> AsyncIterator[str]:
            task = asyncio.create_task(work())
            try:
                while (line := await lines.get()) is not None:
                    yield f"{dumps(line)}\n"
                await task
            finally:
                task.cancel()

        return StreamingResponse(stream(), media_type="application/x-ndjson")

    def _writable(self) -> Host:
        if self._host is None:
            raise Refused("read-only", "This inspector only shows. Use the commands, or that of `botharness serve`.")
        return self._host


async def _body(request: Request) -> dict[str, Any]:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise Refused("too-large", f"The request is over the limit of {MAX_BODY_BYTES:,} bytes.")
        arguments = json.loads(body)
    except (ValueError, RecursionError, ClientDisconnect):
        arguments = None
    if not isinstance(arguments, dict):
        raise invalid("body", "must be a JSON object")
    return arguments


def _json(value: object, status: int = 200) -> Response:
    return Response(dumps(value), status, media_type="application/json")
