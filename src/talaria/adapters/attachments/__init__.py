"""Files from any platform, turned into what a model can read.

The child processes import this package too, so nothing is imported here until it is asked for.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from talaria.adapters.http import Http
    from talaria.config.sections.attachments import AttachmentSettings
    from talaria.core.ports import AttachmentReader


def build(settings: "AttachmentSettings", http: "Http") -> "AttachmentReader":
    from talaria.adapters.attachments.reader import Attachments

    return Attachments(settings, http)
