"""Where the encoder and the rerankers come from: a folder, or a model hub."""

import asyncio
import re
from contextlib import aclosing, suppress
from pathlib import Path

from filelock import AsyncFileLock

from talaria.adapters.embeddings.process import (
    CONFIG,
    MODEL_FILES,
    POOLING,
    TOKENIZER,
    EncoderProcess,
    ProcessReranker,
    model_file,
)
from talaria.adapters.models.embedded.catalog import GIGABYTE, machine_memory
from talaria.adapters.models.embedded.download import (
    Hub,
    ModelUnavailable,
    models_root,
)
from talaria.config.home import Home
from talaria.config.sections.learning import RecallSettings
from talaria.core.errors import NeedsOperator
from talaria.core.ports import Encoder, EncoderSource, Reranker, RerankerSource

MULTILINGUAL = "ibm-granite/granite-embedding-107m-multilingual"
ENGLISH = "Xenova/all-MiniLM-L6-v2"  # a tenth of the download and a fifth of the memory
RERANKERS = ("cross-encoder/ms-marco-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L12-v2")
SMALL_MACHINE = 1.5 * GIGABYTE  # with less memory, `auto` is the English encoder and no reranker
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


class ModelSource(EncoderSource):
    """Finds or downloads the model that `recall.embeddings` names, and starts it."""

    def __init__(self, settings: RecallSettings, home: Home) -> None:
        self._settings = settings
        self._home = home

    async def is_fetched(self) -> bool:
        return await self._files().are_fetched()

    async def load(self) -> Encoder:
        name, folder = await self._files().fetch()
        rerankers = await self._reranker_files(offline=folder != _cached(self._home, name))
        encoder = await EncoderProcess.start(name, folder)
        encoder.rerankers = [_RerankerSource(files, encoder) for files in rerankers]
        return encoder

    def _files(self) -> "_ModelFiles":
        names = [self._settings.embeddings]
        if names == ["auto"]:
            names = [MULTILINGUAL, ENGLISH] if machine_memory() >= SMALL_MACHINE else [ENGLISH]
        return _ModelFiles("embeddings", names, self._home)

    async def _reranker_files(self, *, offline: bool) -> "list[_ModelFiles]":
        """Whoever gives the encoder as a folder expects no download that they did not ask for."""
        setting = self._settings.reranker
        if setting != "auto":
            return [] if setting == "off" else [_ModelFiles("reranker", [setting], self._home)]
        if machine_memory() < SMALL_MACHINE:
            return []
        models = (_ModelFiles("reranker", [name], self._home) for name in RERANKERS)
        return [files for files in models if not offline or await files.are_fetched()]


class _RerankerSource(RerankerSource):
    def __init__(self, files: "_ModelFiles", process: EncoderProcess) -> None:
        self._files = files
        self._process = process

    async def is_fetched(self) -> bool:
        return await self._files.are_fetched()

    async def load(self) -> Reranker:
        reranker = ProcessReranker(*await self._files.fetch(), self._process)
        await reranker.score("ready", ["ready"])
        return reranker


class _ModelFiles:
    """The first of these models that is on disk, or else that the hub has."""

    def __init__(self, setting: str, names: list[str], home: Home) -> None:
        self._setting = setting
        self._names = names
        self._home = home

    async def are_fetched(self) -> bool:
        return await asyncio.to_thread(self._on_disk) is not None

    async def fetch(self) -> tuple[str, Path]:
        try:
            return await asyncio.to_thread(self._on_disk) or await self._fetch_first()
        except OSError as error:
            raise NeedsOperator(f"the model cannot be stored: {error}") from error

    def _on_disk(self) -> tuple[str, Path] | None:
        for name in self._names:
            given = self._home.root / Path(name).expanduser()
            for folder in (given, Path(name), _cached(self._home, name)):
                if (folder / TOKENIZER).is_file() and model_file(folder):
                    return name, folder
        return None

    async def _fetch_first(self) -> tuple[str, Path]:
        *preferred, last = self._names
        if not _HUB_NAME.fullmatch(last):
            raise NeedsOperator(
                f"recall.{self._setting}: {last} is neither a hub repository (owner/name) nor a"
                f" folder with {TOKENIZER} and a model"
            )
        async with aclosing(Hub()) as hub:
            for name in preferred:
                with suppress(ModelUnavailable):
                    return name, await self._fetch(hub, name)
            return last, await self._fetch(hub, last)

    async def _fetch(self, hub: Hub, name: str) -> Path:
        repository, folder = await hub.look_up(name), _cached(self._home, name)
        model = next((file for file in MODEL_FILES if file in repository.sizes), None)
        if model is None or TOKENIZER not in repository.sizes:
            raise ModelUnavailable(f"{name} has no {TOKENIZER} with an ONNX or safetensors file")
        # The model comes last, so a folder that has it is whole.
        wanted = [file for file in (CONFIG, POOLING, TOKENIZER, model) if file in repository.sizes]
        folder.mkdir(parents=True, exist_ok=True)
        async with AsyncFileLock(folder / "fetch.lock"):
            await hub.download(repository, wanted, folder)
        return folder


def _cached(home: Home, name: str) -> Path:
    return models_root(home) / name.replace("/", "--")
