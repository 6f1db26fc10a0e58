"""The protocols that adapters implement. They are public, with the values that they name."""

from collections.abc import Awaitable, Callable, Collection, Coroutine, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

from talaria.core.parts import Completion, ModelInfo, ModelRequest, Part
from talaria.core.types import (
    Attempt,
    CommandInfo,
    Event,
    File,
    History,
    HistoryRequest,
    Outgoing,
    Place,
    RemoteFile,
    Room,
    Said,
    Scope,
    Sender,
)

# Chat platforms


class ChatHost(Protocol):
    """What the gateway offers to one platform's adapter."""

    async def accept(self, *events: Event) -> None:
        """Commit the events, ignoring repeats. Acknowledge only after this returns.

        If it raises, some may be committed, but none ahead of its chat's earlier ones, and no
        `Cursor`.
        """

    async def cursors(self) -> Mapping[str, str]:
        """The latest value of every `Cursor` that this platform has committed."""

    async def has_answered_in(self, place: Place) -> bool:
        """Whether the assistant takes part in this thread."""

    async def recent_messages(self) -> Sequence[tuple[Place, str]]:
        """The places and ids of recently stored messages, newest first.

        After downtime, report an `Edit` for each that the platform's history shows as changed.
        """

    def receiving(self) -> None:
        """Report real progress: a finished poll, an event or an answered heartbeat."""

    def commands(self) -> Sequence[CommandInfo]:
        """The commands for the platform's menu."""


@dataclass(frozen=True, slots=True)
class ChatTraits:
    """What a platform supports, and how often it may be called."""

    quiet_limit: float | None = 120  # seconds without `receiving` after which it counts as down
    preview_interval: float | None = 1  # seconds between previews; None where there are none
    typing_interval: float | None = None  # seconds for which a typing indicator lasts
    pairs_strangers: bool = True  # False where a stranger must get no answer at all
    settles_repeats: bool = False  # a send can be repeated without showing twice
    notices_ride: bool = False  # notices are held, and appended to the next reply
    answer_seconds: float = 0  # the least time that a question gives for its answer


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

    async def edit(self, place: Place, message_id: str, piece: Piece) -> None:
        """Make a message that `send` returned show this piece, with its buttons and no others.

        It may be repeated. For edits to reach a card's buttons, `split` puts files last.
        """
        return

    async def typing(self, place: Place) -> None:
        """Show that an answer is on its way."""
        return

    async def mark_received(self, place: Place, message_id: str) -> None:
        """Show, for example with a reaction, that a message arrived and has to wait."""
        return

    async def react(self, place: Place, message_id: str, emoji: str) -> None:
        """React to a message with one of `REACTIONS`, in place of an answer."""
        return

    async def earlier(
        self, place: Place, after: str, before: str, limit: int
    ) -> Sequence[Said] | None:
        """What others said between two message ids, oldest first; None if history is unreadable."""
        return None

    async def history(self, request: HistoryRequest) -> History | None:
        """A room's messages. None if the platform shows none, so that the stored ones are read."""
        return None

    async def locate(self, link: str) -> tuple[str, Place] | None:
        """The id of the room that a link leads to, and its place. None for another site's link.

        For a message, `thread` is the thread that it is in, or else its own id. The room must be
        the one whose readers may read that thread.
        """
        return None

    # A platform with workspaces answers these four, whether or not `run` is running. The gateway
    # caches the answers briefly, and takes a failure for the default, which keeps things private.

    async def is_member(self, workspace: str, user_id: str) -> bool:
        """Whether the user is a full member of the workspace now."""
        return False

    async def public_rooms(self, workspace: str) -> Collection[str]:
        """The ids of the assistant's rooms that the whole workspace, and no other, can read now."""
        return ()

    async def has_outsiders(self, room_id: str) -> bool:
        """Whether one of those rooms holds a guest, or anybody else who is not a full member."""
        return True

    async def is_deactivated(self, user_id: str) -> bool:
        """Whether the account has been closed, which is how a guest of the workspace leaves."""
        return False

    def forget_access(self) -> None:
        """Drop whatever is cached for those answers, since some node got an `AccessChanged`."""
        return

    # These let people name a room or a colleague, and send them a message.

    async def rooms(self) -> Sequence[Room]:
        """The rooms that the assistant is in, private ones too. Empty if they cannot be listed."""
        return ()

    async def members(self) -> Sequence[tuple[Sender, Collection[str]]]:
        """The workspace's full members, each with every name that they go by."""
        return ()

    async def may_post(self, room_id: str, user_id: str, *, files: bool) -> bool:
        """Whether the user could post in the room now, outside any thread, with files if asked."""
        return False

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


# Search and memory providers


