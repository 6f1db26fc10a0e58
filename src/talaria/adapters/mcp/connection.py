"""One connection to an MCP server. Importing this module loads the SDK, which is slow."""

import asyncio
import base64
import json
import mimetypes
import shlex
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TextIO

import httpx2
import mcp_types as wire
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared import exceptions

from talaria.config.sections.tools import McpServerSettings, revealed
from talaria.core.errors import Refused, Uncertain
from talaria.core.tools.ports import RemoteResult, RemoteTool
from talaria.core.types import File, Json

MAX_TOOLS = 2000

_GONE = (exceptions.ConnectionClosedError, exceptions.SessionNotFoundError)


class Connection:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def tools(self) -> list[RemoteTool]:
        found: list[wire.Tool] = []
        cursor = None
        async with _translated():
            while len(found) < MAX_TOOLS:
                page = await self._client.list_tools(cursor=cursor)
                found += page.tools
                if not (cursor := page.next_cursor):
                    break
        return [
            RemoteTool(
                tool.name,
                tool.description or "",
                tool.input_schema,
                read_only=bool(tool.annotations and tool.annotations.read_only_hint),
            )
            for tool in found
        ]

    async def call(self, name: str, arguments: Json) -> RemoteResult:
        async with _translated():
            result = await self._client.call_tool(name, arguments)
            pieces = [_piece(name, content) for content in result.content]
        text = "\n".join(piece for piece in pieces if isinstance(piece, str))
        if not text and result.structured_content is not None:
            text = json.dumps(result.structured_content, ensure_ascii=False)
        files = [piece for piece in pieces if isinstance(piece, File)]
        return RemoteResult(text, files, result.is_error)


@asynccontextmanager
async def connected(
    settings: McpServerSettings, folder: Path, complaints: TextIO
) -> AsyncIterator[Connection]:
    """It must be entered and left by the same task."""
    if settings.command:
        command, *arguments = _command_line(settings.command, settings.args)
        program = StdioServerParameters(
            command=command,
            args=arguments,
            env=revealed(settings.env),  # the SDK adds PATH and the like, and none of our keys
            cwd=folder,
        )
        async with Client(stdio_client(program, complaints), validate_tool_results=False) as client:
            yield Connection(client)
        return
    assert settings.url
    http = await asyncio.to_thread(  # it loads certificates
        httpx2.AsyncClient, headers=revealed(settings.headers), timeout=None
    )
    transport = streamable_http_client(
        settings.url, http_client=http, keep_open_on_network_error=True
    )
    async with http, Client(transport, validate_tool_results=False) as client:
        yield Connection(client)


@asynccontextmanager
async def _translated() -> AsyncIterator[None]:
    try:
        yield
    except _GONE:
        raise Uncertain("the server closed the connection") from None
    except (exceptions.MCPError, ValueError) as error:
        raise Refused(str(error)) from None


def _command_line(command: str, arguments: Sequence[str]) -> list[str]:
    """People write `command: uvx some-server` too."""
    program, *words = [command] if Path(command).expanduser().exists() else shlex.split(command)
    return [
        str(Path(program).expanduser()) if program.startswith("~") else program,
        *words,
        *arguments,
    ]


def _piece(tool: str, content: wire.ContentBlock) -> str | File:
    match content:
        case wire.TextContent():
            return content.text
        case wire.ImageContent() | wire.AudioContent():
            return _file(tool, content.mime_type, content.data)
        case wire.EmbeddedResource(resource=wire.TextResourceContents() as resource):
            return resource.text
        case wire.EmbeddedResource(resource=wire.BlobResourceContents() as resource):
            return _file(tool, resource.mime_type or "", resource.blob)
    return content.model_dump_json(exclude_none=True)


def _file(name: str, media_type: str, encoded: str) -> File:
    ending = mimetypes.guess_extension(media_type) or ".bin"
    return File(f"{name}{ending}", media_type, base64.b64decode(encoded))
