"""The objects that a `ServeConfig` names: its engine, its providers and the application's own code."""

import logging
import os
from collections.abc import Callable, Collection
from pkgutil import resolve_name
from typing import Any

from attrs import AttrsInstance, asdict, fields_dict

from ..agents.endpoint import NO_KEY, checked_base_url, checked_key
from ..engines.local import LocalEngine
from ..engines.protocol import Engine
from ..errors import invalid, needs_extra
from ..kernel.module import Module
from ..modules.inbox.policy import Policy
from ..providers.protocol import Provider, WebhookIngress
from .config import (
    AccountConfig,
    CustomConfig,
    DshConfig,
    FeishuConfig,
    FunctionsConfig,
    ModelConfig,
    Name,
    ProviderConfig,
    ServeConfig,
    TemporalConfig,
    WebhookConfig,
)
from .mistakes import Key, blaming, hint, mistake

_ENGINE = ("engine",)

logger = logging.getLogger("botharness.serve")


async def build_engine(config: ServeConfig) -> Engine:
    engine: Engine
    with blaming(*_ENGINE, table=config.engine):
        match table := config.engine:
            case FunctionsConfig():
                agents = {role: imported(path, "engine", role) for role, path in _options(table, _ENGINE).items()}
                engine = LocalEngine(**agents)
            case ModelConfig():
                engine = _model_engine(table)
            case DshConfig():
                from ..engines.dsh import DshEngine

                engine = DshEngine(**_options(table, _ENGINE))
            case TemporalConfig():
                from ..engines.temporal import TemporalEngine
                from ..engines.temporal.workflows import connect

                options = _options(table, _ENGINE, without=("address", "namespace"))
                engine = TemporalEngine(await connect(table.address, table.namespace), **options)
    for name, bot in config.bots.items():
        if bot.model and engine.models is not None and bot.model not in engine.models:
            raise mistake(("bots", name, "model"), f"is not in `engine.models`. {hint(bot.model, engine.models)}")
    return engine


def build_provider(name: Name, table: ProviderConfig) -> Provider:
    key = ("providers", name)
    provider: Provider
    with blaming(*key, table=table):
        options = _options(table, key, without=fields_dict(AccountConfig))
        match table:
            case FeishuConfig():
                from ..providers.feishu import FeishuProvider

                provider = FeishuProvider(name=name, **options)
            case WebhookConfig():
                from ..providers.webhook import WebhookProvider

                provider = WebhookProvider(name=name, **options)
            case CustomConfig():
                provider = _made_by(imported_function(table.factory, *key, "factory"), name)
        if table.service_grants and not provider.capabilities.proactive_send:
            raise invalid("service_grants", "cannot be used, since this provider cannot write first")
    return provider


def takes_webhooks(table: ProviderConfig, provider: Provider) -> bool:
    return table.ingress == "webhook" if isinstance(table, FeishuConfig) else isinstance(provider, WebhookIngress)


def build_policy(config: ServeConfig) -> Policy | None:
    if config.policy is None:
        return None
    if not isinstance(policy := imported(config.policy, "policy"), Policy):
        raise mistake(("policy",), f"must name a botharness.Policy, not a {type(policy).__name__}")
    return policy


def build_modules(config: ServeConfig) -> list[type[Module]]:
    modules = [imported(path, "modules", n) for n, path in enumerate(config.modules)]
    for n, module in enumerate(modules):
        if not (isinstance(module, type) and issubclass(module, Module)):
            raise mistake(("modules", n), "must name a subclass of botharness.Module")
    return modules


def imported_function(path: str, *key: str | int) -> Any:
    if not callable(found := imported(path, *key)):
        raise mistake(key, f"must name a function, not a {type(found).__name__}")
    return found


def imported(path: str, *key: str | int) -> Any:
    try:
        return resolve_name(path)
    except Exception as error:
        module, _, name = path.partition(":")
        is_absent = isinstance(error, ImportError | AttributeError) and error.name in (module, name)
        if not is_absent:
            logger.exception("Importing %s failed", module)
        raise mistake(key, f"cannot be imported ({type(error).__name__}: {error})") from None


def _made_by(factory: Callable[..., Provider], name: str) -> Provider:
    try:
        provider = factory(name=name)
    except Exception as error:
        logger.exception("The provider %s could not be made", name)
        raise invalid("factory", f"raised {type(error).__name__} when it was called with `name=`") from None
    if getattr(provider, "name", None) != name:
        raise invalid("factory", "must return a provider with the `name` that it is given")
    return provider


def _model_engine(table: ModelConfig) -> Engine:
    options = _options(table, _ENGINE, without=("model", "models", "base_url", "tools"))
    api_key = options.pop("api_key", None)
    if (url := table.base_url) is not None:
        url = checked_base_url("base_url", url, key_goes_in="the variable that `api_key_env` names")
    if url is None and api_key:
        raise invalid("api_key_env", "goes with `base_url`. A named provider reads its own, such as OPENAI_API_KEY")
    for field, names in (("model", [table.model]), ("models", table.models)):
        if url is None and not all(":" in name for name in names):
            raise invalid(field, "must name its provider, as in openai:gpt-5, or come with `base_url`")
    with needs_extra("ai"):
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        from ..agents.model import ModelAgent

    server = OpenAIProvider(base_url=url, api_key=checked_key("api_key_env", api_key or NO_KEY)) if url else None
    models: dict[str, Any] = {
        name: OpenAIChatModel(name, provider=server) if server else name for name in (table.model, *table.models)
    }
    agent = ModelAgent(
        models[table.model],
        models={name: models[name] for name in table.models},
        tools=[imported(path, "engine", "tools", index) for index, path in enumerate(table.tools)],
        **options,
    )
    return LocalEngine(orchestrator=agent, assignment=agent)


def _options(table: AttrsInstance, key: Key, *, without: Collection[str] = ()) -> dict[str, Any]:
    """Return the keys that are set, as keywords, with each `name_env` replaced by `name` and its secret."""
    given = {name: value for name, value in asdict(table).items() if value is not None}
    options = {}
    for name, value in given.items():
        if (plain := name.removesuffix("_env")) != name:
            if plain in given:
                raise mistake((*key, name), f"and `{plain}` are both set. Keep one of the two")
            if not (secret := os.environ.get(value, "").strip()):
                raise mistake((*key, name), "names an environment variable that is unset or empty")
            options[plain] = secret
        elif name != "kind" and name not in without:
            options[name] = value
    return options
