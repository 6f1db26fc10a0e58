"""`/good`, `/bad` and `/skills stats`."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial

from talaria.config.loading import Config
from talaria.core.classes import serviceclass, valueclass
from talaria.core.clock import DAY, Clock
from talaria.core.commands.registry import Ask, Call, Command, Reply
from talaria.core.commands.skills import SkillCommands
from talaria.core.errors import Invalid
from talaria.core.knowledge.lessons import Skill
from talaria.core.learning.outcomes.probation import on_probation
from talaria.core.learning.outcomes.record import COMPLAINT, Cost, Edition, Tally, Verdict
from talaria.core.learning.outcomes.recorder import Recorder, may_judge
from talaria.core.ports import Database
from talaria.core.store import lessons, outcomes
from talaria.core.types import Json

SKILLS_SHOWN = 15
EDITIONS_SHOWN = 8
DAYS_IN_DATA = 90


@serviceclass
class VerdictCommands:
    db: Database
    recorder: Recorder

    def all(self) -> list[Command]:
        good, bad = partial(self.judge, "good"), partial(self.judge, "bad")
        return [
            Command("good", "Say that the last answer was right", good),
            Command("bad", "Say that the last answer was wrong", bad, "[WHAT WAS WRONG]"),
        ]

    async def judge(self, verdict: Verdict, call: Call) -> Reply:
        if call.session.private:
            raise Invalid("This conversation is private, so no verdict on it is kept.")
        async with self.db.transaction() as tx:
            if (past := await outcomes.last_ended(tx, call.session.id)) is None:
                raise Invalid("There is no answer to judge in this conversation yet.")
            if not may_judge(call.scope.person, past):
                raise Invalid("Only the person who asked, or an owner, can judge that answer.")
            await self.recorder.judge(tx, past, verdict, "command")
            used = await lessons.by_id(tx, past.profile, await outcomes.used_in(tx, [past.id]))
        names = ", ".join(f"`{each.name}`" for each in used.values() if isinstance(each, Skill))
        text = f"Noted as {verdict}" + (f", in the record of {names}." if names else ".")
        if verdict == "bad" and call.text:
            return Reply(text, ask=Ask(call.text, (COMPLAINT,)))
        hint = " Send `/bad` with what was wrong, and I will put it right."
        return Reply(text + hint if verdict == "bad" else text)


@valueclass
class _Standing:
    skill: Skill
    tally: Tally
    learned_from: Cost | None
    editions: Sequence[Edition]
    probation: str | None

    @property
    def improved_at(self) -> float | None:
        return self.editions[-1].at if self.editions[1:] else None

    def data(self) -> Json:
        return {
            "id": self.skill.id,
            "name": self.skill.name,
            "revision": self.skill.revision,
            **self.tally.data(),
            "learned_from": self.learned_from and asdict(self.learned_from),
            "improved_at": self.improved_at,
            "probation": self.probation,
        }


@serviceclass
class StatsCommand:
    db: Database
    config: Config
    skills: SkillCommands
    clock: Clock

    @property
    def command(self) -> Command:
        return Command("skills stats", "How skills have done", self.run, "[NAME]", read_only=True)

    async def run(self, call: Call) -> Reply:
        if call.words:
            return await self._one(call, await self.skills.skill(call))
        known = (await self.skills.lessons(call)).values()
        live = {s.id: s for s in known if isinstance(s, Skill) and s.state != "archived"}
        found = await self._standings(call, sorted(live.values(), key=lambda skill: skill.name))
        found.sort(key=lambda standing: -standing.tally.uses)
        used = [standing for standing in found if standing.tally.uses]
        paragraphs = [self._summary(call, standing) for standing in used[:SKILLS_SHOWN]]
        if not used:
            paragraphs.append("No skill has been used yet.")
        elif others := len(found) - len(paragraphs):
            paragraphs.append(f"{others:,} more, used less or never: `/skills stats NAME`.")
        return Reply("\n\n".join(paragraphs), data=[standing.data() for standing in found])

    async def _one(self, call: Call, skill: Skill) -> Reply:
        profile, db = call.scope.profile, self.db.bulk
        (standing,) = await self._standings(call, [skill])
        tallies = await outcomes.by_digest(db, profile, skill.id)
        records = [(each, tallies.get(each.digest, Tally())) for each in standing.editions]
        lines = [
            f"- `{edition.revision}` {self._day(call, edition.at)}: {tally.described()}"
            for edition, tally in records[-EDITIONS_SHOWN:]
        ]
        days = await outcomes.by_day(db, profile, skill.id, self.clock.now() - DAYS_IN_DATA * DAY)
        data = standing.data() | {
            "revisions": [
                {"revision": each.revision, "at": each.at, "origin": each.origin}
                | {"current": each is standing.editions[-1], **tally.data()}
                for each, tally in records
            ],
            "days": [
                {"day": f"{datetime.fromtimestamp(day * DAY, UTC):%Y-%m-%d}", **tally.data()}
                for day, tally in days.items()
            ],
        }
        history = ["", "**By revision**, the newest last", *lines] if lines[1:] else []
        return Reply("\n".join([self._summary(call, standing), *history]), data=data)

    async def _standings(self, call: Call, skills: Sequence[Skill]) -> list[_Standing]:
        profile, db = call.scope.profile, self.db.bulk
        tallies = await outcomes.by_skill(db, profile)
        sources = await outcomes.by_skill(db, profile, sources=True)
        editions = await outcomes.editions(db, profile)
        counts = await outcomes.use_counts(db, profile)
        return [
            _Standing(
                skill,
                tallies.get(skill.id, Tally()),
                sources.get(skill.id, Tally()).mean,
                editions.get(skill.id, []),
                _probation(editions.get(skill.id, []), counts.get((skill.id, skill.digest), 0)),
            )
            for skill in skills
        ]

    def _summary(self, call: Call, standing: _Standing) -> str:
        state = {"on": ", on probation", "flagged": ", and flagged for doing badly"}
        lines = [f"`{standing.skill.name}`: {standing.tally}"]
        if standing.tally.mean:
            lines.append(f"- A use takes {standing.tally.mean}")
        if standing.learned_from:
            lines.append(f"- The run that it was learned from took {standing.learned_from}")
        if standing.improved_at:
            day = self._day(call, standing.improved_at)
            lines.append(f"- Last changed on {day}{state.get(standing.probation or '', '')}")
        return "\n".join(lines)

    def _day(self, call: Call, at: float) -> str:
        zone = self.config.zone(call.scope.profile, call.scope.person.timezone)
        return f"{datetime.fromtimestamp(at, zone):%Y-%m-%d}"


def _probation(editions: Sequence[Edition], uses: int) -> str | None:
    if editions and editions[-1].flagged:
        return "flagged"
    return "on" if on_probation(editions, uses) else None
