"""Email's settings."""

import re
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import Field, PositiveInt, SecretStr, ValidationInfo, field_validator

from talaria.config.sections.base import PlatformSettings, Section, Url


class OAuthSettings(Section):
    token_url: Url | None = None
    client_id: str | None = None
    client_secret: SecretStr | None = None
    refresh_token: SecretStr | None = None


class EmailSettings(PlatformSettings):
    address: str | None = None
    name: str = "Talaria"
    username: str | None = None  # where the login is not the address
    password: SecretStr | None = None
    oauth: OAuthSettings = Field(default_factory=OAuthSettings)
    imap_url: str | None = None
    smtp_url: str | None = None
    folder: str = "INBOX"
    ca_file: Path | None = None
    authserv_id: str | None = None
    max_mail_bytes: PositiveInt = 64 << 20
    mails_per_thread: PositiveInt = 25  # in an hour
    mails_per_sender: PositiveInt = 100

    @property
    def enabled(self) -> bool:
        return self.address is not None

    @field_validator("address")
    @classmethod
    def _bare_address(cls, address: str | None) -> str | None:
        if address and not re.fullmatch(r"[\w.+%=&'-]+@[\w.-]+", address.strip(), re.ASCII):
            raise ValueError("give the address alone, as in assistant@example.org")
        return address and address.strip().lower()

    @field_validator("imap_url", "smtp_url")
    @classmethod
    def _server(cls, value: str | None, info: ValidationInfo) -> str | None:
        if value is None:
            return None
        url, protocol = urlsplit(value.strip()), str(info.field_name).removesuffix("_url")
        if url.scheme not in (protocol, f"{protocol}s") or not url.hostname or url.port == 0:
            raise ValueError(f"write it as {protocol}s://HOST, or {protocol}://HOST for STARTTLS")
        if url.username:
            raise ValueError("put the login in email.username and email.password")
        return value.strip()
