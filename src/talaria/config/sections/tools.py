"""What the tools may reach."""

from talaria.config.sections.base import Section


class ToolSettings(Section):
    """Its fields stand at the top level of the settings."""
