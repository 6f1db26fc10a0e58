"""Search and memory providers."""

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, field_validator

from talaria.config.sections.base import Section, Url

_OFF = ("off", "false", "no", "none", "0")


class RecallSettings(Section):
    embeddings: str = "auto"  # `off`, `auto`, a hub's owner/name, or a folder

    @field_validator("embeddings", mode="before")
    @classmethod
    def _spelling(cls, value: object) -> str:
        word = str(value).strip().lower()
        if word in _OFF:
            return "off"
        return "auto" if word in ("auto", "on", "true", "yes", "1") else str(value).strip()


class ServiceSettings(Section):
    api_key: SecretStr | None = None
    base_url: Url | None = None


class ProviderSettings(Section):
    """The keys under `memory` that choose a provider and bound what it adds to a turn."""

    provider: str | None = None
    provider_top_k: Annotated[int, Field(ge=1, le=100)] = 5
    provider_tokens: PositiveInt = 600
    provider_deadline: PositiveFloat = 2  # seconds
    mem0: ServiceSettings = Field(default_factory=ServiceSettings)
    honcho: ServiceSettings = Field(default_factory=ServiceSettings)
    plugin: ServiceSettings = Field(default_factory=ServiceSettings)  # for any other provider

    @field_validator("provider", mode="before")
    @classmethod
    def _name(cls, value: object) -> str | None:
        name = str(value).strip().lower()
        return None if name in (*_OFF, "null", "builtin", "") else name

    def service(self, name: str) -> ServiceSettings:
        settings: ServiceSettings = getattr(self, service_key(name))
        return settings


def service_key(provider: str) -> str:
    return provider if provider in ("mem0", "honcho") else "plugin"
