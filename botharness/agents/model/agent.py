"""The home of `ModelAgent`, which checks the options and sets up the model's loop for each turn."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AsyncExitStack
from typing import Any, Self

from pydantic_ai import Tool
from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model, infer_model
from pydantic_ai.settings import ModelSettings
from pydantic_ai.toolsets import AbstractToolset, CombinedToolset, FunctionToolset

from ...engines.credentials import Credentials
from ...engines.model_turn import unseen_items, with_standing_facts
from ...engines.prompts import role_prompt
from ...engines.protocol import Role
from ...engines.turn import Turn
from ...errors import Refused, invalid
from ...values.text import checked_int, checked_text
from ..endpoint import checked_timeout
from . import app_tools
from .history import History
from .loop import MainLoop
from .requests import Limits, Requests

# What follows the name of a missing key's variable is about pydantic-ai's own classes.
_LIBRARY_ADVICE = re.compile(r"(?<=environment variable) or pass .*")
_CLIENT_TIMEOUT = 600
"""The seconds after which pydantic-ai's HTTP clients give up by themselves."""


class ModelAgent:
    """An agent, for either role, whose turns any pydantic-ai model takes.

    `model` is a model or a name such as "openai:gpt-5". `models` are the others that a bot or an
    Assignment may name: a list of names, or a mapping from your own names. `tools` takes functions,
    pydantic-ai tools, toolsets and MCP servers; a tool's `RunContext.deps` is the `Turn`.
    `max_steps` and `max_tokens` cap one turn with its subagents. `request_timeout` is in seconds.
    `history_chars` bounds the past messages that the model is shown.
    """

    def __init__(
        self,
        model: Model | str,
        *,
        instructions: str | None = None,
        tools: Iterable[Callable[..., Any] | Tool[Any] | AbstractToolset[Any]] = (),
        models: Mapping[str, Model | str] | Iterable[str] = (),
        settings: ModelSettings | None = None,
        subagents: bool = True,
        max_steps: int = 100,
        max_tokens: int = 5_000_000,
        request_timeout: float = 600,
        retries: int = 6,
        history_chars: int = 240_000,
    ) -> None:
        if isinstance(models, str):
            raise invalid("models", "must be a list of names, or a mapping from names to models")
        self._limits = Limits(
            max_steps=checked_int("max_steps", max_steps, 1, 10**6),
            max_tokens=checked_int("max_tokens", max_tokens, 1, 10**12),
            request_timeout=checked_timeout(request_timeout),
            retries=checked_int("retries", retries, 0, 100),
            history_chars=checked_int("history_chars", history_chars, 1000, 10**8),
        )
        named = models if isinstance(models, Mapping) else {name: name for name in models}
        self.models = tuple(named)
        self._models = {None: _resolved(model)} | {name: _resolved(each) for name, each in named.items()}
        self._instructions = None if instructions is None else checked_text("instructions", instructions)
        self._settings = settings or {}
        self._subagents = subagents
        self._toolset = _combined(list(tools))
        headers = self._settings.get("extra_headers", {})
        self._credentials = Credentials([*headers.items(), *_secrets_of(self._models.values())])
        self._entered: list[AsyncExitStack] = []

    async def __aenter__(self) -> Self:
        """Keep MCP servers and HTTP connections open between turns. An engine does this when it starts."""
        async with AsyncExitStack() as stack:
            for model in self._models.values():
                await stack.enter_async_context(model)
            if self._toolset:
                try:
                    await stack.enter_async_context(self._toolset)
                except Exception as error:
                    raise app_tools.unavailable(error, self._credentials) from None
            self._entered.append(stack.pop_all())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._entered.pop().aclose()

    async def __call__(self, turn: Turn) -> str:
        history = await History.load(turn.port, self._limits.history_chars)
        items = await unseen_items(turn, history.last_seen)
        # First of all, so that a turn which cannot go on still leaves its input for the next.
        await history.add_input(self._credentials.hidden_in(with_standing_facts(turn, items, self.models)), items)
        model = self._models.get(turn.session.model)
        if model is None:
            raise Refused("unknown-model", f"{turn.session.model!r} is not among this agent's `models`. Add it there.")
        requests = Requests(turn, model, self._settings_for(model), self._limits, self._credentials)
        prompt = self._credentials.hidden_in(role_prompt(turn.session, instructions=self._instructions))
        subagents = self._subagents and turn.session.role is Role.ASSIGNMENT
        async with app_tools.opened(self._toolset, requests) as tools:
            return await MainLoop(requests, history, tools, prompt, subagents=subagents, models=bool(self.models)).run()

    def _settings_for(self, model: Model) -> ModelSettings:
        # Retrying is ours, on the Host's clock; a client that also retried would multiply the attempts.
        defaults = ModelSettings(max_retries=0, cache=True)
        if self._limits.request_timeout > _CLIENT_TIMEOUT:
            defaults["timeout"] = self._limits.request_timeout + 1
        return defaults | (model.settings or {}) | self._settings


def _resolved(model: Model | str) -> Model:
    if not isinstance(model, Model | str):
        raise invalid("model", f"must be a pydantic-ai model or its name, not {type(model).__name__}")
    try:
        return infer_model(model)
    except (UserError, ValueError, ImportError) as error:
        said = " ".join(str(error).split())
        raise Refused("model-setup", f"The model {model!r} cannot be used. {_LIBRARY_ADVICE.sub('.', said)}") from None


def _secrets_of(models: Iterable[Model]) -> Iterator[tuple[str, str]]:
    """Yield the models' keys and headers. pydantic-ai has no accessor, but the SDKs' clients agree on these names."""
    for model in models:
        client = getattr(model, "client", None)
        yield from ((name, getattr(client, name, "")) for name in ("api_key", "auth_token"))
        yield from (model.settings or {}).get("extra_headers", {}).items()
        yield from _secrets_of(getattr(model, "models", ()))


def _combined(tools: list[Any]) -> AbstractToolset[Turn] | None:
    toolsets = [tool for tool in tools if isinstance(tool, AbstractToolset)]
    functions = [tool for tool in tools if not isinstance(tool, AbstractToolset)]
    if not all(isinstance(tool, Tool) or callable(tool) for tool in functions):
        raise invalid("tools", "must be functions, or pydantic-ai tools or toolsets")
    return CombinedToolset([FunctionToolset(functions), *toolsets]) if tools else None
