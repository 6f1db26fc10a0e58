"""Turns a model's changes to a skill into one proposal for each skill and conversation."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from talaria.core.classes import valueclass
from talaria.core.errors import Invalid
from talaria.core.ids import new_id
from talaria.core.knowledge.lessons import Package, Skill
from talaria.core.knowledge.skill_format import SKILL_FILE, checked_name, checked_path, split_skill
from talaria.core.knowledge.skill_patch import patched
from talaria.core.knowledge.skills import (
    FOLDER_VARIABLE,
    Draft,
    bare_name,
    draft_of,
    file_text,
    mount_of,
    stamp,
)
from talaria.core.learning.announcer import Announcer
from talaria.core.learning.evidence import grounds_for
from talaria.core.learning.ledger import Ledger
from talaria.core.learning.likeness import alike, gist
from talaria.core.learning.packages import blobs_of, revised
from talaria.core.learning.proposal import UNATTENDED, Change, Proposal
from talaria.core.learning.routing import may_ask_to_save
from talaria.core.learning.working_copy import WorkingCopy
from talaria.core.markup import shortened, storable
from talaria.core.parts import Context, ToolResult
from talaria.core.ports import Database, Reader
from talaria.core.store import lessons, proposals
from talaria.core.turn import Turn
from talaria.core.types import SHARED

MAX_WRITE = 100_000  # characters of one file that a model writes


@valueclass
class Request:
    turn: Turn
    name: str
    reason: str = ""
    version: str = ""  # of the tool or repository that the procedure was seen on


@valueclass
class _Target:
    """A skill as the ledger has it, and as this conversation sees it."""

    skill: Skill | None
    draft: Draft | None
    neighbours: Sequence[Skill]

    @property
    def seen(self) -> Package | None:
        package = self.draft.package if self.draft else self.skill and self.skill.content
        return package if package and package.standing != "archived" else None


Revision = tuple[Package, dict[str, bytes | None]]
Revise = Callable[[Reader, _Target], Awaitable[Revision]]


class SkillWriter:
    def __init__(
        self, db: Database, ledger: Ledger, files: WorkingCopy, announcer: Announcer
    ) -> None:
        self._db = db
        self._ledger = ledger
        self._files = files
        self._announcer = announcer

    async def create(self, request: Request, content: str, category: str = "") -> Proposal:
        name = checked_name(request.name)
        folder = f"{checked_name(category)}/{name}" if category.strip() else name
        files = _written(SKILL_FILE, content)
        turn = request.turn
        blank = Package(name, "", folder, {}, origin=turn.origin, asked=_asked_for(turn))
        package = revised(blank, files)

        async def revise(db: Reader, target: _Target) -> Revision:
            if target.seen:
                raise Invalid(f"The skill {name} exists: read it with skill_view, and patch it.")
            if turn.origin in UNATTENDED:
                waiting = await _waiting_skills(db, turn)
                await asyncio.to_thread(_check_novel, package, target.neighbours, waiting)
            return package, files

        return await self._propose(request, content, revise)

    async def write(self, request: Request, path: str, content: str | None) -> Proposal:
        """Write one whole file, or remove it if `content` is None."""
        path = checked_path(path)

        async def revise(_: Reader, target: _Target) -> Revision:
            package = _readable(request, target, path)
            if content is None and path not in package.files:
                raise Invalid(f"{package.name} has no file {path}.")
            files = {path: None} if content is None else _written(path, content)
            return revised(package, files), dict(files)

        return await self._propose(request, content or "", revise)

    async def patch(
        self, request: Request, path: str, old: str, new: str, replace_all: bool
    ) -> Proposal:
        path = checked_path(path)

        async def revise(db: Reader, target: _Target) -> Revision:
            package = _readable(request, target, path)
            text = await file_text(db, package, path)
            pair = [old, new]
            if FOLDER_VARIABLE in text and old not in text:  # the model read it filled in
                pair = [each.replace(mount_of(package.name), FOLDER_VARIABLE) for each in pair]
            text = await asyncio.to_thread(patched, text, pair[0], pair[1], replace_all)
            files = _written(path, text)
            return revised(package, files), files

        return await self._propose(request, new, revise)

    async def archive(self, request: Request) -> Proposal:
        async def revise(_: Reader, target: _Target) -> Revision:
            return replace(_readable(request, target, SKILL_FILE), standing="archived"), {}

        return await self._propose(request, "", revise)

    async def _propose(self, request: Request, text: str, revise: Revise) -> Proposal:
        turn = request.turn
        grounds = await grounds_for(self._db, turn, text, is_fact=False)
        async with self._files.transaction(turn.scope.profile) as tx:
            target = await _target(tx, request)
            package, files = await revise(tx, target)
            if package == target.seen:
                raise Invalid("That changes nothing.")
            audience, change = _change(target, package, grounds.widest, turn.scope.audience)
            proposal = replace(
                grounds.proposal("skill", audience, (change,), request.reason),
                blobs=blobs_of(files),
                version_scope=shortened(storable(request.version), 120),
            )
            if (draft := target.draft) and draft.proposal.audience == audience:
                dropped = change.creates and package.standing == "archived"
                if dropped or change.after == change.before:
                    proposals.set_state(tx, draft.proposal.id, "superseded")
                    return replace(draft.proposal, state="superseded")
                proposal = _amended(draft, proposal, request)
            proposal = await self._ledger.propose(tx, proposal)
            await self._announcer.announce(tx, proposal, turn.root.place)
        return proposal


async def _target(db: Reader, request: Request) -> _Target:
    scope, name = request.turn.scope, bare_name(request.name)
    skills = [
        *await lessons.skills(db, scope.profile, SHARED),
        *await lessons.skills(db, scope.profile, scope.audience),
    ]
    named = sorted((s for s in skills if s.name == name), key=lambda s: s.state != "archived")
    draft = await draft_of(db, scope, request.turn.session.id, name)
    return _Target(named[-1] if named else None, draft, skills)


def _change(target: _Target, package: Package, widest: str, own: str) -> tuple[str, Change]:
    """A shared skill that may not be changed from here gets a private copy, for use here."""
    skill, draft = target.skill, target.draft
    if draft and draft.proposal.audience in (own, widest):
        return draft.proposal.audience, replace(draft.change, after=package)
    if skill and skill.audience in (own, widest):
        return skill.audience, Change(skill.id, skill.content, package, skill.revision)
    if package.standing == "archived":
        raise Invalid("That skill is shared, so only an owner can delete it, in their own chat.")
    if skill and skill.state != "archived":
        return own, Change(new_id(), skill.content, package, skill.revision, parent=skill.id)
    return widest, Change(new_id(), None, package)


def _amended(draft: Draft, proposal: Proposal, request: Request) -> Proposal:
    earlier, (change,) = draft.proposal, proposal.changes
    return replace(
        earlier,
        changes=tuple(change if each == draft.change else each for each in earlier.changes),
        blobs=proposal.blobs,
        reason=proposal.reason if request.reason else earlier.reason,
        evidence=tuple(dict.fromkeys((*earlier.evidence, *proposal.evidence))),
        doubts=tuple(dict.fromkeys((*earlier.doubts, *proposal.doubts))),
        draft=earlier.draft + 1,
    )


def _readable(request: Request, target: _Target, path: str) -> Package:
    """The package, once it is known that the model has read the file as it is now."""
    package = target.seen
    if package is None or package.standing != "active":
        raise Invalid(f"There is no skill called {request.name[:64]!r}.")
    if package.origin == "external":
        raise Invalid(f"{package.name} comes from an external folder, which is read-only.")
    if path in package.files and not any(
        stamp(package, path) in part.text
        for message in request.turn.messages
        for part in message.parts
        if isinstance(part, ToolResult | Context)
    ):
        raise Invalid(f"Read {path} of {package.name} as it is now with skill_view, then retry.")
    return package


def _written(path: str, content: str) -> dict[str, bytes | None]:
    if len(content) > MAX_WRITE:
        raise Invalid(f"{path} is too large: the limit is {MAX_WRITE:,} characters.")
    if path == SKILL_FILE and not split_skill(content)[1].strip():
        raise Invalid(f"{SKILL_FILE} has nothing after its front matter.")
    return {path: storable(content).encode()}


def _asked_for(turn: Turn) -> bool:
    """By `/learn`, whose turn has no row, or in words, which may only accept an offer."""
    root = turn.root
    if root.origin != "chat":
        return False
    earlier = [m.text for m in root.messages if m.role == "assistant" and m.turn_id != root.id]
    return root.id is None or any(map(may_ask_to_save, [root.asked, *earlier[-1:]]))


async def _waiting_skills(db: Reader, turn: Turn) -> list[Package]:
    """The new ones that this audience has proposed."""
    scope = turn.scope
    return [
        change.after
        for audience in (SHARED, scope.audience)
        for proposal in await proposals.open_in(db, scope.profile, audience)
        if proposal.state == "pending" and proposal.taught_in == scope.audience
        for change in proposal.changes
        if isinstance(change.after, Package) and change.before is None
    ]


def _check_novel(package: Package, skills: Sequence[Skill], waiting: Sequence[Package]) -> None:
    claim = gist(f"{package.name} {package.description}")
    for skill in skills:
        if skill.state != "archived" and alike(claim, gist(f"{skill.name} {skill.description}")):
            raise Invalid(f"The skill {skill.name} covers this already: patch it instead.")
    for other in waiting:
        if alike(claim, gist(f"{other.name} {other.description}")):
            raise Invalid(f"The skill {other.name} covers this already, and waits for approval.")
