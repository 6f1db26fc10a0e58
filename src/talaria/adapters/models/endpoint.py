"""One model server's address, with every failure translated."""

import json
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx

from talaria.adapters.models import failures
from talaria.adapters.models.sse import EventDecoder, LineDecoder
from talaria.core.errors import NeedsOperator, Refused, TryLater
from talaria.core.types import Json

CONNECT_SECONDS = 10
PROBE_SECONDS = 20
MAX_RESPONSE_BYTES = 128 << 20  # each token comes in an envelope of some 300 bytes


class Endpoint:
    def __init__(
        self, http: httpx.AsyncClient, base_url: str, headers: Mapping[str, str], patience: float
    ) -> None:
        self._http = http
        self._base = httpx.URL(base_url)
        self._headers = {"Content-Type": "application/json", **headers}
        self._patience = patience  # seconds of silence that a stream may hold
        self.host = self._base.netloc.decode()

    async def fetch(self, path: str, body: Json | None = None) -> Json:
        """A quick question about the server or its models."""
        with self._translating():
            response = await self._open(path, body, PROBE_SECONDS)
            try:
                await self._check(response)
                return self._whole(await self._body(response))
            finally:
                await response.aclose()

    async def stream(self, path: str, body: Json, take: Callable[[Json], None]) -> bool:
        """Hand each event to `take`, and say whether the stream was closed by `[DONE]`."""
        with self._translating():
            response = await self._open(path, body, self._patience)
            try:
                await self._check(response)
                return await self._read(response, take)
            finally:
                await response.aclose()

    def cut_short(self) -> TryLater:
        return TryLater(f"the answer from {self.host} was cut short")

    async def _open(self, path: str, body: Json | None, seconds: float) -> httpx.Response:
        request = self._http.build_request(
            "GET" if body is None else "POST",
            self._base.copy_with(path=self._base.path.rstrip("/") + path),
            content=None if body is None else json.dumps(body, separators=(",", ":")),
            headers=self._headers,
            timeout=httpx.Timeout(seconds, connect=CONNECT_SECONDS),
        )
        try:
            return await self._http.send(request, stream=True)
        except httpx.ReadError:
            # A pooled connection had been closed. llama.cpp does that after every stream.
            return await self._http.send(request, stream=True)

    async def _check(self, response: httpx.Response) -> None:
        if not response.is_success:
            body = await self._body(response)
            raise failures.from_response(self.host, response.status_code, response.headers, body)

    async def _read(self, response: httpx.Response, take: Callable[[Json], None]) -> bool:
        kind = response.headers.get("content-type", "")
        if kind.startswith(("application/json", "text/html")):
            take(self._whole(await self._body(response)))
            return True
        decoder = LineDecoder() if "ndjson" in kind else EventDecoder()
        done = False
        async for chunk in self._chunks(response):
            done |= self._deliver(decoder.feed(chunk), take)
        return self._deliver(decoder.close(), take) or done

    async def _chunks(self, response: httpx.Response) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in response.aiter_bytes():
            if (size := size + len(chunk)) > MAX_RESPONSE_BYTES:
                raise Refused(f"the answer from {self.host} passed {MAX_RESPONSE_BYTES >> 20} MB")
            yield chunk

    async def _body(self, response: httpx.Response) -> bytes:
        return b"".join([chunk async for chunk in self._chunks(response)])

    def _deliver(self, events: list[bytes], take: Callable[[Json], None]) -> bool:
        for data in events:
            if data.strip() == b"[DONE]":
                return True
            if data:
                take(self._unless_error(json.loads(data.decode(errors="replace"))))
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
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise failures.Unreachable(f"{self.host} cannot be reached: {error}") from error
        except httpx.TimeoutException as error:
            raise TryLater(f"{self.host} took too long to answer") from error
        except httpx.HTTPError as error:
            raise self.cut_short() from error
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise TryLater(f"{self.host} sent an answer that cannot be read") from error
