"""The assistant's mail account: its servers, whom they must prove to be, and its login."""

import asyncio
import hashlib
import ipaddress
import ssl
from dataclasses import dataclass
from functools import cached_property
from typing import Literal
from urllib.parse import urlsplit

from talaria.config.home import Home, read_text, write_atomically
from talaria.config.sections.email import EmailSettings
from talaria.core.clock import MINUTE, Clock
from talaria.core.errors import NeedsOperator, TalariaError, TryLater
from talaria.core.markup import shortened
from talaria.core.types import Json

TIMEOUT = 60  # seconds of silence from a server

_PORTS = {"imaps": 993, "imap": 143, "smtps": 465, "smtp": 587}


@dataclass(frozen=True, slots=True)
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
        self._clock = clock
        # Some providers replace the refresh token on each use, so the newest has to be kept.
        self._token_file = home.root / "email-oauth-token" if home else None
        self._access_token = ""
        self._expires_at = 0.0
        self._refreshing = asyncio.Lock()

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
        if not self.uses_oauth:
            if not self.settings.password:
                raise NeedsOperator("Set email.password, or the keys under email.oauth.")
            return self.settings.password.get_secret_value()
        async with self._refreshing:
            if self._clock.now() > self._expires_at - MINUTE:
                await self._refresh()
        return self._access_token

    def refusal(self, server: Server, said: str) -> TalariaError:
        """The error for a login that the server turned down."""
        self._expires_at = 0
        remedy = (
            "check the scopes of email.oauth.refresh_token"
            if self.uses_oauth
            else "check email.password; Gmail, iCloud and Fastmail need an app password"
        )
        return NeedsOperator(f"The {server} refused the login ({shortened(said, 120)}); {remedy}.")

    async def _refresh(self) -> None:
        oauth = self.settings.oauth
        if not (oauth.token_url and oauth.client_id and oauth.refresh_token):
            raise NeedsOperator("Set email.oauth.token_url and email.oauth.client_id.")
        configured = oauth.refresh_token.get_secret_value()
        origin = hashlib.sha256(configured.encode()).hexdigest() + " "
        kept = await asyncio.to_thread(read_text, self._token_file) if self._token_file else ""
        current = kept.removeprefix(origin) if kept.startswith(origin) else configured
        form = {"grant_type": "refresh_token", "refresh_token": current}
        form["client_id"] = oauth.client_id
        if oauth.client_secret:
            form["client_secret"] = oauth.client_secret.get_secret_value()
        grant = await _granted(oauth.token_url, form)
        if self._token_file and (renewed := grant.get("refresh_token") or current) != current:
            await asyncio.to_thread(write_atomically, self._token_file, (origin + renewed).encode())
        self._access_token = grant["access_token"]
        self._expires_at = self._clock.now() + float(grant.get("expires_in") or 10 * MINUTE)


async def _granted(url: str, form: dict[str, str]) -> Json:
    import httpx

    from talaria.adapters.http import new_client

    try:
        async with new_client() as http:
            response = await http.post(url, data=form)
        grant = dict(response.json())
    except (httpx.HTTPError, ValueError, TypeError) as error:
        raise TryLater("email.oauth.token_url gave no usable answer.") from error
    if "access_token" in grant:
        return grant
    reason = shortened(str(grant.get("error", response.status_code)), 80)
    if response.status_code in (400, 401, 403):
        raise NeedsOperator(f"email.oauth.refresh_token was refused ({reason}); get a new one.")
    raise TryLater(f"email.oauth.token_url is not working ({reason}).")
