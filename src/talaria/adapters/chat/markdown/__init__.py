"""Markdown is parsed once, into styled spans, and each platform only renders those."""

from talaria.adapters.chat.markdown.reading import parse, to_html
from talaria.adapters.chat.markdown.spans import Mark, Span, fold, plain, utf16_length
from talaria.adapters.chat.markdown.splitting import pieces, previewed

__all__ = [
    "Mark",
    "Span",
    "fold",
    "parse",
    "pieces",
    "plain",
    "previewed",
    "to_html",
    "utf16_length",
]
