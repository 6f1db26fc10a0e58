"""Fetching and reading a message's files, after the message itself is safe."""

import asyncio
from dataclasses import dataclass, field

from talaria.config.loading import Config
from talaria.core.classes import serviceclass
from talaria.core.conversation.platforms import Platforms
from talaria.core.errors import Invalid, TalariaError, TryLater, Uncertain
from talaria.core.hooks import Hooks
from talaria.core.markup import literal
from talaria.core.parts import Context, Outside, Part, Text
from talaria.core.ports import AttachmentReader
from talaria.core.turn import Turn
from talaria.core.types import File, Inbound, RemoteFile

MOST_FILES = 30  # in one message
FILE_SECONDS = 180
DOWNLOAD_TRIES = 3


@dataclass
class Reading:
    parts: list[Part] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # for the sender, as Markdown

    def fail(self, name: str, reason: str) -> None:
        self.parts.append(Context(f"The file {name} could not be read: {reason}", "attachment"))
        self.problems.append(f"I could not read {literal(name)}: {literal(reason)}")


@serviceclass
class Attachments:
    config: Config
    platforms: Platforms
    reader: AttachmentReader
    hooks: Hooks

    async def read(self, turn: Turn, inbound: Inbound) -> Reading:
        reading = Reading()
        for remote in inbound.files[:MOST_FILES]:
            try:
                async with asyncio.timeout(FILE_SECONDS):
                    await self._read(turn, inbound, remote, reading)
            except TimeoutError:
                reading.fail(remote.name, f"it took more than {FILE_SECONDS} seconds.")
            except TalariaError as error:
                reading.fail(remote.name, str(error))
        if left := len(inbound.files[MOST_FILES:]):
            reading.fail(f"the last {left} files", f"I read {MOST_FILES} in one message.")
        return reading

    async def _read(self, turn: Turn, inbound: Inbound, remote: RemoteFile, into: Reading) -> None:
        file = File(remote.name, remote.media_type, await self._download(inbound, remote))
        for hook in self.hooks.file_received:
            if line := await hook(turn, file):
                into.parts.append(Context(line, "attachment"))
        for part in await self.reader.read(file, voice=remote.voice):
            # A voice note is the sender's own words only if it was not passed on.
            if isinstance(part, Text) and inbound.forwarded:
                part = Outside(file.name, part.text)
            into.parts.append(part)

    async def _download(self, inbound: Inbound, remote: RemoteFile) -> bytes:
        limit = self.config().attachments.max_bytes
        if (remote.size or 0) > limit:
            raise Invalid(f"it is larger than {limit / 2**20:g} MB.")
        if (adapter := self.platforms.get(inbound.place.platform)) is None:
            raise Invalid(f"{inbound.place.platform} is switched off.")
        for attempt in range(1, DOWNLOAD_TRIES):
            try:
                return await adapter.download(remote, limit)
            except (TryLater, Uncertain):
                await asyncio.sleep(attempt / 2)
        return await adapter.download(remote, limit)
