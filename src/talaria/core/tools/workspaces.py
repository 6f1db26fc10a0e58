"""Each audience's own files: `workspaces/<profile>/<audience>/` in the home.

Commands can write in its `files/` and `tmp/`. What lies beside those two is out of their reach.
"""

import asyncio
import hashlib
import re
import secrets
from pathlib import Path, PurePosixPath

from talaria.config.loading import Config
from talaria.core.classes import valueclass
from talaria.core.errors import Invalid
from talaria.core.tools.access import Access
from talaria.core.tools.file_view import FOLDERS, SCRATCH, SKILLS, WORKSPACE, FileView
from talaria.core.tools.ports import Mount
from talaria.core.tools.registry import Output
from talaria.core.tools.workspace_skills import SkillFiles, copy_skills, skills_named
from talaria.core.turn import Turn
from talaria.core.types import File, Scope

ATTACHMENTS = "attachments"
MAX_NAME_BYTES = 120
NUMBERED_COPIES = 20  # later ones get a random ending, since counting on would take ever longer


@valueclass
class Workspace:
    root: Path

    @classmethod
    def of(cls, profile_folder: Path, audience: str) -> "Workspace":
        return cls(profile_folder / _folder_name(audience))

    def private(self, session_id: str) -> "Workspace":
        return Workspace(self.root / "private" / _folder_name(session_id))

    @property
    def mounts(self) -> tuple[Mount, ...]:
        return (
            Mount(self.root / "files", WORKSPACE, writable=True),
            Mount(self.root / "tmp", SCRATCH, writable=True),
            Mount(self.skills, SKILLS),
        )

    @property
    def skills(self) -> Path:
        return self.root / "skills"

    @property
    def holds_outside(self) -> bool:
        """A command can copy any file into any other, so the mark is on the whole workspace."""
        return (self.root / "outside").exists()

    def mark_outside(self) -> None:
        (self.root / "outside").touch()

    def create(self) -> None:
        for mount in self.mounts:
            mount.source.mkdir(parents=True, exist_ok=True)


@valueclass
class Desk:
    """What one call has before it: its workspace, and the folders granted to its asker."""

    workspace: Workspace
    files: FileView

    def is_outside(self, path: str) -> bool:
        """Whether reading this may bring in content that nobody here wrote."""
        if self.files.mount_of(path).target == SKILLS:
            return False
        return self.files.is_granted(path) or self.workspace.holds_outside

    def write(self, path: str, data: bytes, *, outside: bool) -> None:
        if outside:
            self.workspace.mark_outside()
        self.files.write(path, data)


class Workspaces:
    def __init__(self, config: Config, access: Access, skill_files: SkillFiles) -> None:
        self.root = config.home.root / "workspaces"
        self._config = config
        self._access = access
        self._skill_files = skill_files
        self._naming = asyncio.Lock()

    def of(self, turn: Turn) -> Workspace:
        workspace = Workspace.of(self.root / turn.scope.profile, turn.scope.audience)
        session = turn.root.session
        return workspace.private(session.id) if session.private else workspace

    async def desk(self, turn: Turn, *mentions: str) -> Desk:
        """Skills whose paths occur in `mentions` are brought within reach."""
        workspace = self.of(turn)
        await asyncio.to_thread(workspace.create)
        if any(SKILLS in text for text in mentions):
            await self.refresh_skills(turn, *mentions)
        return Desk(workspace, FileView((*workspace.mounts, *await self.granted(turn.scope))))

    async def refresh_skills(self, turn: Turn, *mentions: str) -> None:
        await copy_skills(self._skill_files, turn, self.of(turn).skills, skills_named(mentions))

    async def granted(self, scope: Scope) -> list[Mount]:
        folders = await self._access.usable(self._config(scope.profile).sandbox.folders, scope)
        return [
            Mount(folder.path, f"{FOLDERS}/{name}", folder.writable)
            for name, folder in folders.items()
            if not self.objection_to(folder.path)
        ]

    def objection_to(self, folder: Path) -> str:
        """Why a folder cannot be granted, if it cannot."""
        real, home = folder.resolve(), self._config.home.root.resolve()
        if real.is_relative_to(home) or home.is_relative_to(real):
            return "it overlaps Talaria's home"
        return "" if real.is_dir() else "there is no such folder"

    async def require_own(self, turn: Turn, path: str) -> None:
        """Refuse a `save_to` that is not in the workspace itself."""
        files = (await self.desk(turn)).files
        files.require_writable(path)
        if files.is_granted(path):
            raise Invalid("save_to: give a path in the workspace")

    async def save(self, turn: Turn, path: str, data: bytes) -> None:
        """Write outside content to a path that `require_own` has passed."""
        await asyncio.to_thread((await self.desk(turn)).write, path, data, outside=True)

    async def keep(
        self, turn: Turn, folder: str, name: str, data: bytes, *, outside: bool = True
    ) -> str:
        """Save a file under a name that is still free, and return its path."""
        desk = await self.desk(turn)
        async with self._naming:
            return await asyncio.to_thread(_save_as_new, desk, folder, name, data, outside)

    async def keep_output(self, turn: Turn, name: str, output: Output) -> str:
        """Save the whole of a result that is too long for the model, and return its path."""
        data, outside = output.text.encode(errors="replace"), output.outside or turn.holds_outside
        return await self.keep(turn, "outputs", f"{name}.txt", data, outside=outside)

    async def keep_attachment(self, turn: Turn, file: File) -> str:
        try:
            path = await self.keep(turn, ATTACHMENTS, file.name, file.data)
        except (Invalid, OSError) as error:
            return f"It could not be saved in the workspace: {error}"
        return f"Saved in the workspace as {path}"


def _save_as_new(desk: Desk, folder: str, name: str, data: bytes, outside: bool) -> str:
    plain = PurePosixPath(re.sub(r"[^\w.()+-]+", "_", name).strip("._-") or "file")
    stem = plain.stem.encode()[:MAX_NAME_BYTES].decode(errors="ignore")
    numbers = (f"-{number}" for number in range(2, NUMBERED_COPIES + 1))
    endings = ("", *numbers, f"-{secrets.token_hex(8)}")
    paths = (f"{folder}/{stem}{ending}{plain.suffix[:16]}" for ending in endings)
    path = next(path for path in paths if not desk.files.status(path))
    desk.write(path, data, outside=outside)
    return path


def _folder_name(name: str) -> str:
    """Readable, and distinct even where the file system ignores case."""
    readable = re.sub(r"[^a-z0-9]+", "-", name.lower())[:60]
    return f"{readable}-{hashlib.sha256(name.encode()).hexdigest()[:16]}"
