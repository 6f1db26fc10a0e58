import asyncio
import base64
import io
from datetime import date

import docx
import openpyxl
import pytest
from aiohttp import web
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from PIL import Image as Picture

from talaria.adapters.attachments import build
from talaria.adapters.attachments.charsets import decoded
from talaria.adapters.http import Http
from talaria.config.sections.attachments import AttachmentSettings
from talaria.core.errors import Invalid
from talaria.core.parts import Outside, Text
from talaria.core.types import File
from tests.adapters.attachments.samples import archive, image, pdf, saved
from tests.fakes.loopback import LoopbackServer

OGG = b"OggS\0\x02 some sound"


async def read(data, name="file", *, voice=False, **settings):
    async with Http() as http:
        reader = build(AttachmentSettings(**settings), http)
        (part,) = await reader.read(File(name, "application/octet-stream", data), voice=voice)
    return part


def picture(part):
    return Picture.open(io.BytesIO(base64.b64decode(part.base64)))


async def test_a_pdf_is_outside_content_with_its_pages_numbered():
    part = await read(pdf("Total due 120", "Pay by March", password=""), "bill.pdf")
    text = "[Page 1 of 2]\nTotal due 120\n\n[Page 2 of 2]\nPay by March\n"
    assert part == Outside("attachment bill.pdf", text)


async def test_a_docx_keeps_tables_headers_and_tracked_insertions_in_order():
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Draft"
    rent = document.add_paragraph("Rent is ")._p
    rent.append(parse_xml(f"<w:del {nsdecls('w')}><w:r><w:delText>800</w:delText></w:r></w:del>"))
    rent.append(parse_xml(f"<w:ins {nsdecls('w')}><w:r><w:t>900</w:t></w:r></w:ins>"))
    left, right = document.add_table(1, 2).rows[0].cells
    left.text, right.text = "Deposit", "1800"
    document.add_paragraph("Signed")
    part = await read(saved(document.save))
    assert part.text == "Rent is 900\nDeposit | 1800\nSigned\n\n[Header]\nDraft"


async def test_a_workbook_reads_as_it_looks():
    book = openpyxl.Workbook()
    book.active.append(["Nuts, salted", date(2025, 3, 1), 0.15, 0.1 + 0.2, "=C1*2"])
    book.active["C1"].number_format = "0%"
    book.create_sheet("Far")["B5000"] = "corner"
    part = await read(saved(book.save))
    rows = '"Nuts, salted",2025-03-01,15%,0.3,=C1*2'
    assert part.text == f"[Sheet Sheet]\n{rows}\n[Sheet Far]\n,corner"


@pytest.mark.parametrize(
    ("text", "charset"),
    [
        ("café;größe\n€5;ü", "utf-8-sig"),
        ("café;größe\n€5;ü", "utf-16"),
        ("name;size\ncafé;5", "utf-16-le"),
        ("café;größe\n€5;ü", "cp1252"),
        ("Товар;Цена\nЗдравствуйте, это наш новый список цен на этот год;5", "cp1251"),
        ("品名,価格\nこんにちは、これは今年の新しい価格表です,500", "cp932"),
    ],
)
def test_text_is_read_however_it_was_saved(text, charset):
    assert decoded(text.replace("\n", "\r\n").encode(charset)) == text


async def test_long_text_is_cut_with_a_note_and_text_at_the_cap_is_not():
    assert (await read(b"a,b\n1,2345", max_chars=10)).text == "a,b\n1,2345"
    cut = await read(b"a,b\n1,23456", max_chars=10)
    assert cut.text.startswith("a,b\n1,2345\n\n[Cut here: only the first 10 characters")


async def test_a_photo_is_turned_upright_scaled_down_and_loses_its_metadata():
    exif = Picture.Exif()
    exif[0x0112], exif[0x010F] = 6, "Camera maker"
    part = await read(image((800, 400), "JPEG", exif=exif), image_edge=200)
    assert (part.media_type, picture(part).size) == ("image/jpeg", (100, 200))
    assert not picture(part).getexif()


async def test_what_is_transparent_becomes_white():
    part = await read(image((8, 8), mode="RGBA", colour=(0, 0, 0, 0)))
    assert picture(part).getpixel((0, 0)) == (255, 255, 255)


def nested_tables(depth):
    document = docx.Document()
    inner = "<w:tbl><w:tr><w:tc>" * depth + "</w:tc></w:tr></w:tbl>" * depth
    document.element.body.append(parse_xml(f"<w:sdt {nsdecls('w')}>{inner}</w:sdt>"))
    return saved(document.save)


REFUSALS = {
    "is empty": (lambda: b"", {}),
    "larger than 1 MB": (lambda: b"a" * (2**20 + 1), {"max_bytes": 2**20}),
    "3 pages, and the limit is 2": (lambda: pdf("a", "b", "c"), {"max_pages": 2}),
    "has a password": (lambda: pdf("a", password="secret"), {}),
    "may be a scan": (lambda: pdf(""), {}),
    "PDF is damaged": (lambda: pdf("a")[:200], {}),
    "unpacks to more than 1 MB": (
        lambda: archive({"word/document.xml": bytes(2**21)}),
        {"max_unpacked_bytes": 2**20},
    ),
    "nested too deeply": (lambda: nested_tables(40), {}),
    "Only images, audio, PDF": (lambda: bytes(range(256)), {}),
    "can be read": (lambda: archive({"inner.zip": archive({"a": "b"})}), {}),
    "more than 1 megapixels": (lambda: image((1001, 1000)), {"max_pixels": 10**6}),
    "more than 200 MB of memory": (
        lambda: image((8000, 8000), mode="1", colour=0),
        {"memory_bytes": 200 << 20},
    ),
    "took more than 0.001 seconds": (lambda: pdf("a"), {"seconds": 0.001}),
}


@pytest.mark.parametrize("reason", REFUSALS)
async def test_a_file_that_cannot_be_read_is_refused_with_the_reason(reason):
    make, settings = REFUSALS[reason]
    with pytest.raises(Invalid, match=reason):
        await read(make(), **settings)


async def transcribed(handler, *, voice=True, **settings):
    async with LoopbackServer({"/v1/audio/transcriptions": handler}) as server:
        transcription = {"base_url": f"{server.url}/v1", "api_key": "key", **settings}
        return await read(OGG, "note.oga", voice=voice, transcription=transcription)


async def test_a_voice_note_is_the_senders_words_and_a_recording_is_outside_content():
    async def handler(request):
        form = await request.post()
        assert request.headers["Authorization"] == "Bearer key"
        assert (form["file"].filename, form["file"].file.read()) == ("audio.ogg", OGG)
        return web.json_response({"text": " Buy milk. "})

    assert await transcribed(handler) == Text("[Transcript of a voice note] Buy milk.")
    assert await transcribed(handler, voice=False) == Outside("transcript of note.oga", "Buy milk.")


@pytest.mark.parametrize(
    ("status", "body", "reason"),
    [(401, "{}", "HTTP 401"), (200, "<html>", "no transcript"), (200, '{"text": ""}', "No speech")],
)
async def test_a_failed_transcription_says_why(status, body, reason):
    async def handler(request):
        return web.Response(status=status, text=body)

    with pytest.raises(Invalid, match=reason):
        await transcribed(handler)


async def test_a_transcription_that_hangs_meets_its_deadline():
    async def handler(request):
        await asyncio.Event().wait()

    with pytest.raises(Invalid, match="took more than"):
        await transcribed(handler, seconds=0.05)
