"""Telegram's settings."""

from pydantic import NonNegativeFloat, SecretStr

from talaria.config.sections.base import PlatformSettings, Url


class TelegramSettings(PlatformSettings):
    token: SecretStr | None = None
    api_url: Url = "https://api.telegram.org"
    sends_per_second: NonNegativeFloat = 25

    @property
    def enabled(self) -> bool:
        return self.token is not None
