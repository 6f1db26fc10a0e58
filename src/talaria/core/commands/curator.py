"""`/curator`. A reply tells only of the audiences that its asker may decide for here."""

import re
from collections import Counter
from dataclasses import asdict, replace
from datetime import datetime, tzinfo

from talaria.config.loading import Config
from talaria.core.classes import serviceclass
from talaria.core.clock import Clock
from talaria.core.commands.options import Options
from talaria.core.commands.registry import Call, Command, Reply
from talaria.core.commands.skills import SKILLS_SHOWN, SkillCommands, skill_data
from talaria.core.errors import Invalid, WrongUsage
from talaria.core.knowledge.lessons import Skill
from talaria.core.learning import cards
from talaria.core.learning.curator import backups
from talaria.core.learning.curator.report import report_lines
from talaria.core.learning.curator.revival import revival
from talaria.core.learning.curator.run import Curator, Orders, Reports
from talaria.core.learning.curator.schedule import Schedule
from talaria.core.learning.knowledge import Knowledge
from talaria.core.learning.proposal import by_person
from talaria.core.learning.routing import check_may_decide, may_decide
from talaria.core.markup import counted, literal
from talaria.core.ports import Database
from talaria.core.store import curator as store
from talaria.core.store import lessons
from talaria.core.store.curator import Backup
from talaria.core.types import SHARED, Button, Json, Role, Scope


