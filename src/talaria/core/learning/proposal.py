"""The one form in which any writer asks for knowledge to change."""

from collections.abc import Mapping
from dataclasses import field, replace
from typing import Literal

from talaria.core.classes import valueclass
from talaria.core.knowledge.lessons import Content, Fact, Kind, Package, Writer
from talaria.core.types import SHARED, Person, Scope

Route = Literal[
    "reject-sensitive", "reject-transient", "needs-more-evidence", "stage-memory", "stage-skill"
]
State = Literal[
    "pending", "held", "applied", "undone", "refused", "rejected", "conflict", "superseded"
]
Doubt = Literal[
    "outside",  # the context held outside content, and the person did not say this themselves
    "guest",  # a room's lesson that rests on a guest's words
    "once",  # the person spoke of a single sighting
    "asked",  # the writer wants a person to decide
]

MODELS: frozenset[Writer] = frozenset({"chat", "job", "subagent", "review", "rescue", "curator"})
"""Writers whose text is a model's."""

UNATTENDED: frozenset[Writer] = frozenset({"review", "rescue", "curator"})

REWORDED = "its approver reworded it"
"""The remark on a proposal that landed in other words than its author's."""


@valueclass
class Change:
    """One entry or skill, before and after. None means that it does not exist."""

    lesson: str  # its id
    before: Content | None
    after: Content | None
    base: str = ""  # the revision that `before` was read at
    parent: str = ""  # set when `before` is a shared skill's, and this makes a private copy

    @property
    def content(self) -> Content:
        content = self.after or self.before
        assert content
        return content

    @property
    def creates(self) -> bool:
        return self.before is None or bool(self.parent)

    @property
    def rewrites(self) -> bool:
        """Whether it brings new words, and does not only move, mark or remove."""
        if isinstance(self.after, Package):
            return not isinstance(self.before, Package) or self.before.files != self.after.files
        return isinstance(self.after, Fact) and self.after.text != getattr(self.before, "text", "")


@valueclass
class Quote:
    message_id: int
    author: str
    text: str
    sent_at: float


@valueclass
class Proposal:
    """Its changes land together, in one audience, or not at all."""

    profile: str
    audience: str
    kind: Kind
    changes: tuple[Change, ...]
    origin: Writer
    author: str
    author_id: str = ""
    reason: str = ""
    evidence: tuple[int, ...] = ()  # message ids
    quotes: tuple[Quote, ...] = ()  # evidence that its audience chose to send to the owners
    taught_in: str = SHARED  # the audience that may read the reason
    session_id: str = ""
    version_scope: str = ""  # the ledger puts the date first
    doubts: tuple[Doubt, ...] = ()
    undoes: str = ""  # a proposal's id
    shares: str = ""  # the id of the private lesson that this would make shared
    blobs: Mapping[str, bytes] = field(default_factory=dict)  # bytes not yet stored, by digest
    id: str = ""  # the ledger gives it one when it is first stored
    draft: int = 1  # rises when a waiting proposal is amended

    # The gate and the ledger fill in the rest.
    route: Route = "stage-memory"
    state: State = "pending"
    remark: str = ""
    signs: tuple[str, ...] = ()
    created_at: float = 0
    decided_by: str = ""
    decider_id: str = ""
    decided_at: float | None = None

    @property
    def open(self) -> bool:
        return self.state in ("pending", "held")

    @property
    def command(self) -> str:
        return "/memory" if self.kind == "memory" else "/skills"

    def explains_itself_to(self, scope: Scope) -> bool:
        """Other audiences get the author and the date, and not the reason or the words."""
        own = scope.room is None and self.author_id == scope.person.id
        return own or self.taught_in in (SHARED, scope.audience)


def decided_by(person: Person | None, proposal: Proposal) -> Proposal:
    """None stands for the gate, which decides by itself."""
    name, id_ = (person.name, person.id) if person else ("", "")
    return replace(proposal, decided_by=name, decider_id=id_)


def by_person(scope: Scope, audience: str, changes: tuple[Change, ...], reason: str) -> Proposal:
    return Proposal(
        scope.profile,
        audience,
        "memory" if isinstance(changes[0].content, Fact) else "skill",
        changes,
        origin="human",
        author=scope.person.name,
        author_id=scope.person.id,
        reason=reason,
        taught_in=scope.audience,
    )


def inverse(change: Change) -> Change:
    return Change(change.lesson, change.after, None if change.parent else change.before)
