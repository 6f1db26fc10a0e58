"""Which model answers."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, NonNegativeFloat, PositiveFloat, PositiveInt, SecretStr

from talaria.config.sections.base import Section, Url, Word

Provider = Literal["openai", "anthropic", "openrouter", "ollama", "embedded"]

OLLAMA_PORT = 11434


def _plain_key(key: SecretStr | None) -> SecretStr | None:
    text = key.get_secret_value().strip() if key else ""
    if not (text.isascii() and text.isprintable()):
        raise ValueError("the key holds a line break or an unusual character; copy it again")
    return SecretStr(text) if text else None


def ollama_url(host: str) -> str:
    """The address that an `OLLAMA_HOST` stands for. Ollama lets any part of it be left out."""
    bare = "://" not in host
    url = urlsplit(f"http://{host.strip()}" if bare else host.strip())
    name = url.hostname or ""
    if name in ("", "0.0.0.0", "::"):  # noqa: S104 - what it listens on, not where it is
        name = "127.0.0.1"
    port = url.port or (OLLAMA_PORT if bare else None)
    place = (f"[{name}]" if ":" in name else name) + (f":{port}" if port else "")
    login, at, _ = url.netloc.rpartition("@")
    return url._replace(netloc=login + at + place).geturl()


Key = Annotated[SecretStr | None, AfterValidator(_plain_key)]


class ModelSettings(Section):
    provider: Annotated[Provider, Word] | None = None
    base_url: Url | None = None
    name: str | None = None
    api_key: Key = None
    context_tokens: PositiveInt | None = None
    timeout_seconds: PositiveFloat | None = None  # of silence, after which a call is given up
    input_price: NonNegativeFloat | None = None  # US dollars for a million tokens
    output_price: NonNegativeFloat | None = None
    cached_price: NonNegativeFloat | None = None


class ProviderKeys(Section):
    """Keys found under their usual names. A model with no `api_key` takes its provider's."""

    anthropic: Key = None
    openai: Key = None
    openrouter: Key = None
    ollama_host: Annotated[str, AfterValidator(ollama_url)] = ollama_url("")

    def of(self, provider: Provider) -> SecretStr | None:
        key: SecretStr | None = getattr(self, provider, None)
        return key
