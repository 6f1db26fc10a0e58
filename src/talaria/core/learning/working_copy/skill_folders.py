"""The shared skills' folders, and the read-only external ones. Private skills have no folder."""

import asyncio
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import field, replace
from pathlib import Path

from talaria.config.home import write_atomically
from talaria.core.classes import valueclass
from talaria.core.errors import Invalid
from talaria.core.ids import new_id
from talaria.core.knowledge.lessons import Package, Skill, digest_of
from talaria.core.knowledge.skill_format import SKILL_FILE, read_folder
from talaria.core.learning.packages import blobs_of, packaged
from talaria.core.learning.proposal import Change, Proposal
from talaria.core.learning.screening import screen, text_of
from talaria.core.learning.working_copy.mirror import Mirror, Site
from talaria.core.masking import Masker
from talaria.core.store import lessons
from talaria.core.store.copies import Copy, Items
from talaria.core.types import SHARED


@valueclass
class _Folder:
    """What is on disk, and how it differs from what was written there."""

    path: str
    items: Items
    base: Items
    package: Package | None = None  # if it was edited, and is still a skill
    blobs: Mapping[str, bytes] = field(default_factory=dict)
    signs: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # of edited files, by path

    @property
    def external(self) -> bool:
        return Path(self.path).is_absolute()


class SkillFolders(Mirror):
    kind = "skill"

    def __init__(self, site: Site) -> None:
        named = map(os.path.expandvars, site.settings.skills.external_dirs)
        self._external = [site.settings.home.expanduser() / Path(d).expanduser() for d in named]
        super().__init__(site, site.folder / "skills", self._external)

    async def reconcile(self, touched: set[str], known: Mapping[str, Copy], since: int) -> bool:
        site = self.site
        wanted = _wanted((await site.library.rack(site.profile, SHARED)).kept)
        folders = await asyncio.to_thread(self._read, touched, known, wanted, since < 0)
        if not folders:
            return False
        async with site.db.transaction() as tx:
            shelf = _Shelf(await lessons.skills(tx, site.profile, SHARED))
            folders, edits = self._merge(folders, shelf)
            await site.ledger.record(tx, edits)
            wanted = _wanted(shelf.skills.values())
            copies = {
                f.path: Copy(f.items, f.items if f.external else wanted.get(f.path, frozenset()))
                for f in folders
            }
            for path, copy in copies.items():
                self.remember(tx, path, known.get(path), copy)
        due = {path: copy for path, copy in copies.items() if copy.written != copy.writing}
        for path, copy in sorted(due.items(), key=lambda each: bool(each[1].writing)):
            blobs = await lessons.blobs(site.db, _files(copy.writing - copy.written).values())
            try:
                await asyncio.to_thread(self._write, path, copy, blobs)
            except OSError as error:
                self.complain(path, f"It cannot be written: {error.strerror}.")
        return bool(due.keys() - self.problems.keys())

    def _merge(
        self, folders: Sequence[_Folder], shelf: "_Shelf"
    ) -> tuple[list[_Folder], list[Proposal]]:
        """The folders that could be taken in, and their edits. What is new comes first, so that
        a skill that was moved is not archived."""
        vacated = {folder.path for folder in folders if not folder.items}
        taken, edits = [], []
        for folder in sorted(folders, key=lambda folder: (not folder.items, folder.external)):
            try:
                changes = shelf.take_in(folder, vacated) if folder.items != folder.base else []
            except Invalid as error:
                self.complain(folder.path, str(error))
                continue
            self.complain(folder.path, "")
            taken.append(folder)
            if changes:
                edits.append(replace(self.hand_edit(changes), blobs=folder.blobs))
        return taken, edits

    def _read(
        self, touched: set[str], known: Mapping[str, Copy], wanted: Mapping[str, Items], all_: bool
    ) -> list[_Folder]:
        present = self._skill_folders()
        candidates = present | known.keys()
        paths = {
            folder for path in touched for folder in self._holders(path) if folder in candidates
        }
        paths |= {path for path in candidates if all_ or (path in present) != (path in known)}
        paths |= {path for path, items in wanted.items() if known.get(path) != Copy(items, items)}
        paths |= {path for path in known if path not in wanted and not Path(path).is_absolute()}
        folders = []
        for path in sorted(paths | self.problems.keys()):
            try:
                listed = path in present or not Path(path).is_absolute()
                files = self._files_in(path) if listed else {}
                folders.append(_examined(path, files, known.get(path, Copy()), self.site.mask))
            except Invalid as error:
                self.complain(path, str(error))
        return folders

    def _skill_folders(self) -> set[str]:
        """A SKILL.md inside another skill is only one of that skill's files."""
        suffix = os.sep + SKILL_FILE
        holders = [self._holders(path) for path in self.survey.paths if path.endswith(suffix)]
        marked = {each[0] for each in holders if each}
        return {each[0] for each in holders if each and marked.isdisjoint(each[1:])}

    def _holders(self, path: str) -> list[str]:
        """The folders around a file, from the inside out."""
        parts = path.removeprefix(f"{self.root}{os.sep}").split(os.sep)  # noqa: PTH206 - for speed
        return ["/".join(parts[:end]) for end in range(len(parts) - 1, 0, -1)]

    def _files_in(self, path: str) -> dict[str, bytes]:
        try:
            (self.root / path / SKILL_FILE).lstat()
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except OSError as error:
            raise Invalid(f"It cannot be read: {error.strerror}.") from error
        return read_folder(self.root / path)

    def _write(self, path: str, copy: Copy, blobs: Mapping[str, bytes]) -> None:
        """SKILL.md comes last and goes last, so a half-written folder is never a new skill."""
        folder, wanted = self.root / path, _files(copy.writing)
        with suppress(Invalid):
            if _items(_digests(self._files_in(path))) != copy.written:
                return  # edited this instant; the next pass merges it
            if not wanted and folder.is_symlink():
                folder.unlink()
                return
            for name in sorted(_files(copy.written).keys() - wanted.keys(), key=SKILL_FILE.__eq__):
                (folder / name).unlink(missing_ok=True)
                _prune((folder / name).parent, self.root)
            for name in sorted(_files(copy.writing - copy.written), key=SKILL_FILE.__eq__):
                data = blobs[wanted[name]]
                write_atomically(folder / name, data, 0o700 if data.startswith(b"#!") else 0o600)


