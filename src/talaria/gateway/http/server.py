"""The gateway's own HTTP server. A route's module is imported when it is first asked for."""

import asyncio
import errno
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from types import ModuleType

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from talaria.core.errors import Invalid, Refused, StoreUnavailable, TalariaError
from talaria.gateway.app import App
from talaria.gateway.http import guard
from talaria.gateway.http.token import Token
from talaria.gateway.watch import StoreWatch

log = structlog.get_logger()

LARGEST_BODY = 8 << 20  # bytes; the routes that take files have their own limits
OPEN_PATHS = ("/healthz", "/readyz")
ROUTES = (
    ("GET", "/", "pages.index"),
    ("GET", "/static/{name:.+}", "pages.asset"),
    ("GET", "/api/chat", "chat.history"),
    ("POST", "/api/chat", "chat.say"),
    ("GET", "/api/events", "chat.events"),
    ("GET", "/api/files/{id}", "chat.file"),
    ("POST", "/api/model", "model.connect"),
    ("GET", "/api/commands", "commands.listing"),
    ("POST", "/api/commands", "commands.run"),
    ("GET", "/api/commands/{words:.+}", "commands.read"),
    ("GET", "/metrics", "metrics.scrape"),
    ("GET", "/v1/models", "openai.models"),
    ("GET", "/v1/models/{name}", "openai.model"),
    ("POST", "/v1/chat/completions", "openai.complete"),
)


def _site(app: App) -> web.Application:
    async def alive(request: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def ready(request: web.Request) -> web.Response:
        fault = await app.use(StoreWatch).check()
        return web.json_response({"ready": not fault}, status=503 if fault else 200)

    async def harden(request: web.Request, response: web.StreamResponse) -> None:
        for name, value in guard.HEADERS.items():
            response.headers.setdefault(name, value)
        response.headers["Server"] = "Talaria"

    site = web.Application(middlewares=[_guarded(app)], client_max_size=LARGEST_BODY)
    site.on_response_prepare.append(harden)
    site.add_routes([web.get("/healthz", alive), web.get("/readyz", ready)])
    for method, path, target in ROUTES:
        site.router.add_route(method, path, _lazy(app, target))
    return site


def _guarded(app: App) -> Middleware:
    @web.middleware
    async def middleware(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if request.path not in OPEN_PATHS:
                guard.check_source(request, app.config().http)
                guard.check_token(request, await app.use(Token).value())
            return await handler(request)
        except web.HTTPError as error:
            if error.status == 401 and request.path == "/":
                return await _lazy(app, "pages.sign_in")(request)
            response = _failure(error.status, error.text or error.reason)
            for name in {"Allow", "WWW-Authenticate"} & {*map(str, error.headers)}:
                response.headers[name] = error.headers[name]
            return response
        except StoreUnavailable as error:
            app.use(StoreWatch).failed(error)
            return _failure(503, app.mask(str(error)))
        except TalariaError as error:
            return _failure(400 if isinstance(error, Invalid) else 502, app.mask(str(error)))
        except ConnectionError:
            return _failure(400, "The connection was closed.")
        except Exception:
            log.exception("A request failed", path=request.path)
            return _failure(500, "That failed on my side. The log has the details.")

    return middleware


def _failure(status: int, message: str) -> web.Response:
    """Every error has this shape, which OpenAI's clients read too."""
    return web.json_response({"error": {"message": message, "code": status}}, status=status)


def _lazy(app: App, target: str) -> Handler:
    name, _, function = f"{__package__}.{target}".rpartition(".")
    module: ModuleType | None = None

    async def handle(request: web.Request) -> web.StreamResponse:
        nonlocal module
        module = module or await asyncio.to_thread(import_module, name)
        response: web.StreamResponse = await getattr(module, function)(app, request)
        return response

    return handle


@asynccontextmanager
async def listening(app: App) -> AsyncIterator[str]:
    await app.use(Token).value()  # so that it is masked before anything can repeat it
    runner = web.AppRunner(
        _site(app), access_log=None, shutdown_timeout=0.1, handler_cancellation=True
    )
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
