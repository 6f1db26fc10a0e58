"""What is known: memory entries and skills.

Two contents are equal when they say the same, whoever wrote them. That is the test of whether a
proposal's base is still current.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import field, replace
from typing import Generic, Literal, TypeVar

from talaria.core.classes import valueclass
from talaria.core.turn import Origin

Kind = Literal["memory", "skill"]
Writer = Origin | Literal["human", "installer", "importer", "external"]
Standing = Literal["active", "archived", "quarantined"]


def digest_of(data: bytes | str) -> str:
    return hashlib.sha256(data.encode() if isinstance(data, str) else data).hexdigest()


@valueclass
class Fact:
    text: str
    everywhere: bool = False  # a person's note that follows them into rooms
    overflow: bool = field(default=False, compare=False)  # a note that did not fit the prompt
    position: int = field(default=0, compare=False)
    origin: Writer = field(default="human", compare=False)
    cleared: tuple[str, ...] = field(default=(), compare=False)  # signs that a person accepted


@valueclass
class Package:
    """A skill's folder at one revision."""

    name: str
    description: str
    folder: str  # within the skills folder, or absolute for an external skill
    files: Mapping[str, str]  # the digest of each path's bytes
    standing: Standing = "active"
    source: str = ""  # where it was installed from
    origin: Writer = field(default="human", compare=False)
    cleared: tuple[str, ...] = field(default=(), compare=False)
    published: Mapping[str, str] = field(default_factory=dict, compare=False)  # `source`'s files
    asked: bool = field(default=False, compare=False)  # a model wrote it because a person said to
    dormant: bool = field(default=False, compare=False)  # archived for disuse; a use brings it back
    merged_into: str = field(default="", compare=False)  # archived, and this skill answers for it

    def activated(self) -> "Package":
        return replace(self, standing="active", dormant=False, merged_into="")


Content = Fact | Package
C = TypeVar("C", bound=Content, covariant=True)


@valueclass
class Lesson(Generic[C]):
    id: str
    audience: str
    content: C
    revision: str  # the id of the proposal that last changed it
    created_at: float = 0

    @property
    def origin(self) -> Writer:
        return self.content.origin


@valueclass
class Entry(Lesson[Fact]):
    @property
    def text(self) -> str:
        return self.content.text


@valueclass
class Skill(Lesson[Package]):
    pinned: bool = False
    stale: bool = False
    uses: int = 0
    used_at: float | None = None
    changed_at: float | None = None
    waiting: bool = False  # as the conversation that proposed it sees it, before approval

    @property
    def name(self) -> str:
        return self.content.name

    @property
    def description(self) -> str:
        return self.content.description

    @property
    def category(self) -> str:
        return "" if self.origin == "external" else self.content.folder.rpartition("/")[0]

    @property
    def state(self) -> Standing | Literal["stale"]:
        standing = self.content.standing
        return "stale" if self.stale and standing == "active" else standing

    @property
    def active_at(self) -> float:
        return max(self.created_at, self.used_at or 0, self.changed_at or 0)

    @property
    def digest(self) -> str:
        return digest_of(repr(sorted(self.content.files.items())))
