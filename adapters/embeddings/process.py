"""An encoder, and the rerankers beside it, in a child process.

Loading a tokenizer holds the interpreter's lock for a second, and its memory is never quite given
back. In a process of its own it stalls no chat, and costs nothing once it has ended.
"""

import asyncio
import base64
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from talaria.adapters.child import Child
from talaria.core.errors import Refused, TalariaError
from talaria.core.ports import Encoder, Reranker
from talaria.core.types import Json

MAX_CHARS = 2_000  # more than the model's tokens can hold
TIMEOUT_SECONDS = 120
_WANTS_PREFIXES = re.compile(r"\be5\b")  # this family was trained with them
_READS_ENGLISH = "ms-marco"  # in a reranker's name: the English data set that it was trained on

# The files of a model's folder, as sentence-transformers lays them out.
TOKENIZER = "tokenizer.json"
CONFIG = "config.json"
POOLING = "1_Pooling/config.json"
WEIGHTS = "model.safetensors"
# The smallest first. Safetensors are quantised as they load, so they beat a full-size graph.
MODEL_FILES = (
    "onnx/model_quantized.onnx",
    "onnx/model_quint8_avx2.onnx",
    "model_quantized.onnx",
    WEIGHTS,
    "onnx/model.onnx",
    "model.onnx",
)


def model_file(folder: Path) -> Path | None:
    return next((folder / name for name in MODEL_FILES if (folder / name).is_file()), None)


class EncoderProcess(Encoder):
    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self._folder = folder
        self._child = Child("embeddings.worker", f"the encoder {name}", os.environ)

    @classmethod
    async def start(cls, name: str, folder: Path) -> "EncoderProcess":
        encoder = cls(name, folder)
        try:
            await encoder.encode(["ready"])
        except BaseException:
            await encoder.aclose()
            raise
        return encoder

    async def encode(self, texts: Sequence[str], *, query: bool = False) -> list[bytes]:
        prefix = ("query: " if query else "passage: ") if _WANTS_PREFIXES.search(self.name) else ""
        texts = [prefix + text[:MAX_CHARS] for text in texts]
        vectors = await self.call({"folder": str(self._folder), "texts": texts})
        return [base64.b64decode(vector) for vector in vectors]

    async def call(self, request: Json) -> Any:
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                return await self._child.call(request)
        except TimeoutError:
            raise Refused(f"the encoder {self.name} stopped answering") from None

    async def aclose(self) -> None:
        await self._child.aclose()


class ProcessReranker(Reranker):
    def __init__(self, name: str, folder: Path, process: EncoderProcess) -> None:
        self.english_only = _READS_ENGLISH in name.lower()
        self._name, self._folder, self._process = name, folder, process

    async def score(self, query: str, texts: Sequence[str]) -> list[float]:
        request = {"folder": str(self._folder), "query": query, "texts": list(texts)}
        try:
            return list(await self._process.call(request))
        except TalariaError as error:
            raise Refused(f"the reranker {self._name} does not run: {error}") from error
