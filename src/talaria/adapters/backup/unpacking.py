"""Reads a backup into an empty folder, trusting nothing in it."""

import gzip
import hashlib
import json
import os
import shutil
import tarfile
import zlib
from pathlib import Path
from typing import IO, Self

from talaria.adapters.backup import manifest
from talaria.adapters.backup.manifest import Manifest, Versioned
from talaria.adapters.backup.packing import CHUNK_BYTES
from talaria.core.errors import Invalid

SPARE_BYTES = 64 << 20
MAX_HEADER_BYTES = 32 << 10  # a path, and the target of a link


class _Member(tarfile.TarInfo):
    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> Self:
        """Whatever is not a file's content, `tarfile` reads into memory whole."""
        member = super().frombuf(buf, encoding, errors)
        if not member.isreg() and member.size > MAX_HEADER_BYTES:
            raise ValueError("a header is too large")
        return member


def unpack(source: Path, folder: Path) -> Manifest:
    """Raises `Invalid`, whose message goes on from the file's name, unless all of it is right."""
    try:
        with (
            gzip.open(source) as stream,
            tarfile.open(fileobj=stream, mode="r|", tarinfo=_Member) as tar,
        ):
            found, links, record = _members(tar, folder)
            while stream.read(CHUNK_BYTES):  # gzip's own checksum is at the very end
                pass
        if record is None:
            raise Invalid("has no manifest, so it is not a Talaria backup")
        if differing := found.items() ^ record.contents.items():
            raise Invalid(f"is damaged: {min(differing)[0]!r} differs from its manifest")
        for path, target in links:  # last, so that nothing is written through one
            path.symlink_to(target)
    except EOFError:
        raise Invalid("is cut short") from None
    except (
        gzip.BadGzipFile,
        tarfile.TarError,
        zlib.error,
        ValueError,
        OverflowError,
        RecursionError,
    ):
        raise Invalid("is damaged, or is not a Talaria backup") from None
    except (FileExistsError, NotADirectoryError):
        raise Invalid("is damaged: it gives one path two meanings") from None
    return record


def _members(
    tar: tarfile.TarFile, folder: Path
) -> tuple[dict[str, str], list[tuple[Path, str]], Manifest | None]:
    found: dict[str, str] = {}
    links, record = [], None
    for member in tar:
        path = _place(folder, member.name)
        if member.isdir():
            path.mkdir(mode=member.mode & 0o777 | 0o700)
            found[member.name] = manifest.FOLDER
        elif member.issym() and path.parent != folder:
            links.append((path, member.linkname))
            found[member.name] = manifest.link(member.linkname)
        elif not (data := tar.extractfile(member) if member.isreg() else None):
            raise Invalid(f"holds {member.name!r}, which is not an ordinary file")
        elif member.name == manifest.NAME:
            if member.size > manifest.MAX_BYTES:
                raise Invalid(f"has a manifest of more than {manifest.MAX_BYTES >> 20} MB")
            record = _manifest(data.read())
        else:
            found[member.name] = manifest.file(_write(path, member, data))
    return found, links, record


def _place(folder: Path, name: str) -> Path:
    steps = name.split("/")
    if {"", ".", ".."} & set(steps):
        raise Invalid(f"holds the path {name!r}, which is not a plain path within a home")
    path = folder.joinpath(*steps)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def _write(path: Path, member: tarfile.TarInfo, data: IO[bytes]) -> str:
    if member.size + SPARE_BYTES > shutil.disk_usage(path.parent).free:
        raise Invalid(f"does not fit on the disk: there is no room for {member.name!r}")
    digest = hashlib.sha256()
    with path.open("xb") as file:
        while chunk := data.read(CHUNK_BYTES):
            digest.update(chunk)
            file.write(chunk)
        if vital := "/" not in member.name:  # the database, the settings and the tokens
            file.flush()
            os.fsync(file.fileno())
    path.chmod(0o600 if vital else member.mode & 0o777 | 0o600)
    os.utime(path, (member.mtime, member.mtime))
    return digest.hexdigest()


def _manifest(data: bytes) -> Manifest:
    content = json.loads(data)
    if Versioned.model_validate(content).format > manifest.FORMAT:
        raise Invalid("was made by a newer Talaria; upgrade this one")
    return Manifest.model_validate(content)
