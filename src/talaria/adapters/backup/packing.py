"""Writes a backup: a gzipped tar that ends with its manifest."""

import hashlib
import io
import json
import os
import stat
import tarfile
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import field
from pathlib import Path

from talaria.adapters.backup import manifest
from talaria.adapters.backup.manifest import Manifest
from talaria.core.classes import serviceclass

COMPRESSION = 3  # higher levels take much longer and save little
CHUNK_BYTES = 1 << 20
SPOOL_BYTES = 8 << 20


def pack(
    target: Path, sources: Mapping[str, Path], made_at: str, avoid: Collection[Path]
) -> list[str]:
    """Store each source under its name. Returns what could not be read, with the reasons."""
    with target.open("xb") as output:
        target.chmod(0o600)
        with tarfile.open(fileobj=output, mode="w:gz", compresslevel=COMPRESSION) as tar:
            packer = _Packer(tar, target.parent, [path.stat() for path in avoid if path.exists()])
            for name, path in sources.items():
                packer.add(name, str(path.resolve()), None)
            packer.finish(made_at)
        output.flush()
        os.fsync(output.fileno())
    return packer.unreadable


@serviceclass
class _Packer:
    """Commands may be changing a workspace, so it walks by descriptors and follows no link."""

    tar: tarfile.TarFile
    scratch: Path
    avoid: list[os.stat_result]
    contents: dict[str, str] = field(default_factory=dict)
    unreadable: list[str] = field(default_factory=list)

    def add(self, name: str, entry: str, parent: int | None) -> None:
        try:
            mode = os.stat(entry, dir_fd=parent, follow_symlinks=False).st_mode
            if stat.S_ISLNK(mode):
                self._link(name, os.readlink(entry, dir_fd=parent))
            if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode)):
                return
            descriptor = os.open(entry, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        except FileNotFoundError:
            return
        except PermissionError as error:
            self.unreadable.append(f"{name}: {error.strerror}")
            return
        try:
            self._opened(name, descriptor)
        finally:
            os.close(descriptor)

    def finish(self, made_at: str) -> None:
        record = Manifest(
            format=manifest.FORMAT,
            made_at=made_at,
            contents=self.contents,
        )
        data = json.dumps(dict(record), indent=1).encode()  # a file's name need not be UTF-8
        member = tarfile.TarInfo(manifest.NAME)
        member.size = len(data)
        self.tar.addfile(member, io.BytesIO(data))

    def _opened(self, name: str, descriptor: int) -> None:
        status = os.fstat(descriptor)
        if any(os.path.samestat(status, other) for other in self.avoid):
            return
        member = tarfile.TarInfo(name)
        member.mode, member.mtime = status.st_mode & 0o777, int(status.st_mtime)
        if stat.S_ISREG(status.st_mode):
            self._file(member, descriptor)
        elif name.count("/") >= manifest.MAX_DEPTH:
            self.unreadable.append(f"{name}: it is more than {manifest.MAX_DEPTH} folders deep")
        elif stat.S_ISDIR(status.st_mode):
            member.type = tarfile.DIRTYPE
            self.tar.addfile(member)
            self.contents[name] = manifest.FOLDER
            for entry in sorted(os.listdir(descriptor)):
                self.add(f"{name}/{entry}", entry, descriptor)

    def _file(self, member: tarfile.TarInfo, descriptor: int) -> None:
        """A header states the size, which only a copy is sure to keep."""
        digest = hashlib.sha256()
        with tempfile.SpooledTemporaryFile(SPOOL_BYTES, dir=str(self.scratch)) as copy:
            while chunk := os.read(descriptor, CHUNK_BYTES):
                digest.update(chunk)
                member.size += copy.write(chunk)
            copy.seek(0)
            self.tar.addfile(member, copy)
        self.contents[member.name] = manifest.file(digest.hexdigest())

    def _link(self, name: str, target: str) -> None:
        member = tarfile.TarInfo(name)
        member.type, member.linkname = tarfile.SYMTYPE, target
        self.tar.addfile(member)
        self.contents[name] = manifest.link(target)
