"""What a sentence encoder and a memory provider implement. `core.ports` re-exports these."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from talaria.core.types import Scope


class Encoder(Protocol):
    """A loaded sentence encoder. It blocks, so it is called off the event loop."""

    name: str  # vectors that were made under another name are made again

    def encode(self, text: str, *, query: bool) -> bytes:
        """The text's direction, as one signed byte for each dimension."""

    def close(self) -> None:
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
    space: str  # see `MemoryProvider`; empty while nothing was stored for this audience
    query: str
    top_k: int
    token_budget: int
    deadline: float  # seconds


@dataclass(frozen=True, slots=True)
class Recalled:
    text: str
    source: str  # where it came from, such as the provider's id of the memory


@dataclass(frozen=True, slots=True)
class Exchange:
    """A finished turn: the person's own words and the answer, with secrets masked."""

    session_id: str
    author: str
    asked: str
    answer: str


class MemoryProvider(Protocol):
    """A store of memories beside the built-in one.

    A space is a random id of letters, digits and hyphens that stands for one profile's one
    audience. Nothing may cross from one space to another. The gateway enforces a request's limits
    and owns every retry; a provider raises `TryLater`, `Refused` or `NeedsOperator`.
    """

    stores: bool  # False if it reads the gateway's own history, and so is sent nothing

    async def recall(self, request: RecallRequest) -> Sequence[Recalled]:
        """What bears on the query, best first."""

    async def store(self, space: str, exchange: Exchange) -> None:
        """Take in a turn. After a crash the same one may come again."""

    async def erase(self, space: str) -> None:
        """Delete all that the space holds. Its id is never used again."""

    async def check(self) -> None:
        """Prove that the address and key work, storing nothing."""

    async def aclose(self) -> None: ...
