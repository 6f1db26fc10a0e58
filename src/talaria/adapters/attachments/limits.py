"""What the child process that reads a file is held to."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    """The settings of the same names, free of pydantic, which is slow to import."""

    max_chars: int
    max_pages: int
    max_unpacked_bytes: int
    max_pixels: int
    image_edge: int
    memory_bytes: int
    seconds: float
