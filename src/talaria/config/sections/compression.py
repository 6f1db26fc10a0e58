"""When a long conversation is summarised, and how much of it is kept word for word."""

from pydantic import Field, NonNegativeInt

from talaria.config.sections.base import Section


class CompressionSettings(Section):
    enabled: bool = True
    threshold: float | None = Field(default=None, gt=0, le=1)  # of the window; else by its size
    target_ratio: float = Field(default=0.2, gt=0, le=0.8)  # of the threshold, for the kept tail
    protect_first_n: NonNegativeInt = 3
    protect_last_n: NonNegativeInt = 20
    max_messages: int = Field(default=400, ge=50)  # short ones would fill thousands of rows first
    rescue: bool = True  # first save to memory what is about to be summarised
    # Accepted for the sake of Hermes's files. Talaria always behaves as if both were true.
    in_place: bool = True
    abort_on_summary_failure: bool = True
