"""Email's settings."""

from pydantic import SecretStr

from talaria.config.sections.base import PlatformSettings


class EmailSettings(PlatformSettings):
    address: str | None = None
    password: SecretStr | None = None
    imap_url: str | None = None
    smtp_url: str | None = None
    authserv_id: str | None = None

    @property
    def enabled(self) -> bool:
        return self.address is not None
