"""`read_file`, `write_file`, `patch`, `search_files` and `send_file`."""

import asyncio
import mimetypes
import posixpath
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import Any

from pydantic import NonNegativeInt, PositiveInt
from pydantic.json_schema import SkipJsonSchema

from talaria.config.home import decode_text
from talaria.core.errors import Invalid
from talaria.core.markup import counted
from talaria.core.tools.file_patch import PatchArguments, apply_edits
from talaria.core.tools.file_search import SearchArguments, search
from talaria.core.tools.file_view import absolute, is_binary, lines_of, shown
from talaria.core.tools.registry import Arguments, Output, Risk, Tool
from talaria.core.tools.risks import needs_care
from talaria.core.tools.workspaces import Workspaces
from talaria.core.turn import Turn
from talaria.core.types import File

MAX_LINES = 2000
MAX_PAGE_CHARS = 30_000  # less than the size at which a result is itself saved to a file
MAX_SENT_FILES = 20
MAX_SENT_BYTES = 50 << 20  # with one reply
SEARCHES_AT_ONCE = 4
PATCHES_AT_ONCE = 4


class ReadArguments(Arguments):
    path: str
    offset: NonNegativeInt = 1
    limit: PositiveInt = 500
    column: SkipJsonSchema[NonNegativeInt] = 0  # a page that cuts a line tells the model of it


class WriteArguments(Arguments):
    path: str
    content: str


class SendArguments(Arguments):
    path: str


class FileTools:
    def __init__(self, workspaces: Workspaces) -> None:
        self._workspaces = workspaces
        # Each may take many seconds, and every turn needs the loop's own few threads.
        self._searching = ThreadPoolExecutor(SEARCHES_AT_ONCE, "search_files")
        self._patching = ThreadPoolExecutor(PATCHES_AT_ONCE, "patch")

    def tools(self) -> list[Tool[Any]]:
        return [
            Tool(
                "read_file",
                "Read a text file, with line numbers. Paths are relative to this chat's workspace.",
                ReadArguments,
                self._read,
                read_only=True,
            ),
            Tool(
                "write_file",
                "Create or overwrite a file.",
                WriteArguments,
                self._write,
                risk=self._write_risk,
            ),
            Tool(
                "patch",
                "Edit a file: replace old_string, which must be unique, with new_string.",
                PatchArguments,
                self._patch,
                risk=self._patch_risk,
            ),
            Tool(
                "search_files",
                "Search contents by regex, or file names by glob.",
                SearchArguments,
                self._search,
                read_only=True,
            ),
            Tool("send_file", "Attach a file to your reply.", SendArguments, self._send),
        ]

    async def attach_again(self, turn: Turn) -> None:
        """A restart keeps the word that a file will be attached, so it must keep the file."""
        own = turn.own
        done = {r.call_id for message in own for r in message.results if not r.failed}
        for call in (call for message in own for call in message.calls):
            if call.name == "send_file" and call.id in done:
                with suppress(Invalid):  # the turn has since removed it
                    await self._send(SendArguments.model_validate_json(call.arguments), turn)

    async def _read(self, arguments: ReadArguments, turn: Turn) -> Output:
        desk = await self._workspaces.desk(turn, arguments.path)
        page = await asyncio.to_thread(lambda: _page(desk.files.read(arguments.path), arguments))
        return Output(page, outside=desk.is_outside(arguments.path))

    async def _write(self, arguments: WriteArguments, turn: Turn) -> str:
        desk = await self._workspaces.desk(turn)
        data = arguments.content.encode(errors="replace")
        await asyncio.to_thread(desk.write, arguments.path, data, outside=turn.holds_outside)
        return f"Wrote {counted(len(data), 'byte')} to {shown(arguments.path)}"

    async def _patch(self, arguments: PatchArguments, turn: Turn) -> str:
        desk = await self._workspaces.desk(turn)
        patching = self._patching.submit(apply_edits, desk, arguments.edits(), turn.holds_outside)
        return await asyncio.wrap_future(patching)

    async def _search(self, arguments: SearchArguments, turn: Turn) -> Output:
        desk = await self._workspaces.desk(turn, arguments.path)
        found = await asyncio.wrap_future(self._searching.submit(search, desk.files, arguments))
        return Output(found, outside=desk.is_outside(arguments.path))

    async def _send(self, arguments: SendArguments, turn: Turn) -> str:
        desk = await self._workspaces.desk(turn, arguments.path)
        data = await asyncio.to_thread(desk.files.read, arguments.path, MAX_SENT_BYTES)
        if not data:
            raise Invalid(f"{arguments.path} is empty, and chat platforms refuse empty files")
        name = posixpath.basename(absolute(arguments.path))
        media_type, _ = await asyncio.to_thread(mimetypes.guess_type, name)
        file = File(name, media_type or "application/octet-stream", data)
        if file not in (attached := turn.root.files):
            _require_room(file, attached)
            attached.append(file)
        return f"{name} will be attached to your reply."

    async def _write_risk(self, arguments: WriteArguments, turn: Turn) -> Risk | None:
        return await self._risk("write_file", [arguments.path], arguments.content, turn)

    async def _patch_risk(self, arguments: PatchArguments, turn: Turn) -> Risk | None:
        paths = [path for edit in arguments.edits() for path in (edit.path, edit.moves_to) if path]
        return await self._risk("patch", paths, arguments.in_words(), turn)

    async def _risk(self, tool: str, paths: Sequence[str], change: str, turn: Turn) -> Risk | None:
        if not needs_care(turn):
            return None
        files = (await self._workspaces.desk(turn)).files
        for path in paths:
            files.require_writable(path)
        if not (elsewhere := [absolute(path) for path in paths if files.is_granted(path)]):
            return None
        return Risk(f"Change {', '.join(elsewhere)}:\n{change}", (f"tool:{tool}",))


def _require_room(file: File, attached: Sequence[File]) -> None:
    if len(attached) >= MAX_SENT_FILES:
        raise Invalid(f"A reply carries at most {MAX_SENT_FILES} files; send an archive")
    if sum(len(other.data) for other in (file, *attached)) > MAX_SENT_BYTES:
        raise Invalid(f"A reply carries at most {MAX_SENT_BYTES >> 20} MB of files")


def _page(data: bytes, wanted: ReadArguments) -> str:
    if is_binary(data):
        raise Invalid(f"{wanted.path} is not text ({len(data):,} bytes); use execute_code on it")
    if not (text := decode_text(data)):
        return "The file is empty."
    total = text.removesuffix("\n").count("\n") + 1
    first = max(wanted.offset, 1)
    if first > total:
        raise Invalid(f"offset: {wanted.path} has only {counted(total, 'line')}")
    chosen = list(islice(lines_of(text), first - 1, first - 1 + min(wanted.limit, MAX_LINES)))
    opening = chosen[0] = chosen[0][wanted.column :]
    if len(opening) > MAX_PAGE_CHARS:
        where = f"offset={first}, column={wanted.column + MAX_PAGE_CHARS}"
        return f"{first}|{opening[:MAX_PAGE_CHARS]}\n[The line goes on: read with {where}]"
    page: list[str] = []
    room = MAX_PAGE_CHARS
    for number, line in enumerate(chosen, first):
        numbered = f"{number}|{line}"
        if (room := room - len(numbered) - 1) < 0 and page:
            break
        page.append(numbered)
    if (following := first + len(page)) <= total:
        page.append(f"[{total:,} lines in all: read on with offset={following}]")
    return "\n".join(page)