class _Shelf:
    """The shared skills, as the edits taken in so far leave them."""

    def __init__(self, skills: Iterable[Skill]) -> None:
        self.skills = {skill.name: skill for skill in skills}
        self._names = {skill.content.folder: name for name, skill in self.skills.items()}
        self._names |= {s.content.folder: s.name for s in self.skills.values() if _live(s)}

    def take_in(self, folder: _Folder, vacated: set[str]) -> list[Change]:
        changes = []
        resident = self.skills.get(self._names.get(folder.path, ""))
        if package := folder.package:
            skill = self.skills.get(package.name)
            rival = skill and _live(skill) and skill.content.folder not in (folder.path, *vacated)
            if skill and rival and (folder.external or skill.origin != "external"):
                raise Invalid(f"The name {package.name} is taken by {skill.content.folder}.")
            changes.append(self._set(skill, _merged(folder, package, skill)))
        replaced = resident and (package is None or package.name != resident.name)
        if resident and replaced and _live(resident) and resident.content.folder == folder.path:
            changes.append(self._set(resident, replace(resident.content, standing="archived")))
        return [change for change in changes if change.before != change.after]

    def _set(self, skill: Skill | None, package: Package) -> Change:
        id_ = skill.id if skill else new_id()
        self.skills[package.name] = Skill(id_, SHARED, package, "")
        return (
            Change(id_, skill.content, package, skill.revision)
            if skill
            else Change(id_, None, package)
        )


def _merged(folder: _Folder, package: Package, skill: Skill | None) -> Package:
    """File by file, the person's edit wins. The ledger's version stays in the history."""
    if skill and _live(skill):
        known = skill.content
        package = replace(package, standing=known.standing, cleared=known.cleared)
        if known.folder == folder.path and folder.base:
            removed, added = _files(folder.base - folder.items), _files(folder.items - folder.base)
            files = {path: d for path, d in known.files.items() if path not in removed} | added
            described = package if SKILL_FILE in added else known
            package = replace(package, files=files, description=described.description)
        rewritten = any(known.files.get(path) != package.files[path] for path in folder.signs)
        if folder.external and rewritten:  # a release covers the words that were read
            package = replace(package, cleared=())
        if not folder.external and known.origin != "external":
            package = replace(package, source=known.source, published=known.published)
    suspicious = set().union(*folder.signs.values()) - set(package.cleared)
    return replace(package, standing="quarantined") if suspicious else package


def _examined(path: str, files: dict[str, bytes], copy: Copy, mask: Masker) -> _Folder:
    digests = _digests(files)
    items = _items(digests)
    folder = _Folder(path, items, copy.base(items))
    if not items or items == folder.base:
        return folder
    edited = {name: files[name] for name in _files(items - folder.base)}
    signs = {}
    for name, data in edited.items():
        found = screen([text_of(data) or ""], mask)
        if found.secret:
            raise Invalid(f"{name} holds a secret ({found.secret}).")
        if found.signs:
            signs[name] = found.signs
    if folder.external:
        package = packaged(files, path, "external", source=path)
    else:
        package = packaged(files, path, "human")
    return replace(folder, package=package, blobs=blobs_of(files), signs=signs)


def _live(skill: Skill) -> bool:
    return skill.state != "archived"


def _wanted(skills: Iterable[Skill]) -> dict[str, Items]:
    local = (skill.content for skill in skills if _live(skill) and skill.origin != "external")
    return {package.folder: _items(package.files) for package in local}


def _digests(files: Mapping[str, bytes]) -> dict[str, str]:
    return {path: digest_of(data) for path, data in files.items()}


def _items(files: Mapping[str, str]) -> Items:
    return frozenset(f"{digest} {path}" for path, digest in files.items())


def _files(items: Items) -> dict[str, str]:
    return {path: digest for digest, _, path in (item.partition(" ") for item in items)}


def _prune(folder: Path, root: Path) -> None:
    with suppress(OSError):  # it is not empty
        while folder != root:
            folder.rmdir()
            folder = folder.parent
