"""The last member of a backup, which says what the others must be."""

from pydantic import BaseModel

NAME = "talaria-backup.json"
FORMAT = 1
MAX_BYTES = 256 << 20  # about a million files
MAX_DEPTH = 100  # of folders within folders

FOLDER = "folder"


class Versioned(BaseModel):
    """What every format will have."""

    format: int


class Manifest(Versioned):
    made_at: str
    contents: dict[str, str]  # by path: `folder`, `link:TARGET` or `sha256:DIGEST`


def link(target: str) -> str:
    return f"link:{target}"


def file(digest: str) -> str:
    return f"sha256:{digest}"
