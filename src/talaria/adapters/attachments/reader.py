"""Chooses how a file is read, and what its content counts as."""

import asyncio
from collections.abc import Sequence
from dataclasses import fields
from typing import TYPE_CHECKING

from talaria.adapters.attachments.limits import Limits
from talaria.adapters.attachments.speech import Transcriber, audio_suffix
from talaria.adapters.child import run_child
from talaria.config.sections.attachments import AttachmentSettings
from talaria.core.errors import Invalid
from talaria.core.markup import storable
from talaria.core.parts import Image, Outside, Part, Text
from talaria.core.types import File

if TYPE_CHECKING:
    from talaria.adapters.http import Http

MAX_PARSERS = 4  # child processes at once; each may take `memory_bytes`


class Attachments:
    def __init__(self, settings: AttachmentSettings, http: "Http") -> None:
        self._settings = settings
        self._limits = Limits(**{f.name: getattr(settings, f.name) for f in fields(Limits)})
        self._transcriber = Transcriber(settings.transcription, http)
        self._parsers = asyncio.Semaphore(MAX_PARSERS)

    async def read(self, file: File, *, voice: bool) -> Sequence[Part]:
        if not file.data:
            raise Invalid("The file is empty.")
        if len(file.data) > self._settings.max_bytes:
            raise Invalid(f"It is larger than {self._settings.max_bytes / 2**20:.3g} MB.")
        if not voice and not audio_suffix(file):
            return [await self._parsed(file)]
        words = self._capped(await self._transcriber.transcribe(file))
        if voice:
            return [Text(f"[Transcript of a voice note] {words}")]
        return [Outside(f"transcript of {file.name}", words)]  # anyone may speak in a recording

    async def _parsed(self, file: File) -> Part:
        request = {"name": file.name, "media_type": file.media_type, "limits": vars(self._limits)}
        try:
            async with self._parsers, asyncio.timeout(self._limits.seconds):
                answer = await run_child("attachments.extract", request, file.data)
        except TimeoutError:
            raise Invalid(f"Reading it took more than {self._limits.seconds:g} seconds.") from None
        if "base64" in answer:
            return Image(file.name, answer["media_type"], answer["base64"])
        return Outside(f"attachment {file.name}", self._capped(answer["text"]))

    def _capped(self, text: str) -> str:
        limit = self._limits.max_chars
        note = f"\n\n[Cut here: only the first {limit:,} characters of the file are shown.]"
        return storable(text[:limit]) + (note if len(text) > limit else "")
