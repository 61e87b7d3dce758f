"""The schema of the file: a class for each table, and a field for each key.

An option left as None is not passed on, so its default and its range stay with the class that takes it.
"""

from pathlib import Path
from typing import Literal, NewType

from attrs import Factory, frozen

from ..kernel.bots import Scoping
from ..modules.inbox.policy import ChannelMode, Source, Wake
from ..modules.orchestrator.runtime import MAX_TURNS

Name = NewType("Name", str)
Port = NewType("Port", int)
Variable = NewType("Variable", str)
"""The name of the environment variable that holds a secret. Its key ends in `_env`."""
ImportPath = NewType("ImportPath", str)
"""`module:name`. The file's own folder is searched first."""


@frozen(kw_only=True)
class FunctionsConfig:
    """The `[engine]` table for two async functions."""

    kind: Literal["functions"]
    orchestrator: ImportPath
    assignment: ImportPath


@frozen(kw_only=True)
class _ModelEngineConfig:
    """The keys that the `model` and `dsh` engines share."""

    model: Name
    models: list[Name] = Factory(list)
    base_url: str | None = None
    api_key_env: Variable | None = None
    instructions: str | None = None
    max_steps: int | None = None
    max_tokens: int | None = None
    request_timeout: float | None = None
    retries: int | None = None


@frozen(kw_only=True)
class ModelConfig(_ModelEngineConfig):
    """The `[engine]` table for a `ModelAgent`."""

    kind: Literal["model"]
    tools: list[ImportPath] = Factory(list)
    subagents: bool | None = None
    force_tools: bool | None = None
    history_chars: int | None = None


@frozen(kw_only=True)
class DshConfig(_ModelEngineConfig):
    """The `[engine]` table for a `DshEngine`."""

    kind: Literal["dsh"]
    api: str | None = None
    context_tokens: int | None = None
    max_output_tokens: int | None = None
    warm_sessions: int | None = None


@frozen(kw_only=True)
class TemporalConfig:
    """The `[engine]` table for a `TemporalEngine`."""

    kind: Literal["temporal"]
    task_queue: Name
    address: Name | None = None
    namespace: Name | None = None
    models: list[Name] | None = None
    timeout: float | None = None
    worker_wait: float | None = None


@frozen(kw_only=True)
class WorkspaceConfig:
    """One of a bot's `workspaces`."""

    folder: Path
    write: bool = False
    shell: bool = False
    network: bool = False
    unconfined_shell: bool = False
    conversation: str | None = None

    def reaches(self, folder: Path) -> bool:
        return folder.is_relative_to(self.folder) or self.folder.is_relative_to(folder)


@frozen(kw_only=True)
class BotConfig:
    """A `[bots.NAME]` table."""

    instructions: str | None = None
    model: Name | None = None
    scope: Scoping | None = None
    workspaces: list[WorkspaceConfig] = Factory(list)
    memory: Path | None = None
    persona: str | None = None
    wake: dict[Source, Wake] = Factory(dict)
    modes: dict[str, ChannelMode] = Factory(dict)


@frozen(kw_only=True)
class ChannelConfig:
    """A `[channels.NAME]` table."""

    bots: list[Name] = Factory(list)
    humans: list[Name] = Factory(list)


@frozen(kw_only=True)
class AccountConfig:
    """The keys that every provider has. They are for the Host; the others are for the provider."""

    bot: Name
    allow_senders: list[Name] = Factory(list)
    allow_chats: list[Name] = Factory(list)
    service_grants: list[Name] = Factory(list)


@frozen(kw_only=True)
class FeishuConfig(AccountConfig):
    """A `[providers.NAME]` table for a `FeishuProvider`."""

    kind: Literal["feishu"]
    app_id: Name
    app_secret_env: Variable
    domain: str | None = None
    ingress: str | None = None
    encrypt_key_env: Variable | None = None
    verification_token_env: Variable | None = None
    max_age: float | None = None
    timeout: float | None = None


@frozen(kw_only=True)
class WebhookConfig(AccountConfig):
    """A `[providers.NAME]` table for a `WebhookProvider`."""

    kind: Literal["webhook"]
    secret_env: Variable
    url: str | None = None
    url_env: Variable | None = None
    send_secret_env: Variable | None = None
    previous_secret_env: Variable | None = None
    idempotency_window: float | None = None
    timeout: float | None = None
    allow_http: bool | None = None


@frozen(kw_only=True)
class CustomConfig(AccountConfig):
    """A `[providers.NAME]` table for the application's own provider, which `factory(name=...)` returns."""

    kind: Literal["custom"]
    factory: ImportPath


@frozen(kw_only=True)
class ListenConfig:
    """The `[listen]` table, which says where webhooks are received."""

    address: Name = Name("127.0.0.1")
    port: Port = Port(8080)


@frozen(kw_only=True)
class InspectorConfig:
    """The `[inspector]` table."""

    enabled: bool = True
    port: Port = Port(0)


EngineConfig = FunctionsConfig | ModelConfig | DshConfig | TemporalConfig
ProviderConfig = FeishuConfig | WebhookConfig | CustomConfig


@frozen(kw_only=True)
class ServeConfig:
    """The whole file."""

    profile: Path
    engine: EngineConfig
    bots: dict[Name, BotConfig]
    removed_bots: list[Name] = Factory(list)
    channels: dict[Name, ChannelConfig] = Factory(dict)
    providers: dict[Name, ProviderConfig] = Factory(dict)
    policy: ImportPath | None = None
    modules: list[ImportPath] = Factory(list)
    prepare_memory: ImportPath | None = None
    assignment_limit: int = 3
    max_turns: int = MAX_TURNS
    listen: ListenConfig = ListenConfig()
    inspector: InspectorConfig = InspectorConfig()
