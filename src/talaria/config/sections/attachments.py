"""How attachments are read."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt, SecretStr

from talaria.config.sections.base import Section, Url, Word


class TranscriptionSettings(Section):
    """`auto` is the API once it has an address or a key, and otherwise a local Whisper."""

    provider: Annotated[Literal["auto", "api", "local", "off"], Word] = "auto"
    base_url: Url | None = None
    api_key: SecretStr | None = None
    model: str | None = None
    language: str | None = None
    seconds: PositiveFloat = 120


class AttachmentSettings(Section):
    max_bytes: PositiveInt = 25 << 20
    max_chars: PositiveInt = 60_000  # of one file's text; the rest is cut, with a note
    max_pages: PositiveInt = 2000
    max_unpacked_bytes: PositiveInt = 300 << 20
    max_pixels: PositiveInt = 210_000_000  # phones take 200 megapixels
    image_edge: PositiveInt = 1568  # pixels; providers scale anything longer down themselves
    memory_bytes: PositiveInt = 1 << 30
    seconds: PositiveFloat = 30
    transcription: TranscriptionSettings = Field(default_factory=TranscriptionSettings)
