"""The proof that a webhook request is Feishu's: its signature, its age, its encryption and its token."""

import base64
import hmac
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256

from attrs import frozen
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.padding import PKCS7

from ...errors import Refused
from ..payloads import parse, unreadable
from .events import Envelope

_URL_CHECK_BYTES = 1024


@frozen
class _Encrypted:
    """The body of a webhook request, before it is decrypted."""

    encrypt: str


class WebhookVerifier:
    """A checker and decrypter of one app's webhook requests."""

    def __init__(self, *, encrypt_key: str, verification_token: str, max_age: float) -> None:
        self._key = encrypt_key.encode()
        self._token = verification_token.encode()
        self._max_age = max_age

    def open(self, headers: Mapping[str, str], body: bytes, now: float) -> Envelope:
        """Return the envelope of a signed, fresh request, or of a URL check, which Feishu does not sign."""
        found = {name.lower(): value.encode(errors="replace") for name, value in headers.items()}
        timestamp = found.get("x-lark-request-timestamp", b"")
        signature = sha256(timestamp + found.get("x-lark-request-nonce", b"") + self._key + body).hexdigest()
        if not hmac.compare_digest(signature.encode(), found.get("x-lark-signature", b"")):
            return self._url_check(body)
        if not (timestamp.isdigit() and len(timestamp) < 12 and abs(now - int(timestamp)) <= self._max_age):
            raise Refused(
                "stale", f"The request's timestamp is not within {self._max_age:,.0f} s of now. Check the clock."
            )
        return self._decrypt(body)

    def _url_check(self, body: bytes) -> Envelope:
        # Every failure looks the same, or a stranger could decrypt a captured event by probing its padding.
        with suppress(Refused):
            if len(body) <= _URL_CHECK_BYTES and (envelope := self._decrypt(body)).type == "url_verification":
                return Envelope(type=envelope.type, challenge=envelope.challenge)
        raise Refused(
            "unsigned",
            "The request is neither signed nor a valid URL check. "
            "`encrypt_key` and `verification_token` must be those in the app's console.",
        )

    def _decrypt(self, body: bytes) -> Envelope:
        try:
            sealed = base64.b64decode(parse(body, _Encrypted).encrypt)
            cipher = Cipher(algorithms.AES(sha256(self._key).digest()), modes.CBC(sealed[:16])).decryptor()
            padding = PKCS7(128).unpadder()
            plain = padding.update(cipher.update(sealed[16:]) + cipher.finalize()) + padding.finalize()
        except ValueError:
            raise unreadable("it is not encrypted with `encrypt_key`") from None
        envelope = parse(plain, Envelope)
        if not hmac.compare_digest(((envelope.header or envelope).token or "").encode(), self._token):
            raise Refused("wrong-account", "The event's token is not `verification_token`. Copy it from the console.")
        return envelope
