"""The child process that finds the readable text of one web page."""

import trafilatura

from talaria.adapters.attachments.charsets import decoded
from talaria.adapters.attachments.html_text import html_to_text
from talaria.adapters.child import confine, serve
from talaria.core.errors import Invalid
from talaria.core.types import Json


def article(request: Json, data: bytes) -> Json:
    confine(request["memory_bytes"], request["seconds"])
    charset = request["charset"]  # the server's word outranks the page's own, and any guess
    page = decoded(data, charset) if charset else trafilatura.utils.decode_file(data)
    text = trafilatura.extract(
        page, url=request["url"], output_format="markdown", include_links=True, favor_recall=True
    )
    if not (text := text or html_to_text(page)).strip():
        raise Invalid("The page has no text; it may need JavaScript.")
    return {"text": text}


if __name__ == "__main__":
    serve(article)
