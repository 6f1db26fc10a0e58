"""The HTTP client for outgoing calls. It rides on aiohttp, whose pool copes with many streams."""

import asyncio
import ssl
from collections.abc import Mapping
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

LIMITS = httpx.Limits(max_connections=10_000, keepalive_expiry=30)
TIMEOUT = httpx.Timeout(60, connect=15)


def new_client() -> httpx.AsyncClient:
    """A client that many people's work can share, since it keeps no cookies.

    `ConnectError`, `ConnectTimeout` and `ProxyError` mean that the request never left.
    """
    return httpx.AsyncClient(
        transport=_Routes(),
        timeout=TIMEOUT,
        headers={"User-Agent": "Talaria"},
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=())),
    )


def proxy_for(url: httpx.URL, proxies: Mapping[str, str] | None = None) -> str | None:
    """The proxy that the usual variables name for this address. Loopback never has one."""
    proxies = getproxies_environment() if proxies is None else proxies
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or url.host in ("localhost", "127.0.0.1", "::1"):
        return None
    if proxy_bypass_environment(url.netloc.decode(), proxies):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


class _Routes(httpx.AsyncBaseTransport):
    """One pool for each scheme and proxy, made on first use: loading certificates is slow."""

    def __init__(self) -> None:
        self._proxies = getproxies_environment()
        self._pools: dict[tuple[bool, str | None], AiohttpTransport] = {}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if request.url.userinfo:  # httpx has made a header of it, and aiohttp refuses both at once
            request.url = request.url.copy_with(userinfo=b"")
        proxy = proxy_for(request.url, self._proxies)
        pool = await self._pool(request.url.scheme == "https", proxy)
        try:
            return await pool.handle_async_request(request)
        except httpx.ConnectError as error:
            if isinstance(error.__cause__, aiohttp.ClientConnectorError):
                raise
            # The transport gives this name to a connection that broke after sending, too.
            raise httpx.ReadError(str(error)) from error
        except aiohttp.ClientError as error:
            raise httpx.RemoteProtocolError("the answer was not valid HTTP") from error

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()

    async def _pool(self, secure: bool, proxy: str | None) -> AiohttpTransport:
        key = (secure, proxy)
        if key not in self._pools:
            if proxy and not proxy.startswith(("http://", "https://")):
                raise httpx.ProxyError("only http:// and https:// proxies are supported")
            if secure or (proxy and proxy.startswith("https://")):
                context = await asyncio.to_thread(_trusted_certificates)
            else:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            through = httpx.Proxy(proxy) if proxy else None
            self._pools.setdefault(key, AiohttpTransport(context, limits=LIMITS, proxy=through))
        return self._pools[key]


@cache
def _trusted_certificates() -> ssl.SSLContext:
    try:
        return httpx.create_ssl_context()
    except OSError as error:
        raise httpx.ConnectError(f"SSL_CERT_FILE cannot be read: {error}") from error
