"""The embedded engine: it fetches a model, serves it, and starts again if it dies."""

import secrets
from dataclasses import asdict, replace

from talaria.adapters.http import Http
from talaria.adapters.models.base import OnText
from talaria.adapters.models.embedded.catalog import Candidate, candidates
from talaria.adapters.models.embedded.child import Child
from talaria.adapters.models.embedded.hub import Hub
from talaria.adapters.models.embedded.library import Library
from talaria.adapters.models.embedded.progress import Progress
from talaria.adapters.models.endpoint import Endpoint
from talaria.adapters.models.once import Once
from talaria.adapters.models.openai import OpenAIModel
from talaria.adapters.models.providers import LOCAL_PATIENCE_SECONDS
from talaria.config.home import Home
from talaria.config.sections.models import ModelSettings
from talaria.core.classes import valueclass
from talaria.core.parts import Completion, ModelInfo, ModelRequest


class _Served(OpenAIModel):
    """The client of a running child."""

    def __init__(self, candidate: Candidate, endpoint: Endpoint) -> None:
        super().__init__(ModelSettings(provider="embedded"), endpoint)
        self._candidate = candidate

    async def complete(self, request: ModelRequest, on_text: OnText) -> Completion:
        cap = self._candidate.output_tokens
        limited = replace(request, max_tokens=min(request.max_tokens or cap, cap))
        return await super().complete(limited, on_text)

    async def _probe(self) -> ModelInfo:
        properties = await self._endpoint.fetch("/props")
        return ModelInfo(
            self._provider,
            self._candidate.name.rstrip("/").rpartition("/")[2],
            properties["default_generation_settings"]["n_ctx"],
            # A chat template that knows no tools drops them without a word.
            calls_tools=properties["chat_template_caps"]["supports_tools"],
            sees_images=False,
            notice=self._candidate.notice,
        )


@valueclass
class _Running:
    name: str
    child: Child
    client: _Served


class Engine:
    """One child process, which runs while any model uses it."""

    def __init__(self, settings: ModelSettings, home: Home, http: Http) -> None:
        self._settings = settings
        self._http = http
        self._progress = Progress()
        self._library = Library(home, Hub(http), self._progress)
        self._running = Once("start embedded engine", self._start)
        self._users: set[object] = set()

    async def client(self, user: object) -> _Served:
        self._users.add(user)
        if (running := self._running.value) and not running.child.alive:
            self._running.forget()
        return (await self._running.get()).client

    async def release(self, user: object) -> None:
        self._users.discard(user)
        if not self._users:
            running = self._running.value
            self._running.forget()
            await self._running.aclose()
            if running:
                await running.child.aclose()

    def status(self) -> str:
        if running := self._running.value:
            return f"{running.name} (embedded)"
        return f"embedded engine: {self._progress.text or self._running.failure or 'not started'}"

    async def _start(self) -> _Running:
        child, key = Child("server"), secrets.token_urlsafe()
        try:
            candidate, file = await self._library.first_of(candidates(self._settings.name))
            self._progress.step(f"loading {candidate.name}")
            window = self._settings.context_tokens or candidate.window
            order = asdict(candidate) | {"file": str(file), "window": window, "key": key}
            url = await child.ask(order)
            patience = self._settings.timeout_seconds or LOCAL_PATIENCE_SECONDS
            endpoint = Endpoint(self._http, url, {"Authorization": f"Bearer {key}"}, patience)
            client = _Served(candidate, endpoint)
            return _Running((await client.describe()).name, child, client)
        except BaseException:
            await child.aclose()
            raise
        finally:
            self._progress.end()


class EmbeddedModel:
    """One profile's use of an engine."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    async def describe(self) -> ModelInfo:
        return await (await self._engine.client(self)).describe()

    async def complete(self, request: ModelRequest, on_text: OnText) -> Completion:
        await self._engine.client(self)
        call = object()  # a user of its own, so that a change of model cuts no answer short
        try:
            return await (await self._engine.client(call)).complete(request, on_text)
        finally:
            await self._engine.release(call)

    def status(self) -> str:
        return self._engine.status()

    async def aclose(self) -> None:
        await self._engine.release(self)
