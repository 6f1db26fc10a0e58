"""How a failed turn ends in the transcript."""

from talaria.core.parts import Context, Message

_FAILED = "why the last turn failed"
_STUCK = "why the last turn got stuck"


def failure(reason: str, *, stuck: bool = False) -> Message:
    """Stored as data, so that the model knows of it without taking it for its own words."""
    return Message("user", (Context(reason, _STUCK if stuck else _FAILED),))


def got_stuck(last: Message) -> bool:
    """Whether a turn failed by the model's own doing, which says something of its skills."""
    return any(isinstance(part, Context) and part.label == _STUCK for part in last.parts)
