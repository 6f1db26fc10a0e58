"""What tools, commands and hooks are told about the work in hand."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from talaria.core.classes import valueclass
from talaria.core.parts import Message
from talaria.core.types import File, Place, Scope

Origin = Literal["chat", "job", "subagent", "review", "rescue", "curator", "trial"]
Outcome = Literal["finished", "failed", "stopped"]


@valueclass
class Session:
    """A conversation's transcript from one `/new` to the next."""

    id: str
    profile: str
    audience: str
    conversation: str  # the `Place.key`
    kind: Literal["chat", "job", "subagent", "import"] = "chat"
    private: bool = False
    title: str = ""
    started_at: float = 0
    active_at: float = 0
    prompt: tuple[str, ...] | None = None  # frozen for the epoch; None between epochs
    epoch_at: float = 0
    revision: int = 0  # rises whenever its messages change other than by appending


@valueclass
class Errand:
    """Work that nobody is waiting on, whose result goes to another conversation."""

    id: str  # errands with one id run one after another
    title: str
    deliver_to: str  # a conversation
    uses_tools: bool = True
    heading: str = ""  # stands above the result


@dataclass(slots=True)
class Turn:
    """One run of the model and its tools on somebody's behalf."""

    scope: Scope
    session: Session
    place: Place
    origin: Origin = "chat"
    id: int | None = None  # None for background work, which has no row
    lease: int = 0
    errand: Errand | None = None
    messages: list[Message] = field(default_factory=list)  # the live context, oldest first
    files: list[File] = field(default_factory=list)  # sent with the reply
    tools: frozenset[str] | None = None  # if set, no other tool runs
    parent: "Turn | None" = None  # of a subagent
    subagents: int = 0  # how many it has started
    started_at: float = 0

    @property
    def root(self) -> "Turn":
        """The turn that a person or a schedule began."""
        return self.parent.root if self.parent else self

    @property
    def own(self) -> Sequence[Message]:
        """The messages of this turn."""
        return [message for message in self.messages if message.turn_id == self.id]

    @property
    def asked(self) -> str:
        """What the person said in this turn, in their own words."""
        return "\n\n".join(message.text for message in self.own if message.role == "user")

    @property
    def holds_outside(self) -> bool:
        """Whether the model can see content that nobody here wrote."""
        inherited = self.parent is not None and self.parent.holds_outside
        return inherited or any(message.holds_outside for message in self.messages)
