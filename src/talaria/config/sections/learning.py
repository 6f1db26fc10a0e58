"""Memory, skills and how they are learned."""

from typing import Annotated, Literal

from pydantic import NonNegativeInt, PositiveInt

from talaria.config.sections.base import Names, Section, Url, Word
from talaria.config.sections.recall import ProviderSettings

WriteApproval = Annotated[Literal["auto", "true", "false"], Word]


class MemorySettings(ProviderSettings):
    write_approval: WriteApproval = "auto"
    memory_char_limit: PositiveInt = 2200
    user_char_limit: PositiveInt = 1375
    room_char_limit: PositiveInt = 2200
    nudge_interval: NonNegativeInt = 10


class SkillSettings(Section):
    write_approval: WriteApproval = "auto"
    creation_nudge_interval: NonNegativeInt = 10
    external_dirs: Names = ()
    github_url: Url = "https://github.com"  # what `owner/repo/path` is looked for under
