"""The calls to Feishu's Open Platform: the tenant token, and what each response proves."""

import asyncio
import re
from typing import Any, Generic, TypeVar

from attrs import field, frozen

from ...errors import Refused
from ...values.clock import Clock
from ...values.text import clip, printable
from ..http_client import HttpClient, HttpResponse, NoResponse, NotSent
from ..payloads import encode, parse
from ..protocol import FetchedFile, Outgoing, SendAccepted, SendOutcome, SendRefused, SendUnknown
from .content import post_of

T = TypeVar("T")

_ANSWER_BYTES = 1 << 20
_TOKEN_MARGIN = 300
_ID = re.compile(r"[\w-]+", re.ASCII)

_RATE_LIMITED = {230020, 99991400}
_BAD_TOKEN = {99991663, 99991664, 99991665}
# Only a code that is known to mean so proves non-delivery: 230049, "still sending", comes with HTTP 400 too.
_PERMANENT = {
    230001: "a parameter is invalid",
    230002: "the bot is not in the chat",
    230006: "the app's bot ability is off",
    230011: "the message was recalled",
    230013: "the user is outside the app's availability",
    230018: "the group's settings forbid it",
    230019: "the topic is gone",
    230022: "the content was blocked",
    230025: "the message is too long",
    230027: "the app lacks a permission",
    230028: "the content was blocked",
    230029: "the user has left the organization",
    230034: "the chat id is invalid",
    230035: "the bot may not post there",
    230038: "direct chats across organizations are not allowed",
    230050: "the bot cannot see the message",
    230053: "the user has stopped the bot's messages",
    230054: "that kind of message takes no reply",
    230071: "the chat has no threads",
    230072: "merged messages have no threads",
    230075: "the chat is a secret one",
    230111: "the message is set to delete itself",
    232009: "the chat was dissolved",
    99991672: "the app lacks a permission",
}


@frozen
class _Status:
    """The code and the message that every response has. Code 0 is success."""

    code: int | None = None
    msg: str | None = None


@frozen
class _Token:
    """A tenant token, and the seconds until it expires."""

    tenant_access_token: str = field(repr=False)
    expire: float


@frozen
class _Bot:
    """The app's own bot."""

    open_id: str


@frozen
class _BotInfo:
    """The response that describes the app's bot."""

    bot: _Bot


@frozen
class _Posted:
    """A message that Feishu has posted."""

    message_id: str


@frozen
class Intervals:
    """The seconds that Feishu asks a long connection to keep to."""

    PingInterval: float = 120
    ReconnectInterval: float = 120


@frozen
class Endpoint:
    """The address and the intervals of a long connection."""

    URL: str = field(repr=False)
    ClientConfig: Intervals | None = None


@frozen
class _Wrapped(Generic[T]):
    """A response that has its result under `data`."""

    data: T


