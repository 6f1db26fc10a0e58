"""How attachments are read."""

from pydantic import PositiveInt

from talaria.config.sections.base import Section


class AttachmentSettings(Section):
    max_bytes: PositiveInt = 25 << 20
