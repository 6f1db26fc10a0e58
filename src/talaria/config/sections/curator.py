"""The curator's settings."""

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from talaria.config.sections.base import Section


class BackupSettings(Section):
    enabled: bool = True
    keep: PositiveInt = 5


class CuratorSettings(Section):
    enabled: bool = True
    interval_hours: PositiveFloat = 168
    min_idle_hours: NonNegativeFloat = 2
    stale_after_days: NonNegativeFloat = 30
    archive_after_days: NonNegativeFloat = 90
    grace_days: NonNegativeFloat = 30  # for a skill that has not been used yet
    consolidate: bool = False
    prune_builtins: bool = False
    backup: BackupSettings = Field(default_factory=BackupSettings)
