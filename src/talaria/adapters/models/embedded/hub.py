"""Files from a model hub, fetched with resume and checked against their digests."""

import asyncio
import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import httpx

from talaria.core.errors import NeedsOperator, TryLater

DEFAULT_HUB = "https://huggingface.co"
LISTING_SECONDS = 10
WRITE_BYTES = 1 << 20


class Unavailable(NeedsOperator):
    """This model cannot be had here, though another may."""


@dataclass(frozen=True, slots=True)
class HubFile:
    repository: str
    name: str
    size: int
    sha256: str | None  # the hub gives it for large files only


class Hub:
    def __init__(self, http: httpx.AsyncClient) -> None:
        self._http = http
        self._url = (os.environ.get("HF_ENDPOINT") or DEFAULT_HUB).rstrip("/")
        token = os.environ.get("HF_TOKEN", "").strip()
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}

    async def files(self, repository: str) -> list[HubFile]:
        url = f"{self._url}/api/models/{repository}/tree/main?recursive=true"
        try:
            response = await self._http.get(
                url, headers=self._headers, timeout=LISTING_SECONDS, follow_redirects=True
            )
            _check(response, repository)
            return [
                HubFile(repository, entry["path"], entry["size"], entry.get("lfs", {}).get("oid"))
                for entry in response.json()
                if entry["type"] == "file"
            ]
        except (httpx.HTTPError, ValueError, LookupError, TypeError) as error:
            reason = str(error) or "it did not answer"
            raise TryLater(f"the model hub at {self._url} cannot be used: {reason}") from error

    async def download(self, file: HubFile, target: Path, on_size: Callable[[int], None]) -> None:
        """Afterwards `target` is whole. A broken connection is resumed while that gains ground."""
        partial = target.with_name(f"{target.name}.{(file.sha256 or '')[:12]}.part")
        while (had := size_of(partial)) < file.size:
            try:
                await self._fetch_rest(file, partial, had, on_size)
            except httpx.HTTPError as error:
                obstacle = str(error) or "the hub went silent"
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
        async with self._http.stream("GET", url, headers=headers, follow_redirects=True) as reply:
            _check(reply, file.repository)
            with partial.open("ab" if reply.status_code == 206 else "wb") as out:
                async for chunk in reply.aiter_bytes(WRITE_BYTES):
                    await asyncio.to_thread(out.write, chunk)
                    on_size(out.tell())


def size_of(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _check(response: httpx.Response, repository: str) -> None:
    if response.status_code in (401, 403, 404):
        raise Unavailable(
            f"The model hub does not offer {repository} ({response.status_code}). "
            "Check its name, and set HF_TOKEN if it is gated."
        )
    if not response.is_success:
        raise TryLater(f"the model hub answered {response.status_code} for {repository}")


def _accept(file: HubFile, partial: Path, target: Path) -> None:
    with partial.open("r+b") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
        os.fsync(stream.fileno())
    if size_of(partial) != file.size or file.sha256 not in (None, digest):
        partial.unlink()
        raise TryLater(f"the download of {file.repository} was damaged, and has been discarded")
    partial.replace(target)
