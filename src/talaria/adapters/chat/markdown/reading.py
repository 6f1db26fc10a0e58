"""The two ways to read Markdown. The parser is loaded only when some text needs it."""

import html

from talaria.adapters.chat.markdown.spans import Span
from talaria.core.markup import is_plain

MAX_PARSED_CHARS = 200_000  # longer text is shown as it was written


def parse(markdown: str) -> list[Span]:
    """Lists and tables are laid out as text, and headings become bold."""
    if len(markdown) <= MAX_PARSED_CHARS and not is_plain(markdown):
        from talaria.adapters.chat.markdown import dialect, layout

        # Markup around nothing, such as a lone "#", was meant as text.
        spans = layout.lay_out(dialect.tokenize(markdown))
        if any(span.text.strip() for span in spans):
            return spans
    return [Span(text)] if (text := markdown.strip()) else []


def to_html(markdown: str) -> str:
    """An HTML fragment that runs nothing and fetches nothing."""
    from talaria.adapters.chat.markdown import dialect

    if len(markdown) <= MAX_PARSED_CHARS and (tokens := dialect.tokenize(markdown)):
        return dialect.render_html(tokens)
    return f"<pre>{html.escape(markdown)}</pre>\n" if markdown.strip() else ""
