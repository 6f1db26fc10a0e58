"""HTML as the plain text that a mail client would make of it: quotations start with `>`."""

import re
from collections.abc import Mapping

MAX_QUOTE_DEPTH = 8  # deeper quotations get no more marks
MAX_LINK_CHARS = 300  # longer ones are tracking addresses

_PARAGRAPHS = frozenset(("p", "h1", "h2", "h3", "h4", "h5", "h6", "ul", "ol", "table", "pre"))
_BLOCKS = _PARAGRAPHS | {"div", "tr", "li", "dt", "dd", "blockquote", "hr", "section", "center"}
_SILENT = frozenset(("style", "script", "title", "template", "xml"))
_SPACES = re.compile(r"[ \t\r\n\f]+")
_FILLER = re.compile("[\u200b\u034f\u00ad\ufeff]|\u200c(?=\\s)")  # newsletters pad with these


def html_to_text(html: str) -> str:
    from lxml import etree

    # Events, not a tree: libxml2 drops whatever is nested more than 256 deep in one.
    parser = etree.HTMLParser(target=_Writer(), encoding="utf-8", huge_tree=True)
    parser.feed(html.encode("utf-8", "replace") or b" ")
    text: str = parser.close()
    return text


class _Writer:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._pieces: list[str] = []  # of the line in hand
        self._open = dict.fromkeys(("blockquote", "pre", *_SILENT), 0)
        self._spaced: list[bool] = []  # for each open block, whether blank lines surround it
        self._link = ""

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if tag in _BLOCKS:
            # Outlook writes each line as a paragraph without margins.
            self._spaced.append(tag in _PARAGRAPHS and "Mso" not in attributes.get("class", ""))
            self._end_block(self._spaced[-1])
        if tag in self._open:
            self._open[tag] += 1
        if tag == "br":
            self._end_line()
        elif tag == "a":
            self._link = attributes.get("href", "")
        elif tag == "hr":
            self._pieces.append("_" * 32)
        elif tag in ("li", "td", "th"):
            self._pieces.append("- " if tag == "li" else " ")

    def end(self, tag: str) -> None:
        if tag == "a":
            link, self._link = self._link, ""
            label = self._pieces[-1].strip() if self._pieces else ""
            if label and label not in link and re.match("https?://", link):
                self._pieces.append(f" <{link}>" if len(link) <= MAX_LINK_CHARS else "")
        if tag in _BLOCKS and self._spaced:
            self._end_block(self._spaced.pop())
        if self._open.get(tag):
            self._open[tag] -= 1

    def data(self, text: str) -> None:
        if any(self._open[tag] for tag in _SILENT):
            return
        first, *others = text.split("\n") if self._open["pre"] else [text]
        self._pieces.append(first)
        for line in others:
            self._end_line()
            self._pieces.append(line)

    def close(self) -> str:
        self._end_line()
        return "\n".join(self._lines).strip("\n")

    def _end_block(self, spaced: bool) -> None:
        if "".join(self._pieces).strip(" \t\r\n\f"):
            self._end_line()
        self._pieces.clear()
        if spaced:
            self._end_line()

    def _end_line(self) -> None:
        line = _FILLER.sub("", "".join(self._pieces))
        self._pieces.clear()
        if not self._open["pre"]:
            line = _SPACES.sub(" ", line).strip(" ")
        line = line.replace("\xa0", " ").rstrip()
        if line or (self._lines and self._lines[-1].strip("> ")):
            marks = "> " * min(self._open["blockquote"], MAX_QUOTE_DEPTH)
            self._lines.append((marks + line).rstrip())
