"""The text of what was fetched. Parsers run in child processes, where they can be ended."""

import asyncio
import re

from talaria.adapters.attachments.charsets import decoded
from talaria.adapters.child import run_child
from talaria.config.sections.attachments import AttachmentSettings
from talaria.core.errors import Invalid
from talaria.core.parts import Outside
from talaria.core.ports import AttachmentReader
from talaria.core.types import File

MAX_PARSERS = 3


class Pages:
    def __init__(self, settings: AttachmentSettings, documents: AttachmentReader) -> None:
        self._settings = settings
        self._documents = documents
        self._parsers = asyncio.Semaphore(MAX_PARSERS)

    async def read(self, file: File, url: str) -> str:
        if "html" in file.media_type:
            return await self._article(file, url)
        if not file.media_type.startswith(("audio/", "video/", "image/")):
            for part in await self._documents.read(file, voice=False):
                if isinstance(part, Outside):
                    return part.text
        raise Invalid("It has no text; http_request can save it.")

    async def decode(self, file: File) -> str:
        return await asyncio.to_thread(decoded, file.data, _charset_of(file))

    async def _article(self, file: File, url: str) -> str:
        seconds = self._settings.seconds
        request = {
            "url": url,
            "charset": _charset_of(file),
            "memory_bytes": self._settings.memory_bytes,
            "seconds": seconds,
        }
        try:
            async with self._parsers, asyncio.timeout(seconds):
                return str((await run_child("attachments.article", request, file.data))["text"])
        except TimeoutError:
            raise Invalid(f"Reading it took more than {seconds:g} seconds.") from None


def _charset_of(file: File) -> str:
    return found[1] if (found := re.search(r'charset="?([\w-]+)', file.media_type)) else ""
