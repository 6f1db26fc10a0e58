"""Keeps the start short."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# Our libraries load these if they happen to be installed, for features that we do not use:
# httpx's command line, structlog's coloured tracebacks and Telegram Passport.
_UNUSED = ("click", "rich", "cryptography")


@contextmanager
def importing() -> Iterator[None]:
    """Imports make much that lives for ever and no garbage, so the collector need not look."""
    hidden = [name for name in _UNUSED if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    gc.disable()
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]
        gc.freeze()
        gc.enable()
