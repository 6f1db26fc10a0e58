"""Slack's settings."""

from pydantic import SecretStr

from talaria.config.sections.base import PlatformSettings, Url


class SlackSettings(PlatformSettings):
    bot_token: SecretStr | None = None
    app_token: SecretStr | None = None
    api_url: Url = "https://slack.com/api/"

    @property
    def enabled(self) -> bool:
        return self.bot_token is not None
