"""The gateway's own HTTP server."""

import errno
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from talaria.core.errors import Refused
from talaria.gateway.app import App
from talaria.gateway.watch import StoreWatch


@asynccontextmanager
async def listening(app: App) -> AsyncIterator[str]:
    async def alive(request: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def ready(request: web.Request) -> web.Response:
        fault = await app.use(StoreWatch).check()
        return web.json_response({"ready": not fault}, status=503 if fault else 200)

    site = web.Application()
    site.add_routes([web.get("/healthz", alive), web.get("/readyz", ready)])
    runner = web.AppRunner(site, access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    settings = app.config().http
    try:
        try:
            await web.TCPSite(runner, settings.host, settings.port).start()
        except OSError as error:
            cause = "it is in use" if error.errno == errno.EADDRINUSE else error.strerror
            raise Refused(
                f"Cannot listen on {settings.host}:{settings.port}: {cause}."
                " Change http.host or http.port."
            ) from error
        host = "127.0.0.1" if settings.host in ("0.0.0.0", "::") else settings.host  # noqa: S104
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
