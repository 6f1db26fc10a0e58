"""Discord's settings."""

from pydantic import SecretStr

from talaria.config.sections.base import PlatformSettings, Url


class DiscordSettings(PlatformSettings):
    token: SecretStr | None = None
    api_url: Url = "https://discord.com/api/v10"
    gateway_url: str = "wss://gateway.discord.gg/"

    @property
    def enabled(self) -> bool:
        return self.token is not None
