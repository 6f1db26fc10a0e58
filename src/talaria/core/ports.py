"""The protocols that adapters implement. They are public, with the values that they name."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

from talaria.core.knowledge.recall import ports as recall
from talaria.core.parts import Completion, ModelInfo, ModelRequest, Part
from talaria.core.types import (
    Attempt,
    CommandInfo,
    Event,
    File,
    Outgoing,
    Place,
    RemoteFile,
    Said,
)

# Chat platforms


class ChatHost(Protocol):
    """What the gateway offers to one platform's adapter."""

    async def accept(self, *events: Event) -> None:
        """Commit the events together, ignoring repeats. Acknowledge only after this returns."""

    async def cursors(self) -> Mapping[str, str]:
        """The latest value of every `Cursor` that this platform has committed."""

    async def has_answered_in(self, place: Place) -> bool:
        """Whether the assistant takes part in this thread."""

    def receiving(self) -> None:
        """Report real progress: a finished poll, an event or an answered heartbeat."""

    def commands(self) -> Sequence[CommandInfo]:
        """The commands for the platform's menu."""


@dataclass(frozen=True, slots=True)
class ChatTraits:
    quiet_limit: float | None = 120  # seconds without `receiving` after which it counts as down
    preview_interval: float | None = 1  # seconds between previews; None where there are none
    typing_interval: float | None = None  # seconds for which a typing sign lasts
    pairs_strangers: bool = True  # False where a stranger must get no answer at all
    settles_repeats: bool = False  # a send can be repeated without showing twice
    notices_ride: bool = False  # notices wait for the foot of the next reply


Piece = TypeVar("Piece")


class ChatAdapter(Protocol[Piece]):
    """One platform's transport.

    It translates its SDK's errors into `TryLater`, `Uncertain`, `Refused` and `NeedsOperator`.
    The gateway owns every retry. Subclass it to inherit the optional methods.
    """

    platform: str
    traits: ChatTraits

    async def run(self, host: ChatHost) -> None:
        """Connect afresh, catch up, and receive until cancelled or until it fails."""

    def split(self, message: Outgoing) -> Sequence[Piece]:
        """Render a message as the platform's sends. The same message gives the same pieces."""

    async def send(self, place: Place, piece: Piece, attempt: Attempt) -> str:
        """Send one piece and return its message id. It works whether or not `run` is running."""

    async def download(self, file: RemoteFile, limit: int) -> bytes:
        """Fetch an attachment, refusing one of more than `limit` bytes."""

    async def private_place(self, user_id: str) -> Place:
        """The chat in which only this user reads the assistant."""

    async def preview(self, place: Place, text: str, handle: str) -> str:
        """Show unfinished Markdown. `handle` is empty, or what the last call returned."""
        return handle

    async def typing(self, place: Place) -> None:
        """Show that an answer is on its way."""
        return

    async def mark_received(self, place: Place, message_id: str) -> None:
        """Give a light sign that a message was received and has to wait."""
        return

    async def earlier(
        self, place: Place, after: str, before: str, limit: int
    ) -> Sequence[Said] | None:
        """What others said between two message ids, oldest first; None if history is unreadable."""
        return None

    async def aclose(self) -> None:
        """Release what `send` holds open."""
        return


class AttachmentReader(Protocol):
    async def read(self, file: File, *, voice: bool) -> Sequence[Part]:
        """Turn a file into parts for the model, or raise `Invalid` saying why it cannot be read."""


# Models


class Model(Protocol):
    async def describe(self) -> ModelInfo:
        """Get ready, downloading or probing on the first call. Later calls cost nothing."""

    async def complete(self, request: ModelRequest, on_text: Callable[[str], None]) -> Completion:
        """Make one try. Raises `TryLater`, `ContextOverflow`, `Refused` or `NeedsOperator`."""

    def status(self) -> str:
        """One line: which model, why it was chosen, and any download's progress."""

    async def aclose(self) -> None: ...


# Memory providers

MemoryProvider = recall.MemoryProvider
RecallRequest = recall.RecallRequest
Recalled = recall.Recalled
Exchange = recall.Exchange

# Storage

Row = Mapping[str, Any]


class Reader(Protocol):
    """SQL with `?` placeholders, in the subset that SQLite and PostgreSQL share."""

    async def all(self, sql: str, *params: object) -> Sequence[Row]: ...

    async def one(self, sql: str, *params: object) -> Row | None:
        rows = await self.all(sql, *params)
        return rows[0] if rows else None

    async def value(self, sql: str, *params: object) -> Any:
        """The first column of the first row, or None."""
        row = await self.one(sql, *params)
        return None if row is None else next(iter(row.values()))


class Transaction(Reader, Protocol):
    def run(self, sql: str, *params: object) -> None:
        """Queue a statement. It travels with the next read or the commit, saving a round trip."""

    def after_commit(self, callback: Callable[[], object]) -> None: ...


class Database(Reader, Protocol):
    """Reads see what is committed. Failures of the database itself raise `StoreUnavailable`."""

    dialect: Literal["sqlite", "postgres"]

    def transaction(self) -> AbstractAsyncContextManager[Transaction]:
        """Write transactions run one at a time, across processes too. Never nest them."""

    def run_soon(self, sql: str, *params: object) -> None:
        """Queue bookkeeping that may ride with the next commit, and may be lost in a crash."""

    @property
    def bulk(self) -> Reader:
        """A reader for slow queries, which then hold up no turn."""

    async def scrub(self) -> None:
        """Drop the copies of erased rows that the database's log still holds."""

    async def aclose(self) -> None: ...


# Work


@dataclass(frozen=True, slots=True)
class Queue:
    """A kind of work. Rows hold the work itself, so a spare wake-up is harmless."""

    name: str
    drain: Callable[[str], Awaitable[float | None]]  # one key's work; seconds until it has more
    due: Callable[[], Awaitable[Sequence[str]]]  # keys with work, for when a wake-up was lost
    sweep_seconds: float = 5
    concurrency: int | None = None
    local: bool = False  # its work is on this node's disk or in its memory, so every node does it
    eager: bool = False
    """Its drain begins with a transaction, so it may start early and share its waker's commit."""


class Dispatcher(Protocol):
    """Runs at most one `drain` for a key at a time, and once more if it is woken meanwhile."""

    def add(self, queue: Queue) -> None: ...

    def wake(self, tx: Transaction, queue: str, key: str) -> None:
        """Have the key drained if, and after, the transaction commits."""

    def interrupt(self, tx: Transaction, queue: str, key: str) -> None:
        """Like `wake`, but first cancel the drain that is running."""

    async def run(self) -> None:
        """Work until cancelled."""

    async def settle(self, seconds: float) -> None:
        """Wait, for no longer than this, until no drain is running."""
