"""Discord's settings."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, SecretStr

from talaria.config.sections.base import PlatformSettings, Url


def _socket_url(value: str) -> str:
    url = urlsplit(value.strip())
    if url.scheme not in ("ws", "wss") or not url.hostname:
        raise ValueError("give an address that starts with ws:// or wss://")
    return value.strip()


class DiscordSettings(PlatformSettings):
    token: SecretStr | None = None
    api_url: Url = "https://discord.com/api/v10"
    gateway_url: Annotated[str, AfterValidator(_socket_url)] = "wss://gateway.discord.gg/"
    auto_thread: bool = True  # a mention in a channel is answered in a new thread

    @property
    def enabled(self) -> bool:
        return self.token is not None
