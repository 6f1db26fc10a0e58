"""OpenAI, OpenRouter, and every server that speaks chat completions."""

import re
from collections.abc import Set
from dataclasses import replace

from talaria.adapters.models.answer import Answer
from talaria.adapters.models.base import HttpModel, OnText, origin_of
from talaria.adapters.models.failures import Quirk
from talaria.adapters.models.openai_request import encode
from talaria.adapters.models.openai_stream import ChunkReader
from talaria.core.errors import NeedsOperator
from talaria.core.parts import Completion, ModelInfo, ModelRequest
from talaria.core.types import Json

OFFICIAL_HOST = "api.openai.com"
OFFICIAL_WINDOW = 128_000  # OpenAI's list of models gives none
ASSUMED_WINDOW = 32_768
_WINDOW_FIELDS = ("context_length", "max_model_len", "context_window", "max_context_length")
_MAIN_LINES = r"(?:gpt-|anthropic/claude-sonnet-)(\d+)(?:\.(\d+))?"
_OLLAMA_NOTICE = (
    "This server is Ollama, which silently drops the start of a long conversation when it is "
    "reached through /v1. Set model.provider to ollama to avoid that."
)


class OpenAIModel(HttpModel):
    async def _probe(self) -> ModelInfo:
        cards = await self._cards()
        name = self._settings.name or self._default_among([str(card["id"]) for card in cards])
        only = cards[0] if len(cards) == 1 else {}  # llama.cpp answers to any name
        card = next((card for card in cards if card["id"] == name), only)
        assumed = OFFICIAL_WINDOW if self._endpoint.host == OFFICIAL_HOST else ASSUMED_WINDOW
        inputs = _group(card, "architecture").get("input_modalities")
        parameters = card.get("supported_parameters")
        return ModelInfo(
            self._provider,
            name,
            self._settings.context_tokens or _window(card) or assumed,
            calls_tools=not parameters or "tools" in parameters,
            sees_images=not inputs or "image" in inputs,
        )

    async def _call(
        self, info: ModelInfo, request: ModelRequest, quirks: Set[Quirk], on_text: OnText
    ) -> Completion:
        answer = Answer(request, on_text)
        reader = ChunkReader(answer, self._endpoint.host)
        body = encode(info, request, quirks, official=self._endpoint.host == OFFICIAL_HOST)
        done = await self._endpoint.stream("/chat/completions", body, reader.take)
        if not (done or answer.stop):
            raise self._endpoint.cut_short()
        if reader.fingerprint == "fp_ollama":
            self._info.value = replace(info, notice=_OLLAMA_NOTICE)
        return reader.completion(origin_of(info))

    def _default_among(self, names: list[str]) -> str:
        """The newest of a provider's main line, or else the server's first model that can chat."""
        versions = {
            (name.startswith("anthropic/"), int(found[1]), int(found[2] or 0)): name
            for name in names
            if (found := re.fullmatch(_MAIN_LINES, name))
        }
        if versions:
            return versions[max(versions)]
        for name in names:
            if not re.search(r"embed|rerank|whisper|tts", name, re.IGNORECASE):
                return name
        raise NeedsOperator(f"{self._endpoint.host} lists no chat model. Set model.name.")


def _group(card: Json, name: str) -> Json:
    """Servers add fields of their own, so the same name may hold anything."""
    group = card.get(name)
    return group if isinstance(group, dict) else {}


def _window(card: Json) -> int | None:
    sizes = [_group(card, "meta").get("n_ctx"), *map(card.get, _WINDOW_FIELDS)]
    return next((size for size in sizes if isinstance(size, int) and size > 0), None)
