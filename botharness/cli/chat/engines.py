"""The engine that the options name, checked before the Human has typed anything."""

import os
import ssl
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from ...agents.endpoint import NO_KEY, checked_base_url, checked_key
from ...engines.local import LocalEngine
from ...engines.protocol import Engine
from ...errors import Refused, invalid, needs_extra
from .options import Options

KEY_VARIABLE = "BOTHARNESS_API_KEY"
"""A `--base-url` can be anyone's server, so it is never sent OPENAI_API_KEY or another provider's key."""

_PROBE_SECONDS = 10


def build_engine(options: Options) -> Engine:
    name, url, key = options.model, options.base_url, None
    if url is not None:
        name, url = name.removeprefix("openai:"), checked_base_url("--base-url", url, key_goes_in=KEY_VARIABLE)
        key = checked_key(KEY_VARIABLE, os.environ.get(KEY_VARIABLE, "")) or NO_KEY
        _probe(url, key)
    if options.engine == "dsh":
        from ...engines.dsh import DshEngine

        return DshEngine(model=name, base_url=url, api_key=key, context_tokens=options.context_tokens)

    with needs_extra("ai"):
        from pydantic_ai.models import Model
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        from ...agents.model import ModelAgent

    if url:
        model: Model | str = OpenAIChatModel(name, provider=OpenAIProvider(base_url=url, api_key=key))
    elif ":" in name:
        model = name
    else:
        raise invalid("--model", "must name its provider, as in openai:gpt-5, or come with --base-url")
    # At about four characters a token, this leaves half for the prompt, the tools and the answer.
    agent = ModelAgent(model, history_chars=2 * options.context_tokens)
    return LocalEngine(orchestrator=agent, assignment=agent)


def _probe(url: str, key: str | None) -> None:
    """Ask for the list of models, which costs nothing. A server that has none still shows that it is there."""
    request = Request(f"{url}/models")
    request.add_unredirected_header("Authorization", f"Bearer {key}")
    try:
        urlopen(request, timeout=_PROBE_SECONDS).close()
    except HTTPError as error:
        if error.code == 401:
            raise Refused("model-key", f"The server at {url} wants a valid key. Set {KEY_VARIABLE} to it.") from None
    except (OSError, HTTPException, ValueError) as error:
        reason = getattr(error, "reason", error)
        # The model's client may trust certificates that this one does not.
        if not isinstance(reason, ssl.SSLCertVerificationError):
            cause = getattr(reason, "strerror", None) or type(reason).__name__
            message = f"The server at {url} cannot be reached ({cause}). Start it, or correct --base-url."
            raise Refused("model-unreachable", message) from None