@serviceclass
class CuratorCommands:
    db: Database
    config: Config
    knowledge: Knowledge
    skills: SkillCommands
    curator: Curator
    schedule: Schedule
    clock: Clock

    def all(self) -> list[Command]:
        reading = (
            ("curator", "How the skill library is kept tidy", self.status),
            ("curator status", "Its settings and its last report", self.status),
            ("curator list-archived", "The archived skills", self.list_archived),
        )
        of_one = (
            ("pin", "Keep a skill as it is", self.pin),
            ("unpin", "Let it age again", self.unpin),
            ("archive", "Put a skill away", self.archive),
            ("restore", "Bring an archived skill back", self.restore),
        )
        of_all = (
            ("run", "Tidy now", self.run, "[--dry-run] [--as-of DATE] [--consolidate]"),
            ("prune", "Archive what has been unused", self.prune, "[--days N] [--dry-run]"),
            ("pause", "Stop the scheduled runs", self.pause, ""),
            ("resume", "Start them again", self.resume, ""),
            ("backup", "Mark the library as it is now", self.backup, ""),
            ("rollback", "Return to a backup", self.roll_back, "[ID] [--list] [--yes]"),
        )
        return [
            *(Command(*each, read_only=True) for each in reading),
            *(Command(f"curator {name}", summary, run, "NAME") for name, summary, run in of_one),
            *(Command(f"curator {n}", s, run, usage, Role.OWNER) for n, s, run, usage in of_all),
        ]

    async def status(self, call: Call) -> Reply:
        if call.words:
            raise WrongUsage(f"There is no `/curator {call.words[0][:32]}`; see `/help curator`.")
        profile, settings = call.scope.profile, self.config(call.scope.profile).curator
        state, due = await store.state(self.db, profile), await self.schedule.next_run(profile)
        counts = Counter(skill.state for skill in await self._skills(call.scope))
        reports = {a: await store.report(self.db, profile, a) for a in _audiences(call.scope)}
        if due is None:
            head = "The curator is paused." if settings.enabled else "The curator is off."
        else:
            idle = f"{settings.min_idle_hours:g} idle hours"
            head = f"The curator next runs after {self._when(call, due)}, given {idle}."
        tally = ", ".join(f"{number:,} {name}" for name, number in sorted(counts.items()))
        lines = [
            head,
            f"An unused learned skill is stale after {settings.stale_after_days:g} days and"
            f" archived after {settings.archive_after_days:g}. Merging skills is"
            f" {'on' if settings.consolidate else 'off'}.",
            f"Skills: {tally or 'none'}.",
            f"Last run: {self._when(call, state.last_run) if state.last_run else 'never'}.",
            *_sections(reports),
        ]
        data = asdict(state) | {"next_run": due, "skills": counts, "findings": _data(reports)}
        return Reply("\n".join(lines), data=data | {"settings": settings.model_dump()})

    async def run(self, call: Call) -> Reply:
        options = Options.of(call.text, ("dry-run", "consolidate"), ("as-of",))
        options.check_no_words()
        orders = self._orders(call, options)
        return self._reported(call, orders, await self.curator.run(orders))

    async def prune(self, call: Call) -> Reply:
        options = Options.of(call.text, ("dry-run", "yes"), ("days", "as-of"))
        options.check_no_words()
        if (days := options.flags.get("days")) and not re.fullmatch("[0-9]{1,5}", days):
            raise Invalid("`--days` takes a whole number of days.")
        orders = self._orders(call, options)
        reports = await self.curator.prune(orders, int(days) if days else None)
        return self._reported(call, orders, reports)

    async def pause(self, call: Call) -> Reply:
        await self._set_paused(call, True)
        return Reply("The curator is paused. `/curator run` still works.")

    async def resume(self, call: Call) -> Reply:
        await self._set_paused(call, False)
        if self.config(call.scope.profile).curator.enabled:
            return Reply("The curator is running again.")
        return Reply("The curator is not paused, but `curator.enabled` is off.")

    async def pin(self, call: Call) -> Reply:
        skill = await self._set_pinned(call, True)
        return Reply(f"Pinned `{skill.name}`: the curator leaves it alone.", data=skill_data(skill))

    async def unpin(self, call: Call) -> Reply:
        skill = await self._set_pinned(call, False)
        return Reply(f"Unpinned `{skill.name}`.", data=skill_data(skill))

    async def archive(self, call: Call) -> Reply:
        skill = await self.skills.skill(call)
        if skill.state == "archived":
            raise Invalid(f"{skill.name} is archived already.")
        if skill.pinned:
            raise Invalid(f"{skill.name} is pinned; `/curator unpin {skill.name}` first.")
        archived = replace(skill.content, standing="archived")
        done = await self.knowledge.decisions.set(call.scope, skill, archived, "Archived by hand")
        return await self.skills.decided(call, done)

    async def restore(self, call: Call) -> Reply:
        """Through the gate, since it may have been archived from quarantine."""
        skill = await self.skills.skill(call)
        check_may_decide(call.scope, skill.audience)
        if skill.state != "archived":
            raise Invalid(f"{skill.name} is not archived.")
        if skill.origin == "external":
            raise Invalid(f"{skill.name} has left its external folder; put it back there.")
        proposal = by_person(call.scope, skill.audience, (revival(skill),), "Restored")
        async with self.knowledge.files.transaction(call.scope.profile) as tx:
            proposal = await self.knowledge.ledger.propose(tx, proposal)
        return await self.skills.decided(call, proposal)

    async def list_archived(self, call: Call) -> Reply:
        found = [skill for skill in await self._skills(call.scope) if skill.state == "archived"]
        lines = [f"- `{skill.name}` {_why_archived(skill)}" for skill in found[:SKILLS_SHOWN]]
        if more := len(found[SKILLS_SHOWN:]):
            lines.append(f"- and {more:,} more")
        text = "\n".join([*lines, "", "`/curator restore NAME` brings one back."])
        return Reply(text if found else "Nothing is archived.", data=list(map(skill_data, found)))

    async def backup(self, call: Call) -> Reply:
        profile = call.scope.profile
        async with self.knowledge.files.transaction(profile) as tx:
            skills = await backups.all_skills(tx, profile)
            backup = backups.backup_of(skills, self.clock.now(), automatic=False)
            store.add_backup(tx, profile, backup, self.config(profile).curator.backup.keep)
        text = f"Backed up. `/curator rollback {backup.id}` returns to this."
        return Reply(text, data=_backup_data(backup))

    async def roll_back(self, call: Call) -> Reply:
        options, scope = Options.of(call.text, ("list", "yes"), ("id",)), call.scope
        if (
            not (kept := await store.backups(self.db, scope.profile))
            and "list" not in options.flags
        ):
            raise Invalid("There is no backup yet; `/curator backup` takes one.")
        if "list" in options.flags:
            lines = [f"- `{each.id}` {self._described(call, each)}" for each in kept]
            return Reply("\n".join(lines) or "No backups yet.", data=list(map(_backup_data, kept)))
        wanted = options.flags.get("id") or options.only_word().lower() or kept[0].id
        if (backup := next((each for each in kept if each.id == wanted), None)) is None:
            raise Invalid(f"There is no backup {wanted[:16]}; see `/curator rollback --list`.")
        if "yes" not in options.flags:
            return await self._preview(call, backup)
        async with self.knowledge.files.transaction(scope.profile) as tx:
            landed = await backups.roll_back(tx, self.knowledge, scope, _audiences(scope), backup)
        lines = [f"- {literal(cards.summary(p))}. To undo: `/skills undo {p.id}`" for p in landed]
        head = f"The skills are as they were at {self._when(call, backup.created_at)}."
        return Reply("\n".join([head, *lines]), data=[each.id for each in landed])

    async def _preview(self, call: Call, backup: Backup) -> Reply:
        steps = await backups.way_back(self.db, call.scope, _audiences(call.scope), backup)
        deeds = [literal(cards.deed(change)) for step in steps for change in step.changes]
        if more := len(deeds[SKILLS_SHOWN:]):
            deeds[SKILLS_SHOWN:] = [f"and {counted(more, 'more change')}"]
        confirm = f"/curator rollback {backup.id} --yes"
        lines = [
            f"Returning to `{backup.id}` ({self._described(call, backup)}) would:",
            *(f"- {deed}" for deed in deeds or ["clear the stale marks made since, if any"]),
            "",
            f"To go ahead: `{confirm}`",
        ]
        return Reply(
            "\n".join(lines), ((Button("Roll back", confirm),),), data={"confirm": confirm}
        )

    def _orders(self, call: Call, options: Options) -> Orders:
        as_of = options.flags.get("as-of")
        return Orders(
            call.scope.profile,
            _moment(as_of, self._zone(call)) if as_of else None,
            "dry-run" in options.flags,
            "consolidate" in options.flags,
            _audiences(call.scope),
        )

    def _reported(self, call: Call, orders: Orders, reports: Reports) -> Reply:
        reports = {audience: reports.get(audience, []) for audience in orders.watched}
        head = "A dry run, which changed nothing" if orders.dry_run else "The curator has run"
        head += f", as of {self._when(call, orders.as_of)}." if orders.as_of else "."
        lines = _sections(reports, dry_run=orders.dry_run) or ["There are no skills to look after."]
        data = {"dry_run": orders.dry_run, "as_of": orders.as_of, "findings": _data(reports)}
        return Reply("\n".join([head, *lines]), data=data)

    async def _set_paused(self, call: Call, paused: bool) -> None:
        async with self.db.transaction() as tx:
            store.set_paused(tx, call.scope.profile, paused, self.clock.now())

    async def _set_pinned(self, call: Call, pinned: bool) -> Skill:
        skill = await self.skills.skill(call)
        check_may_decide(call.scope, skill.audience)
        if pinned and skill.state == "archived":
            raise Invalid(f"{skill.name} is archived; `/curator restore {skill.name}` first.")
        skill = replace(skill, pinned=pinned, stale=skill.stale and not pinned)
        async with self.db.transaction() as tx:
            self.knowledge.library.mark(tx, call.scope.profile, skill)
        return skill

    async def _skills(self, scope: Scope) -> list[Skill]:
        return [
            s for a in _audiences(scope) for s in await lessons.skills(self.db, scope.profile, a)
        ]

    def _described(self, call: Call, backup: Backup) -> str:
        how = "before a run" if backup.automatic else "taken by hand"
        return f"{self._when(call, backup.created_at)}, {how}"

    def _when(self, call: Call, moment: float) -> str:
        return datetime.fromtimestamp(moment, self._zone(call)).strftime("%Y-%m-%d %H:%M")

    def _zone(self, call: Call) -> tzinfo:
        return self.config.zone(call.scope.profile, call.scope.person.timezone)


def _audiences(scope: Scope) -> list[str]:
    return [audience for audience in (SHARED, scope.audience) if may_decide(scope, audience)]


def _moment(text: str, zone: tzinfo) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise Invalid(f"{text[:40]} is not a date; write it as 2031-01-31.") from None
    if not 1971 <= moment.year < 9999:
        raise Invalid("`--as-of` takes a date between 1971 and 9998.")
    return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()


def _sections(reports: Reports, *, dry_run: bool = False) -> list[str]:
    lines = []
    for audience, findings in reports.items():
        if findings:
            heading = cards.whose(audience, "skill").capitalize()
            lines += ["", f"**{heading}**", *report_lines(findings, dry_run=dry_run)]
    return lines


def _data(reports: Reports) -> list[Json]:
    return [asdict(f) | {"audience": audience} for audience, each in reports.items() for f in each]


def _backup_data(backup: Backup) -> Json:
    return {"id": backup.id, "automatic": backup.automatic, "created_at": backup.created_at}


def _why_archived(skill: Skill) -> str:
    if target := skill.content.merged_into:
        return f"was merged into `{target}`"
    return "was unused; using it brings it back" if skill.content.dormant else "was put away"
