"""Model files on this machine. They are kept for the user, so every home shares them."""

import hashlib
import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from talaria.adapters.models.embedded import child
from talaria.adapters.models.embedded.catalog import GIGABYTE, Candidate
from talaria.adapters.models.embedded.hub import Hub, HubFile, Unavailable, size_of
from talaria.adapters.models.embedded.progress import Progress
from talaria.config import locks
from talaria.config.home import Home
from talaria.core.errors import NeedsOperator, TryLater

QUANTISATIONS = ("Q4_K_M", "Q4_0", "Q8_0")  # by preference
WEIGHTS = "model.safetensors"
SOURCES = ("config.json", "tokenizer.json", "tokenizer_config.json", WEIGHTS)
SPARE_BYTES = GIGABYTE // 2  # the database needs the disk more than a model does
_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::([\w.-]+))?")


class Library:
    def __init__(self, home: Home, hub: Hub, progress: Progress) -> None:
        self._home = home
        self._hub = hub
        self._progress = progress

    async def first_of(self, candidates: Sequence[Candidate]) -> tuple[Candidate, Path]:
        """The first that is here or can be fetched. Offline, the first that is here."""
        try:
            for candidate in candidates[:-1]:
                with suppress(Unavailable):
                    return candidate, await self._obtain(candidate.name)
            return candidates[-1], await self._obtain(candidates[-1].name)
        except TryLater:
            for candidate in candidates:
                if (file := self._place_of(candidate.name)).exists():
                    return candidate, file
            raise
        except OSError as error:
            raise NeedsOperator(f"The model cannot be stored: {error}.") from error

    async def _obtain(self, name: str) -> Path:
        given = _local(name)
        if given and given.is_file():
            return given
        file = self._place_of(name)
        if file.exists():
            return file
        named = _HUB_NAME.fullmatch(name)
        if not given and (not named or named[1].endswith(".gguf")):
            raise NeedsOperator(f"model.name: {name} is neither a file nor a hub's owner/name.")
        self._progress.step(f"looking for {name}")
        file.parent.mkdir(parents=True, exist_ok=True)
        async with locks.waiting(file.with_suffix(".lock")):  # another process may be at it
            if not file.exists():
                if given:
                    await self._convert(name, given, file)
                elif named:
                    await self._fetch(named[1], named[2], file)
        return file

    async def _fetch(self, repository: str, quantisation: str | None, file: Path) -> None:
        offered = await self._hub.files(repository)
        if ready_made := _best_gguf(offered, quantisation):
            await self._download({file: ready_made})
            return
        sources = {file.with_name(f.name): f for f in offered if f.name in SOURCES}
        if quantisation or len(sources) < len(SOURCES):
            raise Unavailable(f"{repository} has no fitting GGUF file. Name a model that has.")
        await self._download(sources)
        await self._convert(repository, file.parent, file)
        for source in sources:
            source.unlink()

    async def _download(self, files: dict[Path, HubFile]) -> None:
        for target, file in files.items():
            if not target.exists():
                need_room(target, file)

                def report(size: int, file: HubFile = file) -> None:
                    if file.sha256:  # small files would only make the bar flicker
                        self._progress.downloaded(file.repository, size, file.size)

                await self._hub.download(file, target, report)

    async def _convert(self, name: str, folder: Path, file: Path) -> None:
        if missing := [source for source in SOURCES if not (folder / source).exists()]:
            raise NeedsOperator(f"{name} has no {missing[0]}. Set model.name to a GGUF file.")
        self._progress.step(f"converting {name}")
        converter = child.Child("convert")
        try:
            await converter.ask({"folder": str(folder), "target": str(file)})
        finally:
            await converter.aclose()

    def _place_of(self, name: str) -> Path:
        if given := _local(name):
            version = f"{given} {given.stat().st_mtime_ns}"
            name = f"{given.name}-{hashlib.sha256(os.fsencode(version)).hexdigest()[:12]}"
        return models_root(self._home) / re.sub(r"[/:]", "--", name) / "model.gguf"


def models_root(home: Home) -> Path:
    with suppress(OSError, RuntimeError):  # a service's user may have no home of its own
        root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "talaria"
        root.mkdir(parents=True, exist_ok=True)
        return root / "models"
    return home.cache / "models"


def _local(name: str) -> Path | None:
    path = Path(os.path.expanduser(name)).absolute()  # noqa: PTH111 - Path's raises for ~nobody
    return path if path.exists() else None


def _best_gguf(offered: list[HubFile], quantisation: str | None) -> HubFile | None:
    whole = [f for f in offered if re.fullmatch(r"(?!.*(mmproj|-of-\d))[^/]*\.gguf", f.name)]
    for wanted in (quantisation,) if quantisation else (*QUANTISATIONS, ""):
        if matches := [file for file in whole if wanted.lower() in file.name.lower()]:
            return min(matches, key=lambda file: file.size)
    return None


def need_room(target: Path, file: HubFile) -> None:
    had = sum(map(size_of, target.parent.glob(f"{target.name}.*.part")))
    needed = file.size - had + SPARE_BYTES
    if shutil.disk_usage(target.parent).free < needed:
        raise Unavailable(
            f"{file.repository} needs {needed / GIGABYTE:.1f} GB free in {target.parent.parent}."
        )
