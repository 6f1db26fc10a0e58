"""What has already ridden on a conversation's turns."""

from talaria.core.parts import Context
from talaria.core.turn import Turn


def ridden(turn: Turn, label: str) -> set[str]:
    """The lines under this label that the model can still see, and need not be given again."""
    return {
        line
        for message in turn.messages
        for part in message.parts
        if isinstance(part, Context) and part.label == label
        for line in part.text.splitlines()
    }
