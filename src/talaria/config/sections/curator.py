"""The curator's settings."""

from talaria.config.sections.base import Section


class CuratorSettings(Section):
    enabled: bool = True
