"""Which skills and notes the model hears of, at a cost that does not grow with their number.

The frozen prompt lists the pinned and most useful skills within a budget. The few skills and notes
that match a message ride on its turn, and `skills_list` searches the rest.
"""

import asyncio
import math
from collections.abc import Callable, Hashable, Iterable, Sequence

from talaria.core.knowledge.lessons import Skill
from talaria.core.knowledge.library import Library, View
from talaria.core.knowledge.recall.riders import ridden
from talaria.core.knowledge.recall.short_texts import Matcher
from talaria.core.markup import fenced, shortened
from talaria.core.parts import Context
from talaria.core.turn import Turn
from talaria.core.types import Scope

FIXED_BYTES = 3_000
DESCRIPTION_CHARACTERS = (300, 120)  # while all skills fit, and when they do not
MATCHED_SKILLS = 3
MATCHED_NOTES = 5
NOTE_CHARACTERS = 1_500  # on one turn
LEAST_SCORE = 0.3
CACHED_MATCHERS = 64
UNTRIED = 0.5

SKILLS_LABEL, NOTES_LABEL = "matched-skills", "notes"


class Catalogue:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._matchers: dict[Hashable, Matcher] = {}
        self.confidence: Callable[[Skill], float] = lambda _: UNTRIED
        """The chance, from 0 to 1, that using the skill goes well. It must be quick."""

    async def layer(self, scope: Scope) -> str:
        skills = (await self._library.view(scope)).skills
        if not skills:
            return ""
        ordered = sorted(skills, key=self._usefulness, reverse=True)
        room = FIXED_BYTES - len(_section([], len(skills)))
        for characters in DESCRIPTION_CHARACTERS:
            lines = _fitting((_line(skill, characters) for skill in ordered), room)
            if len(lines) == len(skills):
                break
        return _section(sorted(lines), len(skills) - len(lines))

    async def skills_rider(self, turn: Turn) -> Context | None:
        view = await self._library.view(turn.scope)
        if not (matched := await self._matched(view, turn.asked, MATCHED_SKILLS * 4)):
            return None
        known = "\n".join((*(turn.session.prompt or ()), *ridden(turn, SKILLS_LABEL)))
        lines = [
            f"- {skill.name} ({score:.2f})"
            if f"- {skill.name}:" in known
            else f"{_line(skill, 160)} ({score:.2f})"
            for skill, score in matched[:MATCHED_SKILLS]
            if score >= max(LEAST_SCORE, matched[0][1] * 0.6)
        ]
        heading = "Skills that match this message, with scores from 0 to 1:"
        return Context("\n".join([heading, *lines]), SKILLS_LABEL) if lines else None

    async def notes_rider(self, turn: Turn) -> Context | None:
        view = await self._library.view(turn.scope)
        if not (notes := view.notes):
            return None
        key = (turn.scope.profile, turn.scope.audience, view.notes_version)
        matcher = await self._matcher(key, (("", note.text) for note in notes))
        given = ridden(turn, NOTES_LABEL)
        matched = (
            f"- {shortened(notes[place].text, NOTE_CHARACTERS)}"
            for place, score in matcher.best(turn.asked, MATCHED_NOTES)
            if score >= LEAST_SCORE * 0.7  # a missed fact costs more than a spare one
        )
        lines = [line for line in matched if line not in given]
        while len(lines) > 1 and sum(map(len, lines)) > NOTE_CHARACTERS:
            lines.pop()
        heading = "Saved notes that match this message:"
        return Context("\n".join([heading, *lines]), NOTES_LABEL) if lines else None

    async def search(self, scope: Scope, query: str) -> Sequence[Skill]:
        view = await self._library.view(scope)
        found = [skill for skill, _ in await self._matched(view, query, len(view.skills))]
        return found or [skill for skill in view.skills if query.strip().lower() in skill.name]

    async def _matched(self, view: View, text: str, limit: int) -> list[tuple[Skill, float]]:
        """Best first. Confidence settles near ties; it does not hide the only skill that fits."""
        if not view.skills:
            return []
        texts = ((skill.name, f"{skill.category} {skill.description}") for skill in view.skills)
        matcher = await self._matcher(view.skills_version, texts)
        matched = [(view.skills[place], score) for place, score in matcher.best(text, limit)]
        return sorted(matched, key=lambda pair: -pair[1] * (2 + self.confidence(pair[0])))

    async def _matcher(self, version: Hashable, texts: Iterable[tuple[str, str]]) -> Matcher:
        matcher = self._matchers.pop(version, None) or await asyncio.to_thread(Matcher, texts)
        self._matchers[version] = matcher
        if len(self._matchers) > CACHED_MATCHERS:
            del self._matchers[next(iter(self._matchers))]
        return matcher

    def _usefulness(self, skill: Skill) -> tuple[bool, bool, float, float]:
        worth = self.confidence(skill) * (1 + math.log1p(skill.uses))
        return skill.pinned, not skill.stale, worth, skill.used_at or skill.created_at


def _line(skill: Skill, characters: int) -> str:
    return f"- {skill.name}: {shortened(skill.description, characters)}"


def _fitting(lines: Iterable[str], room: int) -> list[str]:
    kept = []
    for line in lines:
        room -= len(line.encode()) + 1
        if room < 0:
            break
        kept.append(line)
    return kept


def _section(lines: Sequence[str], others: int) -> str:
    rest = f"\n{others} more are not listed; search them with skills_list." if others else ""
    return f"Your skills:\n{fenced('skills', chr(10).join(lines))}{rest}"
