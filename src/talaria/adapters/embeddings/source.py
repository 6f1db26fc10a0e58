"""Where the encoder comes from: a folder, or a model hub."""

import asyncio
import re
from pathlib import Path

from talaria.adapters.embeddings.files import CONFIG, MODEL_FILES, POOLING, TOKENIZER, model_file
from talaria.adapters.embeddings.process import EncoderProcess
from talaria.adapters.http import Http
from talaria.adapters.models.embedded.catalog import GIGABYTE, machine_memory
from talaria.adapters.models.embedded.hub import Hub, Unavailable
from talaria.adapters.models.embedded.library import models_root, need_room
from talaria.config import locks
from talaria.config.home import Home
from talaria.core.errors import NeedsOperator
from talaria.core.knowledge.recall.ports import Encoder, EncoderSource

MULTILINGUAL = "ibm-granite/granite-embedding-107m-multilingual"
ENGLISH = "Xenova/all-MiniLM-L6-v2"  # a tenth of the download and a fifth of the memory
MULTILINGUAL_NEEDS = 1.5 * GIGABYTE  # of the whole machine
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


class ModelSource(EncoderSource):
    def __init__(self, setting: str, home: Home) -> None:
        self._setting = setting
        self._home = home

    async def is_fetched(self) -> bool:
        return await asyncio.to_thread(self._at_hand) is not None

    async def load(self) -> Encoder:
        try:
            at_hand = await asyncio.to_thread(self._at_hand)
            name, folder = at_hand or await self._fetch_first()
        except OSError as error:
            raise NeedsOperator(f"the encoder cannot be stored: {error}") from error
        return await EncoderProcess.start(name, folder)

    def _names(self) -> list[str]:
        if self._setting != "auto":
            return [self._setting]
        return [MULTILINGUAL, ENGLISH] if machine_memory() >= MULTILINGUAL_NEEDS else [ENGLISH]

    def _at_hand(self) -> tuple[str, Path] | None:
        for name in self._names():
            given = self._home.root / Path(name).expanduser()
            for folder in (given, Path(name), self._folder_of(name)):
                if (folder / TOKENIZER).is_file() and model_file(folder):
                    return name, folder
        return None

    def _folder_of(self, name: str) -> Path:
        return models_root(self._home) / name.replace("/", "--")

    async def _fetch_first(self) -> tuple[str, Path]:
        *preferred, last = self._names()
        if not _HUB_NAME.fullmatch(last):
            raise NeedsOperator(
                f"recall.embeddings: {last} is neither a hub's owner/name nor a folder"
                f" with {TOKENIZER} and a model"
            )
        async with Http() as http:
            for name in preferred:
                try:
                    return name, await self._fetch(Hub(http), name)
                except Unavailable:
                    continue
            return last, await self._fetch(Hub(http), last)

    async def _fetch(self, hub: Hub, name: str) -> Path:
        offered = {file.name: file for file in await hub.files(name)}
        model = next((file for file in MODEL_FILES if file in offered), None)
        if model is None or TOKENIZER not in offered:
            raise Unavailable(f"{name} has no {TOKENIZER} with an ONNX or safetensors file")
        folder = self._folder_of(name)
        wanted = [file for file in (CONFIG, POOLING, TOKENIZER, model) if file in offered]
        for file in wanted:  # the model comes last, so a folder that has it is whole
            target = folder / file
            target.parent.mkdir(parents=True, exist_ok=True)
            async with locks.waiting(folder / "fetch.lock"):
                if not target.exists():
                    need_room(target, offered[file])
                    await hub.download(offered[file], target, lambda _: None)
        return folder
