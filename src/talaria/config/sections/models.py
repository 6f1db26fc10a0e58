"""Which model answers."""

from typing import Annotated, Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, SecretStr, field_validator

from talaria.config.sections.base import Section, Url, Word

Provider = Literal["openai", "anthropic", "openrouter", "ollama", "embedded"]


def _plain_key(key: SecretStr | None) -> SecretStr | None:
    text = key.get_secret_value().strip() if key else ""
    if not (text.isascii() and text.isprintable()):
        raise ValueError("the key holds a line break or an unusual character; copy it again")
    return SecretStr(text) if text else None


class ModelSettings(Section):
    provider: Annotated[Provider, Word] | None = None
    base_url: Url | None = None
    name: str | None = None
    api_key: SecretStr | None = None
    context_tokens: PositiveInt | None = None
    timeout_seconds: PositiveFloat | None = None  # of silence, after which a call is given up
    input_price: NonNegativeFloat | None = None  # US dollars for a million tokens
    output_price: NonNegativeFloat | None = None
    cached_price: NonNegativeFloat | None = None

    _plain_key = field_validator("api_key")(_plain_key)


class ProviderKeys(Section):
    """Keys found under their usual names. A model with no `api_key` takes its provider's."""

    anthropic: SecretStr | None = None
    openai: SecretStr | None = None
    openrouter: SecretStr | None = None
    ollama_host: str | None = None

    _plain_key = field_validator("anthropic", "openai", "openrouter")(_plain_key)