class FeishuApi:
    """A client of the Open Platform for one app, which renews its own token."""

    def __init__(self, http: HttpClient, clock: Clock, *, domain: str, app_id: str, app_secret: str) -> None:
        self.http = http
        self._clock = clock
        self._domain = domain
        self._app_id = app_id
        self._app_secret = app_secret
        self._token = ""
        self._renew_at = 0.0
        self._renewing = asyncio.Lock()
        self._open_id = ""
        self._identifying = asyncio.Lock()

    async def own_id(self) -> str:
        """Return the bot's open id, by which mentions name it. Raises `NoResponse`."""
        async with self._identifying:
            if not self._open_id:
                answer = await self._call("/open-apis/bot/v3/info")
                self._open_id = self._result(answer, _BotInfo, "the bot's id").bot.open_id
        return self._open_id

    async def endpoint(self) -> Endpoint:
        """Ask where to open a long connection. Raises `NoResponse`."""
        answer = await self._request("/callback/ws/endpoint", {"AppID": self._app_id, "AppSecret": self._app_secret})
        return self._result(answer, _Wrapped[Endpoint], "a long connection").data

    async def send(self, outgoing: Outgoing) -> SendOutcome:
        route = outgoing.route
        body: dict[str, Any] = {"msg_type": "post", "content": post_of(outgoing.text), "uuid": outgoing.key}
        if route.message_id is not None:
            if not _ID.fullmatch(route.message_id):
                return SendRefused("The route's message id is not one of Feishu's.")
            path = f"/open-apis/im/v1/messages/{route.message_id}/reply"
            body["reply_in_thread"] = route.thread_id is not None
        elif route.thread_id is None:
            path = "/open-apis/im/v1/messages?receive_id_type=chat_id"
            body["receive_id"] = route.chat_id
        else:
            return SendRefused("Feishu posts in a thread only as a reply to one of its messages.")
        try:
            return self._outcome(await self._call(path, body))
        except NotSent as error:
            return SendRefused(f"Nothing was sent to Feishu: {error}.", temporary=True)
        except NoResponse as error:
            return SendUnknown(f"Feishu was called, but {error}.")

    async def download(self, locator: str, limit: int) -> FetchedFile:
        match locator.split("/"):
            case ["image" | "file" as kind, message, key] if _ID.fullmatch(message) and _ID.fullmatch(key):
                path = f"/open-apis/im/v1/messages/{message}/resources/{key}?type={kind}"
            case _:
                raise Refused("attachment-unavailable", "The reference is not one of Feishu's.")
        try:
            # An error's own body has to fit, however small the limit.
            answer = await self._call(path, limit=max(limit, 1 << 14))
        except NoResponse as error:
            raise Refused("attachment-unavailable", f"The download from Feishu failed: {error}.", True) from None
        if answer.status != 200:
            passing = answer.status == 429 or answer.status >= 500 or _status(answer).code in _RATE_LIMITED | _BAD_TOKEN
            raise Refused("attachment-unavailable", f"Feishu gave no file: {self._describe(answer)}.", passing)
        if answer.body is None or len(answer.body) > limit:
            raise Refused("too-large", f"The file is over the limit of {limit:,} bytes.", details={"limit": limit})
        return FetchedFile(answer.body, answer.media_type)

    def _outcome(self, answer: HttpResponse) -> SendOutcome:
        code, told = _status(answer).code, self._describe(answer)
        if answer.status < 500:
            if code == 0:
                return SendAccepted(self._result(answer, _Wrapped[_Posted], "the message's id").data.message_id)
            if code in _RATE_LIMITED or answer.status == 429:
                wait = answer.wait("x-ogw-ratelimit-reset") or 1.0
                return SendRefused(f"Feishu's rate limit was reached: {told}.", temporary=True, retry_after=wait)
            if code in _BAD_TOKEN:
                return SendRefused(f"Feishu dropped the token; the next attempt renews it: {told}.", temporary=True)
            if code in _PERMANENT:
                return SendRefused(f"Feishu refused, as {_PERMANENT[code]}: {told}.")
        return SendUnknown(f"Feishu did not say whether it posted the message: {told}.")

    async def _call(self, path: str, body: object = None, limit: int = _ANSWER_BYTES) -> HttpResponse:
        token = await self._fresh_token()
        answer = await self._request(path, body, {"Authorization": f"Bearer {token}"}, limit)
        if token == self._token and _status(answer).code in _BAD_TOKEN:
            self._renew_at = 0.0
        return answer

    async def _fresh_token(self) -> str:
        credentials = {"app_id": self._app_id, "app_secret": self._app_secret}
        try:
            # The timeout covers the wait for the lock, or callers would each sit out the failures before them.
            async with asyncio.timeout(self.http.timeout), self._renewing:
                if (now := self._clock.now()) >= self._renew_at:
                    answer = await self._request("/open-apis/auth/v3/tenant_access_token/internal", credentials)
                    token = self._result(answer, _Token, "a token (check `app_id` and `app_secret`)")
                    self._token = token.tenant_access_token
                    self._renew_at = now + max(token.expire - _TOKEN_MARGIN, token.expire / 2)
                return self._token
        except (NoResponse, TimeoutError) as error:
            raise NotSent(str(error) or "no token came in time") from None

    async def _request(
        self, path: str, body: object, headers: dict[str, str] | None = None, limit: int = _ANSWER_BYTES
    ) -> HttpResponse:
        encoded = None if body is None else encode(body).encode()
        return await self.http.request(self._domain + path, body=encoded, headers=headers, limit=limit)

    def _result(self, answer: HttpResponse, kind: type[T], wanted: str) -> T:
        if _status(answer).code != 0:
            raise NoResponse(f"Feishu did not give {wanted}: {self._describe(answer)}")
        try:
            return parse(answer.body or b"", kind)
        except Refused:
            raise NoResponse(f"the answer that should hold {wanted} cannot be read") from None

    def _describe(self, answer: HttpResponse) -> str:
        """Return what Feishu said, without the secrets that its messages may quote back."""
        status = _status(answer)
        if status.code is None:
            return f"HTTP {answer.status}"
        # A token that was refused is of no use to anyone, but it may not be the one that we now hold.
        words = "" if status.code in _BAD_TOKEN else status.msg or ""
        for secret in filter(None, (self._app_secret, self._token)):
            words = words.replace(secret, "…")
        return f"HTTP {answer.status}, code {status.code} {printable(clip(' '.join(words.split()), 200))}".strip()


def _status(answer: HttpResponse) -> _Status:
    try:
        return parse(answer.body if answer.body and len(answer.body) <= _ANSWER_BYTES else b"", _Status)
    except Refused:
        return _Status()
