"""What an import carried over, what it could not, and what is left for the person to do."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Literal

from talaria.core.classes import valueclass

Thing = Literal[
    "setting",
    "variable",
    "persona",
    "paired user",
    "shared fact",
    "owner's note",
    "skill",
    "archived skill",
    "waiting proposal",
    "job",
    "conversation",
    "message",
]


@valueclass
class Remark:
    what: str
    why: str


@dataclass
class Tally:
    """One profile's."""

    imported: Counter[Thing] = field(default_factory=Counter)
    already_here: Counter[Thing] = field(default_factory=Counter)
    changed: list[Remark] = field(default_factory=list)  # carried over, with a difference
    left_behind: list[Remark] = field(default_factory=list)

    def count(self, thing: Thing, number: int = 1, *, new: bool = True) -> None:
        if number:
            (self.imported if new else self.already_here)[thing] += number

    def note(self, what: str, why: str) -> None:
        self.changed.append(Remark(what, why))

    def leave(self, what: str, why: str) -> None:
        self.left_behind.append(Remark(what, why))


@dataclass
class Report:
    profiles: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    next_steps: list[str] = field(default_factory=list)
