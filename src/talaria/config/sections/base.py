"""What every group of settings shares."""

import json
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field


class Section(BaseModel):
    """A field of type `SecretStr` is masked in logs, stored history and chat."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, defer_build=True)


def from_json(value: object) -> object:
    """A variable can hold a list or a mapping only as JSON."""
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        return json.loads(value)
    return value


def _names(value: object) -> object:
    value = from_json(value)
    if isinstance(value, str | int):
        return [name.strip() for name in str(value).split(",") if name.strip()]
    return value


def _word(value: object) -> object:
    """YAML reads `off` and `true` as booleans, and people capitalise them."""
    return str(value).strip().lower()


def _http_url(value: str) -> str:
    url = urlsplit(value.strip())
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise ValueError("give an address that starts with http:// or https://")
    return value.strip()


Names = Annotated[tuple[str, ...], BeforeValidator(_names)]
Url = Annotated[str, AfterValidator(_http_url)]
FromJson = BeforeValidator(from_json)
Word = BeforeValidator(_word)


class PlatformSettings(Section):
    allow: Names = ()  # users, roles or channels whose people are members, or `*`
    guests: Names = ()  # channels or roles whose other people are guests, or `*`
    ignored_channels: Names = ()
    free_response_channels: Names = ()  # answered without a mention
    channel_prompts: Annotated[dict[str, str], FromJson] = Field(default_factory=dict)

    @property
    def enabled(self) -> bool:
        raise NotImplementedError
