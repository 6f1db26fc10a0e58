"""Reads a whole Hermes home, and so finds any damage before anything is written."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from talaria.adapters.hermes.outputs import Output, read_outputs
from talaria.adapters.hermes.records import (
    CronJob,
    CuratorState,
    Directory,
    JobFile,
    Paired,
    Pending,
    Usage,
    read_json,
    text_in,
)
from talaria.adapters.hermes.report import Report, Tally
from talaria.adapters.hermes.state import History, Talk
from talaria.config.files import BadSettings, read_env, read_yaml
from talaria.config.home import DEFAULT_PROFILE, PROFILE_NAME
from talaria.core.classes import valueclass
from talaria.core.errors import Invalid
from talaria.core.knowledge.lessons import Package
from talaria.core.knowledge.memory_format import parse_entries
from talaria.core.knowledge.skill_format import SKILL_FILE, is_clutter, read_folder
from talaria.core.learning.packages import packaged

ARCHIVE = ".archive"
_SIGNS_OF_A_HOME = ("config.yaml", ".env", "SOUL.md", "memories", "skills", "state.db", "cron")
_READ = {*_SIGNS_OF_A_HOME, "pending", "pairing", "platforms", "profiles", "channel_directory.json"}
_PASSING = re.compile(r"state\.db-.*|.*\.(lock|pid)")
_UNREAD_WITHIN = ("skills/.curator_backups", "skills/.hub")


@valueclass
class SkillFolder:
    package: Package
    files: Mapping[str, bytes]
    usage: Usage
    archived: bool


@valueclass
class Profile:
    name: str  # in Talaria
    config: Mapping[str, Any]
    env: Mapping[str, str]
    persona: str
    memory: list[str]
    user: list[str]
    skills: list[SkillFolder]
    curator: CuratorState | None
    pending: list[Pending]
    jobs: tuple[CronJob, ...]
    outputs: dict[str, list[Output]]  # by job
    paired: dict[str, dict[str, Paired]]  # by platform, then by user
    directory: Directory
    history: History | None
    talks: list[Talk]


def read_home(root: Path, name: str, scratch: Path, report: Report) -> list[Profile]:
    """The home's own profile, which is to be called `name`, and then its others."""
    try:
        if not root.is_dir():
            raise Invalid(f"{root} is not a folder")
        if not any((root / sign).exists() for sign in (*_SIGNS_OF_A_HOME, "profiles")):
            raise Invalid(f"{root} is not a Hermes home: it has no config.yaml, memories or skills")
        folders = {name: root}
        for folder in sorted(root.glob("profiles/*/")):
            if folder.name in (name, DEFAULT_PROFILE) or not PROFILE_NAME.fullmatch(folder.name):
                report.profiles[name].leave(f"profiles/{folder.name}", "its name cannot be used")
            else:
                folders[folder.name] = folder
        return [_profile(n, path, scratch / n, report.profiles[n]) for n, path in folders.items()]
    except (Invalid, BadSettings) as error:
        raise Invalid(f"{error}. Nothing was imported.") from None
    except OSError as error:
        raise Invalid(f"{error.filename}: {error.strerror}. Nothing was imported.") from None


def _profile(name: str, folder: Path, scratch: Path, tally: Tally) -> Profile:
    database = folder / "state.db"
    history = History.copied(database, scratch) if database.exists() else None
    talks = history.talks() if history else []
    for talk in talks:
        assert history
        history.rows(talk)  # only to check them: a long history need not fit in memory
    unread = [n for n in _names_in(folder) if n not in _READ and not _PASSING.fullmatch(n)]
    if unread := unread + [path for path in _UNREAD_WITHIN if (folder / path).exists()]:
        tally.leave(", ".join(unread), "Talaria has no use for these files")
    jobs = (read_json(folder / "cron/jobs.json", JobFile) or JobFile(jobs=())).jobs
    return Profile(
        name,
        read_yaml(folder / "config.yaml"),
        read_env(folder / ".env"),
        persona=text_in(folder / "SOUL.md").strip(),
        memory=parse_entries(text_in(folder / "memories/MEMORY.md")),
        user=parse_entries(text_in(folder / "memories/USER.md")),
        skills=list(_skills(folder / "skills", tally)),
        curator=read_json(folder / "skills/.curator_state", CuratorState),
        pending=_pending(folder / "pending"),
        jobs=jobs,
        outputs=_outputs(folder / "cron/output", jobs, history, talks, tally),
        paired=_paired(folder),
        directory=read_json(folder / "channel_directory.json", Directory) or Directory(),
        history=history,
        talks=talks,
    )


def _names_in(folder: Path) -> list[str]:
    """Unlike a glob, it fails on a folder that cannot be read."""
    return sorted(path.name for path in folder.iterdir()) if folder.exists() else []


def _outputs(
    root: Path, jobs: Sequence[CronJob], history: History | None, talks: list[Talk], tally: Tally
) -> dict[str, list[Output]]:
    outputs, by_id = {}, {job.id: job for job in jobs}
    for name in _names_in(root):
        if job := by_id.get(name):
            runs = [talk for talk in talks if talk.first.id.startswith(job.session_prefix)]
            rows = [row for run in runs for row in history.rows(run)] if history else []
            answers = {row.content.strip() for row in rows if row.role == "assistant"}
            outputs[job.id] = read_outputs(root / name, answers)
        elif not is_clutter(name):
            tally.leave(f"cron/output/{name}", "its job is gone, so nothing says whose it was")
    return outputs


def _pending(root: Path) -> list[Pending]:
    paths = [root / kind / n for kind in ("memory", "skills") for n in _names_in(root / kind)]
    found = (read_json(p, Pending) for p in paths if p.suffix == ".json" and not is_clutter(p.name))
    return sorted(filter(None, found), key=lambda pending: pending.created_at)


def _paired(root: Path) -> dict[str, dict[str, Paired]]:
    paired: dict[str, dict[str, Paired]] = {}
    for folder in (root / "pairing", root / "platforms/pairing"):
        for name in _names_in(folder):
            if match := re.fullmatch(r"(\w+)-approved\.json", name):
                users = read_json(folder / name, dict[str, Paired]) or {}
                paired.setdefault(match[1], {}).update(users)
    return paired


def _skills(root: Path, tally: Tally) -> Iterator[SkillFolder]:
    """One that Talaria cannot load is no damage to the home: Hermes passes over such ones too."""
    usage = read_json(root / ".usage.json", dict[str, Usage]) or {}
    for base in (root, root / ARCHIVE):
        for folder in _skill_folders(base):
            place = folder.relative_to(base).as_posix()
            if base != root:
                place = re.sub(r"-\d{14}$", "", folder.name)  # added where two names clashed
            try:
                files = read_folder(folder)
                package = packaged(files, place, "importer")
            except Invalid as error:
                tally.leave(f"skills/{folder.relative_to(root)}", str(error))
                continue
            record = usage.get(package.name) or usage.get(folder.name) or Usage()
            yield SkillFolder(package, files, record, archived=base != root)


def _skill_folders(root: Path) -> Iterator[Path]:
    folders, seen = [root], set()
    for folder in folders:
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        names = _names_in(folder)
        if SKILL_FILE in names and folder != root:
            yield folder
        else:
            folders += [folder / n for n in names if not is_clutter(n) and (folder / n).is_dir()]
