"""The child process that reads one file. It goes by content, since names and types often lie."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from talaria.adapters.attachments import documents
from talaria.adapters.attachments.charsets import decoded
from talaria.adapters.attachments.html_text import html_to_text
from talaria.adapters.attachments.images import is_image, prepared
from talaria.adapters.attachments.limits import Limits
from talaria.adapters.child import confine, serve
from talaria.core.errors import Invalid
from talaria.core.types import Json

_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_CONTROLS = frozenset(map(chr, (*range(9), *range(14, 26), *range(28, 32))))


def extract(request: Json, data: bytes) -> Json:
    limits = Limits(**request["limits"])
    confine(limits.memory_bytes, limits.seconds)
    if is_image(data):
        with _reading("image", limits):
            return prepared(data, limits)
    if data.startswith(b"PK\x03\x04"):
        with _reading("document", limits):
            return _gathered(documents.office(data, limits), limits)
    if b"\n%PDF-" in b"\n" + data[:1024].removeprefix(b"\xef\xbb\xbf"):
        with _reading("PDF", limits):
            return _gathered(documents.pdf(data, limits), limits)
    if data.startswith(_OLD_OFFICE):
        raise Invalid(
            "It is in an old Office format, or has a password. Save it as DOCX, XLSX or PDF."
        )
    with _reading("file", limits):
        return _gathered([_plain(data, request["name"], request["media_type"])], limits)


@contextmanager
def _reading(kind: str, limits: Limits) -> Iterator[None]:
    try:
        yield
    except Invalid:
        raise
    except MemoryError as error:
        raise Invalid(f"It needs more than {limits.memory_bytes >> 20:,} MB of memory.") from error
    except RecursionError as error:
        raise Invalid(documents.TOO_DEEP) from error
    except Exception as error:  # parsers raise anything at all on a bad file
        raise Invalid(f"The {kind} is damaged or incomplete.") from error


def _plain(data: bytes, name: str, media_type: str) -> str:
    text = decoded(data)
    sample = text[:4096]
    if sum(character in _CONTROLS for character in sample) > len(sample) / 50:
        raise Invalid(documents.UNKNOWN_KIND)
    if media_type.startswith("text/html") or name.lower().endswith((".html", ".htm")):
        return html_to_text(text) or text
    return text


def _gathered(lines: Iterable[str], limits: Limits) -> Json:
    """Stops reading just past the cap, which is how the gateway knows that there was more."""
    kept, size = [], 0
    for line in lines:
        kept.append(line)
        size += len(line) + 1
        if size > limits.max_chars + 1:
            break
    text = "\n".join(kept)[: limits.max_chars + 1]
    if not text.strip():
        raise Invalid("It holds no text.")
    return {"text": text}


if __name__ == "__main__":
    serve(extract)
