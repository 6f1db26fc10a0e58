"""Keeps the start short."""

import gc
import ssl
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Our libraries load these if they happen to be installed, for features that we do not use:
# httpx's command line, structlog's coloured tracebacks and Telegram Passport.
_UNUSED = ("click", "rich", "cryptography")


@contextmanager
def importing() -> Iterator[None]:
    with _without_collecting(), _without_unused(), _certificates_read_aside():
        yield


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Imports make much that lives for ever and no garbage, so the collector need not look."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def _without_unused() -> Iterator[None]:
    hidden = [name for name in _UNUSED if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


@contextmanager
def _certificates_read_aside() -> Iterator[None]:
    """aiohttp reads the system's certificates twice as it is imported. Another core can do that."""
    read = ssl.SSLContext.set_default_verify_paths
    readers: list[threading.Thread] = []

    def read_aside(context: ssl.SSLContext) -> None:
        readers.append(threading.Thread(target=read, args=(context,), name="certificates"))
        readers[-1].start()

    ssl.SSLContext.set_default_verify_paths = read_aside  # type: ignore[method-assign,assignment]
    try:
        yield
    finally:
        del ssl.SSLContext.set_default_verify_paths
        for reader in readers:
            reader.join()
