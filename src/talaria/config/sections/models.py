"""Which model answers."""

from typing import Annotated, Literal

from pydantic import PositiveInt, SecretStr

from talaria.config.sections.base import Section, Url, Word

Provider = Literal["openai", "anthropic", "openrouter", "ollama", "embedded"]


class ModelSettings(Section):
    provider: Annotated[Provider, Word] | None = None
    base_url: Url | None = None
    name: str | None = None
    api_key: SecretStr | None = None
    context_tokens: PositiveInt | None = None


class ProviderKeys(Section):
    """Keys found under their usual names. A model with no `api_key` takes its provider's."""

    anthropic: SecretStr | None = None
    openai: SecretStr | None = None
    openrouter: SecretStr | None = None
    ollama_host: str | None = None