class Reranker(Protocol):
    """A loaded cross-encoder."""

    english_only: bool

    async def score(self, query: str, texts: Sequence[str]) -> list[float]:
        """How well each text answers the query, as a logit."""


class RerankerSource(Protocol):
    async def is_fetched(self) -> bool:
        """Whether `load` needs no network."""

    async def load(self) -> Reranker:
        """Fetch the model if need be, and load it. Raises a `TalariaError` that says why not."""


class Encoder(Protocol):
    """A loaded sentence encoder."""

    name: str  # vectors that were made under another name are made again
    rerankers: Sequence[RerankerSource] = ()  # the quickest first; they last as long as this does

    async def encode(self, texts: Sequence[str], *, query: bool = False) -> list[bytes]:
        """Each text's embedding: a signed byte for each dimension, on any scale."""

    async def aclose(self) -> None:
        """Free the model's memory."""


class EncoderSource(Protocol):
    async def is_fetched(self) -> bool:
        """Whether `load` needs no network."""

    async def load(self) -> Encoder:
        """Fetch the model if need be, and load it. Raises a `TalariaError` that says why not."""


@dataclass(frozen=True, slots=True)
class RecallRequest:
    scope: Scope
    session_id: str  # of the conversation that asks; its live messages need no recalling
    space: str  # see `MemoryProvider`; empty for one that stores nothing
    query: str
    top_k: int
    token_budget: int
    deadline: float  # seconds


@dataclass(frozen=True, slots=True)
class Recalled:
    text: str
    source: str  # where it came from, such as the provider's id of the memory
    outside: bool = False  # it may hold content that nobody in this audience wrote
    message_id: int = 0  # the stored message that it quotes, if it is from the gateway's history


@dataclass(frozen=True, slots=True)
class Exchange:
    """A finished turn: the person's own words and the answer, with secrets masked."""

    session_id: str
    author: str
    asked: str
    answer: str  # empty if the model had read outside content, or other conversations


class MemoryProvider(Protocol):
    """A store of memories beside the built-in one.

    A space is a random id of letters, digits and hyphens that stands for one profile's one
    audience. Nothing may cross from one space to another. The gateway enforces a request's limits
    and owns every retry; a provider raises `TryLater`, `Refused` or `NeedsOperator`.
    Subclass it to inherit the methods that do nothing.
    """

    stores: bool  # False if it reads the gateway's own history, and so is sent nothing

    async def recall(self, request: RecallRequest) -> Sequence[Recalled]:
        """The memories relevant to the query, best first."""

    async def store(self, space: str, exchange: Exchange) -> None:
        """Store a turn. After a crash the same one may come again."""
        return

    async def erase(self, space: str) -> None:
        """Delete all that the space holds. Its id is never used again."""
        return

    async def check(self) -> None:
        """Prove that the address and key work, storing nothing."""
        return

    async def aclose(self) -> None:
        """Release what it holds open."""
        return


# Storage

Row = Mapping[str, Any]

EVERYTHING = "*"  # as the name of a lock

A = TypeVar("A")
B = TypeVar("B")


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

    def lock(self, *names: str) -> None:
        """Add to the names of `transaction_on`. It is queued, so call it before reading them."""
        return

    async def both(self, one: Coroutine[Any, Any, A], other: Coroutine[Any, Any, B]) -> tuple[A, B]:
        """Await two queries that do not depend on each other. They may share a round trip."""
        try:
            return await one, await other
        finally:
            other.close()


class Database(Reader, Protocol):
    """Reads see what is committed. Failures of the database itself raise `StoreUnavailable`."""

    dialect: Literal["sqlite", "postgres"]

    def transaction(self) -> AbstractAsyncContextManager[Transaction]:
        """A write transaction that runs alone, across processes too. Never nest transactions."""

    def transaction_on(self, *names: str) -> AbstractAsyncContextManager[Transaction]:
        """One that names what it writes, and may run beside those that name other things."""
        return self.transaction()

    async def settled_id(self, table: str) -> int:
        """The id up to which no row can still appear in `messages`, `turns` or `usage`."""
        return int(await self.value(f"SELECT max(id) FROM {table}") or 0)

    async def running_since(self) -> float:
        """When the database last started or recovered, or 0 if it has no process of its own."""
        return 0

    def run_soon(self, sql: str, *params: object) -> None:
        """Queue bookkeeping for the next commit. It may be lost in a crash."""

    @property
    def bulk(self) -> Reader:
        """A reader for slow queries, which then hold up no turn."""

    async def scrub(self) -> None:
        """Drop the copies of erased rows that the database's log still holds."""

    async def aclose(self) -> None: ...


# Work


@dataclass(frozen=True, slots=True)
class Queue:
    """A kind of background work. The work is stored in rows, so an extra wake-up is harmless."""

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
