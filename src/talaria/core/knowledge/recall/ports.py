"""What a sentence encoder and a memory provider implement. `core.ports` re-exports these."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from talaria.core.types import Scope


class Encoder(Protocol):
    """A loaded sentence encoder."""

    name: str  # vectors that were made under another name are made again

    async def encode(self, texts: Sequence[str], *, query: bool = False) -> list[bytes]:
        """Each text's direction: a signed byte for each dimension, on any scale."""

    async def aclose(self) -> None:
        """Give the model's memory back."""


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


@dataclass(frozen=True, slots=True)
class Exchange:
    """A finished turn: the person's own words and the answer, with secrets masked."""

    session_id: str
    author: str
    asked: str
    answer: str  # empty if the model had read outside content


class MemoryProvider(Protocol):
    """A store of memories beside the built-in one.

    A space is a random id of letters, digits and hyphens that stands for one profile's one
    audience. Nothing may cross from one space to another. The gateway enforces a request's limits
    and owns every retry; a provider raises `TryLater`, `Refused` or `NeedsOperator`.
    Subclass it to inherit the methods that do nothing.
    """

    stores: bool  # False if it reads the gateway's own history, and so is sent nothing

    async def recall(self, request: RecallRequest) -> Sequence[Recalled]:
        """What bears on the query, best first."""

    async def store(self, space: str, exchange: Exchange) -> None:
        """Take in a turn. After a crash the same one may come again."""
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
