"""The ASGI app that carries webhook requests to their providers.

It only bounds what it reads. Signatures, freshness and the answer are the provider's, which
acknowledges an event only once the Host has committed it.
"""

import asyncio
from collections.abc import Iterable

from ..errors import Refused, invalid, needs_extra
from ..providers.protocol import Provider, WebhookIngress

with needs_extra("serve"):
    from starlette.applications import Starlette
    from starlette.requests import ClientDisconnect, Request
    from starlette.responses import JSONResponse, Response
    from starlette.routing import Route

READ_SECONDS = 30.0

_STATUS = {"no-webhook": 404, "too-slow": 408, "too-large": 413, "cut-off": 400}


def ingress(providers: Iterable[Provider], *, read_seconds: float = READ_SECONDS) -> Starlette:
    """Return an app that takes `POST /NAME` for each of these providers. Serve it, or mount it under any path.

    It can be made before the Host is open: until a provider is connected, its requests get 503.
    The Host must run in the same event loop.
    """
    named: dict[str, WebhookIngress] = {}
    for provider in providers:
        if provider.name in named:
            raise invalid("providers", f"has two named {provider.name!r}")
        if not isinstance(provider, WebhookIngress):
            raise invalid("providers", f"has {provider.name!r}, which takes no webhooks")
        named[provider.name] = provider

    async def receive(request: Request) -> Response:
        try:
            # A redirect would do for a browser, but a webhook's sender does not follow one.
            if not (provider := named.get(request.path_params["name"].removesuffix("/"))):
                raise Refused("no-webhook", "No provider listens at this path. Check the account's name in the URL.")
            body = await _read(request, provider.max_body_bytes, read_seconds)
        except Refused as refusal:
            # Without `close`, the server would go on reading the body, to get to the next request.
            answer = {"code": refusal.code, "message": refusal.message}
            return JSONResponse(answer, _STATUS[refusal.code], {"Connection": "close"})
        handled = await provider.handle(request.headers, body)
        return Response(handled.body, handled.status, media_type="application/json")

    return Starlette(routes=[Route("/{name:path}", receive, methods=["POST"])])


async def _read(request: Request, limit: int, seconds: float) -> bytes:
    too_large = Refused("too-large", f"The request is over the limit of {limit:,} bytes.")
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and float(declared) > limit:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(seconds):
            async for chunk in request.stream():
                if len(body) + len(chunk) > limit:
                    raise too_large
                body += chunk
    except TimeoutError:
        raise Refused("too-slow", f"The request did not arrive within {seconds:g} s. Send it again.") from None
    except ClientDisconnect:
        raise Refused("cut-off", "The request ended before its body did. Send it again.") from None
    return bytes(body)
