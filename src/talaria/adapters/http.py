"""The client for outgoing calls: aiohttp, with one rule for proxies, certificates and cookies."""

import asyncio
import json
import os
import ssl
from base64 import b64encode
from collections.abc import Mapping
from functools import cache
from typing import Any, Self
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
from yarl import URL

from talaria.core.classes import valueclass

CONNECT_SECONDS = 10
SILENCE_SECONDS = 60
ANSWER_BYTES = 4 << 20

FAILURES = (aiohttp.ClientError, TimeoutError)


class NoRoute(aiohttp.ClientConnectionError):
    """The address, its proxy or the certificates cannot be used."""


class TooLarge(aiohttp.ClientPayloadError):
    """The answer passed the size that its reader allows."""


NEVER_LEFT = (
    NoRoute,
    aiohttp.ClientConnectorError,
    aiohttp.ClientHttpProxyError,
    aiohttp.ConnectionTimeoutError,
)


@cache
def patience(silence: float | None) -> aiohttp.ClientTimeout:
    """Gives up on a server that says nothing for this many seconds."""
    return aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=silence)


USUAL_PATIENCE = patience(SILENCE_SECONDS)


@valueclass
class Fetched:
    status: int
    headers: Mapping[str, str]
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    def json(self) -> Any:
        try:
            return json.loads(self.text.removeprefix("\ufeff"))
        except RecursionError:
            raise ValueError("it is nested too deeply") from None


class Http:
    """Many people's work can share one, since it keeps no cookies. Its calls raise `FAILURES`."""

    def __init__(self, connections: int = 0) -> None:
        """With a limit on `connections`, further calls wait their turn."""
        self._connections = connections
        self._proxies = getproxies_environment()
        self._session: aiohttp.ClientSession | None = None
        self._certificates: ssl.SSLContext | None = None
        self._reading_certificates = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def open(
        self,
        method: str,
        address: str | URL,
        *,
        headers: Mapping[str, str] | None = None,
        timeout: aiohttp.ClientTimeout = USUAL_PATIENCE,
        allow_redirects: bool = False,
        **content: Any,
    ) -> aiohttp.ClientResponse:
        """The answer with its body unread, for `async with`. `content` is as for aiohttp."""
        url = _parsed(address, "the address")
        if url.raw_user or url.raw_password:  # aiohttp refuses a login there beside a header
            login = b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()
            headers = {**(headers or {}), "Authorization": f"Basic {login}"}
            url = url.with_user(None)
        secure = url.scheme == "https" or allow_redirects
        return await self._opened().request(
            method,
            url,
            headers=headers,
            proxy=self._proxy(url),
            ssl=await self._trusted() if secure else True,
            timeout=timeout,
            allow_redirects=allow_redirects,
            **content,
        )

    async def fetch(self, method: str, address: str | URL, **options: Any) -> Fetched:
        """A whole answer of ordinary size."""
        async with await self.open(method, address, **options) as response:
            return Fetched(response.status, response.headers, await read(response, ANSWER_BYTES))

    async def aclose(self) -> None:
        if self._session:
            await self._session.close()
            self._session = None

    def _proxy(self, url: URL) -> URL | None:
        if not self._proxies or (named := proxy_for(url, self._proxies)) is None:
            return None
        proxy = _parsed(named, "the proxy's address")
        if proxy.scheme not in ("http", "https"):
            raise NoRoute("only http:// and https:// proxies are supported")
        return proxy

    async def _trusted(self) -> ssl.SSLContext:
        """Read on first use, and on a thread, since that is slow."""
        async with self._reading_certificates:
            if self._certificates is None:
                self._certificates = await asyncio.to_thread(_trusted_certificates)
            return self._certificates

    def _opened(self) -> aiohttp.ClientSession:
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=self._connections, keepalive_timeout=30),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"User-Agent": "Talaria"},
            )
        return self._session


async def read(response: aiohttp.ClientResponse, limit: int) -> bytes:
    """Raises `TooLarge` as soon as the body passes `limit` bytes."""
    chunks, size = [], 0
    while chunk := await response.content.readany():
        chunks.append(chunk)
        if (size := size + len(chunk)) > limit:
            raise TooLarge(f"the answer passed {limit / 2**20:.3g} MB")
    if size > ANSWER_BYTES:  # filling that much fresh memory would stall the event loop
        return await asyncio.to_thread(b"".join, chunks)
    return b"".join(chunks)


def reason(failure: Exception) -> str:
    """In words for a person. Some of aiohttp's own quote an address, which may hold a login."""
    match failure:
        case aiohttp.ClientHttpProxyError():
            return f"the proxy answered HTTP {failure.status}"
        case aiohttp.ConnectionTimeoutError():
            return "connecting timed out"
        case aiohttp.ClientConnectorError():
            return f"connecting to {failure.host}:{failure.port} failed ({_cause(failure)})"
        case NoRoute() | TooLarge():
            return str(failure)
        case aiohttp.InvalidURL() | aiohttp.NonHttpUrlClientError():
            return "the address is malformed"
        case TimeoutError():
            return "it did not answer"
    return "its answer broke off"


def proxy_for(address: str | URL, proxies: Mapping[str, str] | None = None) -> str | None:
    """The proxy that the usual variables name for this address. Loopback never has one."""
    url = URL(address)
    proxies = getproxies_environment() if proxies is None else proxies
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or url.host in (None, "localhost", "127.0.0.1", "::1"):
        return None
    if proxy_bypass_environment(url.host_port_subcomponent, proxies):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _cause(failure: aiohttp.ClientConnectorError) -> str:
    error = failure.os_error
    if isinstance(error, ConnectionError) and error.errno:  # asyncio's words leave the cause out
        return os.strerror(error.errno)
    return error.strerror or str(error) or "the connection was closed"


def _parsed(address: str | URL, what: str) -> URL:
    try:
        return URL(address)
    except ValueError:  # its words may quote a login
        raise NoRoute(f"{what} is malformed") from None


@cache
def _trusted_certificates() -> ssl.SSLContext:
    import certifi

    file, folder = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    if file or folder:
        try:
            return ssl.create_default_context(cafile=file or None, capath=folder or None)
        except OSError as error:
            raise NoRoute(f"SSL_CERT_FILE cannot be read: {error}") from error
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())  # some systems give Python none
    return context
