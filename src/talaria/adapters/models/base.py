"""What the clients share: getting ready, bending to a server's quirks, and pricing."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Set
from dataclasses import replace

from talaria.adapters.models.endpoint import Endpoint
from talaria.adapters.models.failures import Quirk, Unreachable, Unsupported
from talaria.adapters.models.once import Once
from talaria.adapters.models.requests import without_images, without_tools
from talaria.config.sections.models import ModelSettings
from talaria.core.errors import TalariaError
from talaria.core.parts import Completion, ModelInfo, ModelRequest, Usage
from talaria.core.types import Json

OnText = Callable[[str], None]

SHORT_OUTPUT_TOKENS = 4096
_ONE_REQUEST_ONLY = {Quirk.BAD_IMAGE, Quirk.STALE_THINKING}


class HttpModel(ABC):
    """A `Model` behind an HTTP API. A subclass speaks one wire format."""

    def __init__(self, settings: ModelSettings, endpoint: Endpoint) -> None:
        self._settings = settings
        self._endpoint = endpoint
        self._provider = settings.provider or "openai"
        self._info = Once("describe model", self._prepare)
        self._quirks: set[Quirk] = set()

    async def describe(self) -> ModelInfo:
        info = await self._info.get()
        if Quirk.NO_TOOLS in self._quirks:
            info = replace(info, calls_tools=False)
        if Quirk.NO_IMAGES in self._quirks:
            info = replace(info, sees_images=False)
        if not info.calls_tools:
            lack = f"{info.name} cannot call tools here, so it cannot save, search or run anything."
            info = replace(info, notice=f"{lack} {info.notice}".strip())
        return info

    async def complete(self, request: ModelRequest, on_text: OnText) -> Completion:
        info = await self._info.get()
        quirks = set(self._quirks)
        while True:
            try:
                completion = await self._call(info, _fit(request, info, quirks), quirks, on_text)
            except Unsupported as refusal:
                if refusal.quirk in quirks:
                    raise
                quirks.add(refusal.quirk)
            else:
                self._quirks |= quirks - _ONE_REQUEST_ONLY  # only a change that helped is kept
                return Completion(completion.parts, self._priced(completion.usage), completion.stop)

    def status(self) -> str:
        info = self._info.value
        name = info.name if info else self._settings.name or "the default model"
        line = f"{name} ({self._provider}, {self._endpoint.host})"
        return f"{line}: {self._info.failure}" if self._info.failure else line

    async def aclose(self) -> None:
        await self._info.aclose()

    async def _prepare(self) -> ModelInfo:
        name, window = self._settings.name, self._settings.context_tokens
        return ModelInfo(self._provider, name, window) if name and window else await self._probe()

    async def _cards(self) -> list[Json]:
        """The server's list of models. One that was named can do without it."""
        try:
            listing = await self._endpoint.fetch("/models")
        except TalariaError as error:
            if isinstance(error, Unreachable) or not self._settings.name:
                raise
            return []
        return [
            card for card in listing.get("data") or () if isinstance(card, dict) and "id" in card
        ]

    def _priced(self, usage: Usage, surcharge_tokens: float = 0) -> Usage:
        read, written = self._settings.input_price, self._settings.output_price
        if usage.cost is not None or read is None or written is None:
            return usage
        cached = read if self._settings.cached_price is None else self._settings.cached_price
        fresh = max(usage.input_tokens - usage.cached_tokens, 0) + surcharge_tokens
        total = fresh * read + usage.cached_tokens * cached + usage.output_tokens * written
        return replace(usage, cost=total / 1e6)

    @abstractmethod
    async def _probe(self) -> ModelInfo:
        """Ask the server for what the settings leave open."""

    @abstractmethod
    async def _call(
        self, info: ModelInfo, request: ModelRequest, quirks: Set[Quirk], on_text: OnText
    ) -> Completion: ...


def origin_of(info: ModelInfo) -> str:
    return f"{info.provider}:{info.name}"


def _fit(request: ModelRequest, info: ModelInfo, quirks: Set[Quirk]) -> ModelRequest:
    if Quirk.NO_TOOLS in quirks or not info.calls_tools:
        request = without_tools(request)
    if Quirk.NO_IMAGES in quirks or Quirk.BAD_IMAGE in quirks or not info.sees_images:
        request = without_images(request)
    if Quirk.SHORT_OUTPUT in quirks:
        limit = min(request.max_tokens or SHORT_OUTPUT_TOKENS, SHORT_OUTPUT_TOKENS)
        request = replace(request, max_tokens=limit)
    return request
