"""The SDK's HTTP layer, on aiohttp. It knows whether a failed request ever left."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus

import aiohttp
from telegram import TelegramObject
from telegram.error import BadRequest, TelegramError, TimedOut
from telegram.request import BaseRequest, RequestData

from talaria.adapters import http

MAX_CONNECTIONS = 100  # more calls than this wait their turn
QUEUE_SECONDS = 60  # to wait for a free connection
ANSWER_SECONDS = 30
TRANSFER_SECONDS = 300  # for a whole call, an upload or download included
DEFAULT_PAUSE_SECONDS = 5  # after a 429 that names no time

_JSON = {"Content-Type": "application/json"}


class Unavailable(TelegramError):
    """The call had no effect, and may work later."""


class Throttled(TelegramError):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"Telegram asked for a pause of {seconds:g} seconds.")
        self.seconds = seconds


class Parameters(RequestData):  # type: ignore[misc]  # final, but its parameters' class is private
    """A call's parameters, for when the SDK's own method is not used."""

    def __init__(self, given: Mapping[str, object]) -> None:
        super().__init__()
        self._given = given

    @property
    def json_parameters(self) -> dict[str, str]:
        return {
            name: str(each) if isinstance(each, str | int) else json.dumps(each, default=_plain)
            for name, each in self._given.items()
            if each is not None
        }


class Transport(BaseRequest):
    def __init__(self, answer_seconds: float) -> None:
        self._http = http.Http(MAX_CONNECTIONS)
        self._deadlines = aiohttp.ClientTimeout(
            total=TRANSFER_SECONDS,
            connect=QUEUE_SECONDS,
            sock_connect=http.CONNECT_SECONDS,
            sock_read=answer_seconds,
        )

    @property
    def read_timeout(self) -> float | None:
        return self._deadlines.sock_read

    async def initialize(self) -> None:
        """The session opens on first use."""

    async def shutdown(self) -> None:
        await self._http.aclose()

    async def do_request(
        self,
        url: str,
        method: str,
        request_data: RequestData | None = None,
        read_timeout: object = None,
        write_timeout: object = None,
        connect_timeout: object = None,
        pool_timeout: object = None,
    ) -> tuple[int, bytes]:
        body = _body(request_data)
        headers = _JSON if isinstance(body, bytes) else None
        with _network_errors():
            async with await self._http.open(
                method, url, headers=headers, timeout=self._deadlines, data=body
            ) as response:
                payload = await response.read()
        if response.status == HTTPStatus.TOO_MANY_REQUESTS:
            raise Throttled(_pause(payload))
        if response.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:  # to the SDK, a network error
            raise BadRequest("It is too large.")
        if response.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            raise Unavailable(f"Telegram answered with error {response.status}.")
        return response.status, payload

    async def fetch(self, url: str, limit: int) -> bytes | None:
        """A file's content, or None as soon as it passes `limit` bytes."""
        with _network_errors():
            async with await self._http.open(
                "GET", url, timeout=self._deadlines, allow_redirects=True
            ) as response:
                if not response.ok:
                    raise Unavailable(f"Telegram answered with error {response.status}.")
                with suppress(http.TooLarge):
                    return await http.read(response, limit)
        return None


@contextmanager
def _network_errors() -> Iterator[None]:
    """Some of aiohttp's errors quote the address, which holds the token, so none is chained."""
    try:
        yield
    except http.NEVER_LEFT as error:
        raise Unavailable(f"Telegram cannot be reached: {http.reason(error)}.") from None
    except (aiohttp.ClientError, OSError) as error:
        raise TimedOut(f"Telegram gave no answer ({type(error).__name__}).") from None


def _body(data: RequestData | None) -> bytes | aiohttp.FormData | None:
    if data is None:
        return None
    if not data.contains_files:
        return data.json_payload
    form = aiohttp.FormData(data.json_parameters, quote_fields=False)
    for field, (name, content, media_type) in data.multipart_data.items():
        form.add_field(field, content, filename=name, content_type=media_type)
    return form


def _plain(thing: TelegramObject) -> object:
    return thing.to_dict()


def _pause(payload: bytes) -> float:
    try:
        return float(json.loads(payload)["parameters"]["retry_after"])
    except (ValueError, LookupError, TypeError):
        return DEFAULT_PAUSE_SECONDS
