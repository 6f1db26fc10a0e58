"""The token that opens everything but the health routes."""

import asyncio
import secrets
from urllib.parse import quote

from talaria.config import locks
from talaria.config.home import read_text, write_atomically
from talaria.config.loading import Config
from talaria.gateway import logs
from talaria.gateway.app import App

FILE = "http-token"


def token_of(config: Config) -> str:
    """`http.token`, or else one that is made once and kept in the home."""
    if (given := config().http.token) and given.get_secret_value():
        return given.get_secret_value()
    path = config.home.root / FILE
    with locks.blocking(path.with_suffix(".lock")):
        if not (token := read_text(path).strip()):
            token = secrets.token_urlsafe(24)
            write_atomically(path, f"{token}\n".encode())
    return token


class Token:
    """The token in force. It follows the settings, and is masked from the moment it is known."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._value = ""
        self._setting: object = None

    async def value(self) -> str:
        setting = self._app.config().http.token
        if not self._value or setting != self._setting:
            self._value = await asyncio.to_thread(token_of, self._app.config)
            self._setting = setting
            for mask in (self._app.mask, logs.mask):
                mask.add([self._value])
        return self._value


async def address_for_people(app: App, url: str) -> str:
    """The address that signs a browser in."""
    return f"{url}/?token={quote(await app.use(Token).value(), safe='')}"
