"""One model server's address, with every failure translated."""

import asyncio
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial
from http import HTTPStatus
from typing import Any

import aiohttp
from pydantic_core import PydanticSerializationError, from_json, to_json
from yarl import URL

from talaria.adapters.http import FAILURES, NEVER_LEFT, Http, TooLarge, patience, read, reason
from talaria.adapters.models import failures
from talaria.adapters.models.sse import EventDecoder, LineDecoder
from talaria.core.errors import NeedsOperator, Refused, TryLater
from talaria.core.types import Json

PROBE_SECONDS = 20
PARTING_SECONDS = 0.25  # for a stream to close after its last event
MAX_RESPONSE_BYTES = 128 << 20  # each token comes in an envelope of some 300 bytes


class Endpoint:
    def __init__(
        self, http: Http, base_url: str, headers: Mapping[str, str], silence: float
    ) -> None:
        self._http = http
        self._base = URL(base_url)
        self._headers = {"Content-Type": "application/json", **headers}
        self._silence = silence  # seconds for which a stream may say nothing
        self.host = self._base.host_port_subcomponent or base_url

    async def fetch(self, path: str, body: Json | None = None) -> Json:
        """A quick question about the server or its models."""
        with self._translating():
            async with await self._open(path, body, PROBE_SECONDS) as response:
                await self._check(response)
                return self._whole(await read(response, MAX_RESPONSE_BYTES))

    async def stream(self, path: str, body: Json, take: Callable[[Json], None]) -> bool:
        """Hand each event to `take`, and say whether the stream was closed by `[DONE]`."""
        with self._translating():
            async with await self._open(path, body, self._silence) as response:
                await self._check(response)
                return await self._read(response, take)

    def cut_short(self) -> TryLater:
        return TryLater(f"the answer from {self.host} was cut short")

    async def _open(self, path: str, body: Json | None, silence: float) -> aiohttp.ClientResponse:
        method, data = ("GET", None) if body is None else ("POST", _encoded(body))
        url = _joined(self._base, path)
        send = partial(
            self._http.open,
            method,
            url,
            headers=self._headers,
            timeout=patience(silence),
            data=data,
        )
        async with asyncio.timeout(silence):  # aiohttp starts its own once the body has been taken
            try:
                return await send()
            except NEVER_LEFT:
                raise
            except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, ConnectionResetError):
                # A pooled connection had been closed. llama.cpp does that after every stream.
                return await send()

    async def _check(self, response: aiohttp.ClientResponse) -> None:
        if response.status >= HTTPStatus.MULTIPLE_CHOICES:
            body = await read(response, MAX_RESPONSE_BYTES)
            raise failures.from_response(self.host, response.status, response.headers, body)

    async def _read(self, response: aiohttp.ClientResponse, take: Callable[[Json], None]) -> bool:
        kind = response.headers.get("content-type", "")
        if kind.startswith(("application/json", "text/html")):
            take(self._whole(await read(response, MAX_RESPONSE_BYTES)))
            return True
        decoder = LineDecoder() if "ndjson" in kind else EventDecoder()
        size = 0
        while chunk := await response.content.readany():
            if (size := size + len(chunk)) > MAX_RESPONSE_BYTES:
                raise TooLarge
            if self._deliver(decoder.feed(chunk), take):
                await _let_close(response)
                return True
        return self._deliver(decoder.close(), take)

    def _deliver(self, events: list[bytes], take: Callable[[Json], None]) -> bool:
        for data in events:
            if data.strip() == b"[DONE]":
                return True
            if data:
                take(self._unless_error(_decoded(data)))
        return False

    def _whole(self, body: bytes) -> Json:
        try:
            payload = json.loads(body)
        except ValueError:
            raise NeedsOperator(
                f"{self.host} did not answer as a model server does. "
                "Check model.base_url, which usually ends in /v1."
            ) from None
        return self._unless_error({"data": payload} if isinstance(payload, list) else payload)

    def _unless_error(self, event: Any) -> Json:
        if event.get("error") or event.get("object") == "error":
            raise failures.from_event(self.host, event)
        checked: Json = event
        return checked

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except NEVER_LEFT as error:
            raise failures.Unreachable(f"{self.host} cannot be reached: {reason(error)}") from error
        except TimeoutError as error:
            raise TryLater(f"{self.host} took too long to answer") from error
        except TooLarge as error:
            limit = MAX_RESPONSE_BYTES >> 20
            raise Refused(f"the answer from {self.host} passed {limit} MB") from error
        except aiohttp.ClientError as error:
            raise self.cut_short() from error
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise TryLater(f"{self.host} sent an answer that cannot be read") from error


async def _let_close(response: aiohttp.ClientResponse) -> None:
    """Only a stream that has ended leaves its connection fit for the next call."""
    if response.content.is_eof():
        return
    with suppress(*FAILURES):
        async with asyncio.timeout(PARTING_SECONDS):
            await read(response, MAX_RESPONSE_BYTES)


@cache
def _joined(base: URL, path: str) -> URL:
    return base.with_path(base.path.rstrip("/") + path, keep_query=True)


def _encoded(body: Json) -> bytes:
    try:
        return to_json(body)  # several times quicker than the standard library, on a long history
    except PydanticSerializationError:  # half of a surrogate pair, which only an escape can carry
        return json.dumps(body, separators=(",", ":")).encode()


def _decoded(event: bytes) -> Any:
    try:
        return from_json(event)
    except ValueError:  # it is quicker, but refuses a character that two events have split
        return json.loads(event.decode(errors="replace"))
