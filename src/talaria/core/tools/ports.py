"""The protocols through which tools reach processes, the web, databases and tool servers."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from pathlib import Path
from typing import Protocol

from talaria.core.classes import valueclass
from talaria.core.types import File, Json

# Commands


@valueclass
class Mount:
    """A folder of the host, under the name that the model knows it by."""

    source: Path
    target: str
    writable: bool = False


@valueclass
class Limits:
    seconds: float
    memory_bytes: int
    processes: int
    file_bytes: int
    output_bytes: int


@valueclass
class Program:
    """Source for the shell or for Python, with all that it may see."""

    source: str
    python: bool
    mounts: Sequence[Mount]  # the workspace first
    workdir: str
    limits: Limits
    env: Mapping[str, str] = field(default_factory=dict)
    network: bool = False


@valueclass
class Finished:
    output: str  # standard output and error, as they came
    status: int
    stopped: str = ""  # the limit that ended it


class Sandbox(Protocol):
    async def shortcoming(self) -> str:
        """Why programs would run on the host unconfined; nothing if they are confined."""

    async def run(self, program: Program) -> Finished:
        """No process outlives the call, even if it is cancelled."""

    async def has_program(self, name: str) -> bool: ...


class Packages(Protocol):
    """What the sandbox's Python can import."""

    def has(self, name: str) -> bool: ...

    async def install(self, requirements: Sequence[str]) -> None:
        """Raises `Refused` with the installer's reason."""


# The web


@valueclass
class HttpRequest:
    method: str
    url: str
    seconds: float
    max_bytes: int
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes | None = None
    private: bool = False  # whether it may reach an address that is not public


@valueclass
class HttpResponse:
    status: int
    headers: Mapping[str, str]  # names in lower case
    body: bytes


class Fetcher(Protocol):
    async def send(self, request: HttpRequest) -> HttpResponse:
        """One exchange, following no redirect and keeping no cookie."""


class PageReader(Protocol):
    async def read(self, file: File, url: str) -> str:
        """The readable text of a page or document, or `Invalid` saying why there is none."""

    async def decode(self, file: File) -> str:
        """The text as it is, in the charset that the media type names or else the likeliest."""


@valueclass
class SearchHit:
    title: str
    url: str
    snippet: str


class SearchService(Protocol):
    async def search(self, query: str, limit: int) -> Sequence[SearchHit]: ...


# Databases


@valueclass
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    more: bool = False  # a limit left rows out


class SqlSource(Protocol):
    async def query(self, sql: str) -> Table:
        """Run one statement that the database itself holds to reading."""

    async def schema(self) -> Table:
        """A row for each table or view, with its columns."""


# Tool servers


@valueclass
class RemoteTool:
    name: str
    description: str
    schema: Json
    read_only: bool


@valueclass
class RemoteResult:
    text: str
    files: Sequence[File] = ()
    failed: bool = False


class ToolServer(Protocol):
    """It connects on first need, and again after a failure."""

    async def tools(self) -> Sequence[RemoteTool]: ...

    async def call(self, name: str, arguments: Json) -> RemoteResult: ...

    def status(self) -> str: ...

    async def aclose(self) -> None: ...
