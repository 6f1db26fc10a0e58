"""The assistant's mail account: its servers, whom they must prove to be, and its login."""

import ipaddress
import ssl
from functools import cached_property
from typing import Literal
from urllib.parse import urlsplit

from talaria.adapters.chat.email.oauth import AccessTokens
from talaria.config.home import Home
from talaria.config.sections.email import EmailSettings
from talaria.core.classes import valueclass
from talaria.core.clock import Clock
from talaria.core.errors import NeedsOperator, TalariaError, TryLater
from talaria.core.markup import shortened

TIMEOUT = 60  # seconds of silence from a server

_PORTS = {"imaps": 993, "imap": 143, "smtps": 465, "smtp": 587}


@valueclass
class Server:
    protocol: str
    host: str
    port: int
    tls: bool  # from the first byte; otherwise STARTTLS

    def __str__(self) -> str:
        return f"{self.protocol.upper()} server {self.host}:{self.port}"

    def upgrades(self, *, offered: bool) -> bool:
        """Whether to say STARTTLS. Only a server on this machine may do without it."""
        if not (self.tls or offered or self._loopback()):
            raise NeedsOperator(
                f"The {self} offers no STARTTLS, so the login was not sent; "
                f"use {self.protocol}s:// in email.{self.protocol}_url."
            )
        return offered and not self.tls

    def failure(self, error: BaseException) -> TalariaError:
        cause: BaseException | None = error
        while cause and not isinstance(cause, ssl.SSLCertVerificationError):
            cause = cause.__cause__
        if isinstance(cause, ssl.SSLCertVerificationError):
            return NeedsOperator(
                f"The certificate of the {self} is not trusted ({cause.verify_message}); "
                "check the host's name, or set email.ca_file."
            )
        return TryLater(f"The {self} is not working: {shortened(str(error) or repr(error), 200)}")

    def _loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"


class Account:
    def __init__(self, settings: EmailSettings, clock: Clock, home: Home | None = None) -> None:
        self.settings = settings
        self.address = settings.address or ""
        self.username = settings.username or self.address
        self.uses_oauth = settings.oauth.refresh_token is not None
        token_file = home.root / "email-oauth-token" if home else None
        self._tokens = AccessTokens(settings.oauth, clock, token_file)

    def server(self, protocol: Literal["imap", "smtp"]) -> Server:
        url = urlsplit(self.settings.imap_url if protocol == "imap" else self.settings.smtp_url)
        if not url.hostname:
            raise NeedsOperator(f"Set email.{protocol}_url, as in {protocol}s://mail.example.org.")
        scheme = str(url.scheme)
        return Server(protocol, str(url.hostname), url.port or _PORTS[scheme], scheme != protocol)

    @cached_property
    def certificates(self) -> ssl.SSLContext:
        """Slow the first time, so it is read in a thread."""
        context = ssl.create_default_context()
        try:
            if self.settings.ca_file:
                context.load_verify_locations(self.settings.ca_file.expanduser())
        except OSError as error:
            raise NeedsOperator(f"email.ca_file holds no PEM certificate: {error}") from error
        return context

    async def secret(self) -> str:
        """The password, or an access token that will last a while."""
        if self.uses_oauth:
            return await self._tokens.get()
        if not self.settings.password:
            raise NeedsOperator("Set email.password, or the keys under email.oauth.")
        return self.settings.password.get_secret_value()

    def refusal(self, server: Server, said: str) -> TalariaError:
        """The error for a login that the server turned down."""
        refused = f"The {server} refused the login ({shortened(said, 120)})"
        if not self.uses_oauth:
            return NeedsOperator(
                f"{refused}; check email.password; Gmail, iCloud and Fastmail need an app password."
            )
        self._tokens.discard()
        if self._tokens.just_granted:
            return NeedsOperator(f"{refused}; check the scopes of email.oauth.refresh_token.")
        return TryLater(f"{refused}; a new access token will be tried.")
