"""Files from a model hub, fetched with resume and checked against their digests."""

import asyncio
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

from talaria.adapters.http import FAILURES, Http, patience, reason
from talaria.core.classes import valueclass
from talaria.core.errors import NeedsOperator, TryLater

DEFAULT_HUB = "https://huggingface.co"
LISTING_SECONDS = 10
WRITE_BYTES = 1 << 20


class Unavailable(NeedsOperator):
    """This model cannot be had here, though another may."""


@valueclass
class HubFile:
    repository: str
    name: str
    size: int
    sha256: str | None  # the hub gives it for large files only


class Hub:
    def __init__(self, http: Http) -> None:
        self._http = http
        self._url = (os.environ.get("HF_ENDPOINT") or DEFAULT_HUB).rstrip("/")
        token = os.environ.get("HF_TOKEN", "").strip()
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}

    async def files(self, repository: str) -> list[HubFile]:
        url = f"{self._url}/api/models/{repository}/tree/main?recursive=true"
        try:
            response = await self._http.fetch(
                "GET",
                url,
                headers=self._headers,
                timeout=patience(LISTING_SECONDS),
                allow_redirects=True,
            )
            _check(response.status, repository)
            return [
                HubFile(repository, entry["path"], entry["size"], entry.get("lfs", {}).get("oid"))
                for entry in response.json()
                if entry["type"] == "file"
            ]
        except FAILURES as error:
            obstacle = reason(error)
        except (ValueError, LookupError, TypeError):
            obstacle = "its answer is not a list of files"
        raise TryLater(f"the model hub at {self._url} cannot be used: {obstacle}")

    async def download(self, file: HubFile, target: Path, on_size: Callable[[int], None]) -> None:
        """Afterwards `target` is whole. A broken connection is resumed while that gains ground."""
        partial = target.with_name(f"{target.name}.{(file.sha256 or '')[:12]}.part")
        while (had := size_of(partial)) < file.size:
            try:
                await self._fetch_rest(file, partial, had, on_size)
            except FAILURES as error:
                obstacle = reason(error)
            else:
                obstacle = "the hub sent too little"
            if size_of(partial) <= had:
                raise TryLater(f"the download of {file.repository} stopped ({obstacle})")
        await asyncio.to_thread(_accept, file, partial, target)

    async def _fetch_rest(
        self, file: HubFile, partial: Path, had: int, on_size: Callable[[int], None]
    ) -> None:
        url = f"{self._url}/{file.repository}/resolve/main/{quote(file.name)}"
        headers = self._headers | {"Accept-Encoding": "identity"}
        if had:
            headers["Range"] = f"bytes={had}-"
        reply = await self._http.open(
            "GET", url, headers=headers, allow_redirects=True, read_bufsize=WRITE_BYTES
        )
        async with reply:
            _check(reply.status, file.repository)
            with partial.open("ab" if reply.status == 206 else "wb") as out:
                async for chunk in reply.content.iter_any():
                    await asyncio.to_thread(out.write, chunk)
                    on_size(out.tell())


def size_of(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _check(status: int, repository: str) -> None:
    if status in (401, 403, 404):
        raise Unavailable(
            f"The model hub does not offer {repository} ({status}). "
            "Check its name, and set HF_TOKEN if it is gated."
        )
    if status >= 300:
        raise TryLater(f"the model hub answered {status} for {repository}")


def _accept(file: HubFile, partial: Path, target: Path) -> None:
    with partial.open("r+b") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
        os.fsync(stream.fileno())
    if size_of(partial) != file.size or file.sha256 not in (None, digest):
        partial.unlink()
        raise TryLater(f"the download of {file.repository} was damaged, and has been discarded")
    partial.replace(target)
