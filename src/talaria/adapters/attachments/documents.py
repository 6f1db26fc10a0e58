"""The text of PDF, DOCX and XLSX files, a piece at a time so that reading can stop at the cap."""

import csv
import io
import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from typing import Any

from talaria.adapters.attachments.limits import Limits
from talaria.core.errors import Invalid

MAX_NESTING = 32  # tables and text boxes within one another
TOO_DEEP = "Its parts are nested too deeply."
UNKNOWN_KIND = "Only images, audio, PDF, DOCX, XLSX, CSV and text files can be read."

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_UNSEEN = (
    "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback",  # a second copy
    f"{_W}del",
    f"{_W}moveFrom",
    f"{_W}tabs",
)
_SPACING = {f"{_W}tab": "\t", f"{_W}br": "\n", f"{_W}cr": "\n", f"{_W}noBreakHyphen": "-"}
_ASIDES = ("header", "footer", "footnotes", "endnotes", "comments")


def pdf(data: bytes, limits: Limits) -> Iterator[str]:
    import pypdf
    from pypdf.errors import LimitReachedError

    try:
        reader = pypdf.PdfReader(io.BytesIO(data))
        if reader.is_encrypted and not reader.decrypt(""):
            raise Invalid("The PDF has a password. Send a copy without one.")
        count = len(reader.pages)
        if count > limits.max_pages:
            raise Invalid(f"It has {count:,} pages, and the limit is {limits.max_pages:,}.")
        found = False
        for number, page in enumerate(reader.pages, 1):
            if text := page.extract_text().strip():
                found = True
                yield f"[Page {number} of {count}]\n{text}\n"
    except LimitReachedError as error:
        raise Invalid("The PDF unpacks to too much, or is nested too deeply.") from error
    if not found:
        raise Invalid("The PDF holds no text; it may be a scan. Send its pages as images.")


def office(data: bytes, limits: Limits) -> Iterator[str]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        # The declared sizes can be trusted, because zipfile reads no further than they say.
        unpacked = sum(member.file_size for member in archive.infolist())
        folders = {name.partition("/")[0] for name in archive.namelist()}
    if not folders & {"word", "xl"}:
        raise Invalid(UNKNOWN_KIND)
    if unpacked > limits.max_unpacked_bytes:
        raise Invalid(f"It unpacks to more than {limits.max_unpacked_bytes / 2**20:.4g} MB.")
    return _docx(data) if "word" in folders else _xlsx(data)


def _docx(data: bytes) -> Iterator[str]:
    import docx
    from docx.oxml.parser import parse_xml
    from lxml import etree

    try:
        document = docx.Document(io.BytesIO(data))
    except etree.XMLSyntaxError as error:
        if "depth" in str(error):
            raise Invalid(TOO_DEEP) from error
        raise
    roots = [("", document.element.body)]
    for relation in document.part.rels.values():
        if (kind := relation.reltype.rpartition("/")[2]) in _ASIDES:
            roots.append((f"\n[{kind.capitalize()}]", parse_xml(relation.target_part.blob)))
    for heading, root in roots:
        etree.strip_elements(root, *_UNSEEN)
        blocks = filter(None, _blocks(root, 0))
        if first := next(blocks, None):
            yield f"{heading}\n{first}" if heading else first
            yield from blocks


def _blocks(element: Any, depth: int) -> Iterator[str]:
    """python-docx's own `text` skips tracked insertions, form fields and text boxes."""
    if depth > MAX_NESTING:
        raise Invalid(TOO_DEEP)
    for child in element:
        if child.tag == f"{_W}p":
            yield _paragraph(child)
        elif child.tag == f"{_W}tr":
            cells = (cell for cell in child if cell.tag in (f"{_W}tc", f"{_W}sdt"))
            yield " | ".join(" ".join(_blocks(cell, depth + 1)) for cell in cells)
        else:
            yield from _blocks(child, depth)


def _paragraph(paragraph: Any) -> str:
    pieces = (
        (node.text or "") if node.tag == f"{_W}t" else _SPACING.get(node.tag, "\n")
        for node in paragraph.iter(f"{_W}t", f"{_W}p", *_SPACING)
    )
    text = "".join(pieces).strip()
    listed = paragraph.find(f"{_W}pPr/{_W}numPr") is not None
    return f"- {text}" if text and listed else text


def _xlsx(data: bytes) -> Iterator[str]:
    from openpyxl import load_workbook

    values, formulas = (
        load_workbook(io.BytesIO(data), read_only=True, data_only=cached, keep_links=False)
        for cached in (True, False)
    )
    for sheet, written in zip(values.worksheets, formulas.worksheets, strict=True):
        sheet.reset_dimensions()  # many programs state them wrongly
        written.reset_dimensions()
        yield f"[Sheet {sheet.title}{'' if sheet.sheet_state == 'visible' else ', hidden'}]"
        for row, sources in zip(sheet.rows, written.rows, strict=True):
            cells = [_cell(cell, source) for cell, source in zip(row, sources, strict=True)]
            if any(cells):
                line = io.StringIO()
                csv.writer(line).writerow(cells)
                yield line.getvalue().removesuffix("\r\n").rstrip(",")


def _cell(cell: Any, source: Any) -> str:
    """As the sheet shows it. A formula that was never calculated is shown itself."""
    match cell.value:
        case None:
            return str(source.value) if source.data_type == "f" and cell.data_type == "n" else ""
        case datetime() as moment if moment.time() == time():
            return moment.date().isoformat()
        case int() | float() as number if cell.number_format.endswith("%"):
            return f"{number * 100:.12g}%"
        case float() as number:
            return f"{number:.15g}"
        case value:
            return str(value)
