"""Images made upright, small enough for any provider, and free of metadata such as location."""

import base64
import io
import re

from talaria.adapters.attachments.limits import Limits
from talaria.core.errors import Invalid
from talaria.core.types import Json

MAX_PNG_BYTES = 1 << 20  # screenshots stay sharp as PNG; a larger one is a photograph

_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF", "AVIF")
_HEIC = re.compile(rb"....ftyp(?:hei[cxms]|hevc|mif1)", re.DOTALL)
_MAGIC = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|BM....\0\0\0\0|II\*\0|MM\0\*|....ftypavi[fs]",
    re.DOTALL,
)


def is_image(data: bytes) -> bool:
    return bool(_MAGIC.match(data) or _HEIC.match(data))


def prepared(data: bytes, limits: Limits) -> Json:
    from PIL import Image, ImageOps

    if _HEIC.match(data):
        raise Invalid("HEIC images cannot be read. Send it as a JPEG or PNG.")
    Image.MAX_IMAGE_PIXELS = None  # our own limit follows, before anything is decoded
    opened = Image.open(io.BytesIO(data), formats=_FORMATS)
    if opened.width * opened.height > limits.max_pixels:
        raise Invalid(f"The image has more than {limits.max_pixels / 1e6:g} megapixels.")
    box = (limits.image_edge, limits.image_edge)
    opened.draft("RGB", box)  # a JPEG is then decoded at a fraction of its size
    image = ImageOps.exif_transpose(opened)
    if image.mode.startswith("I"):  # 16 bits of grey, which would be clipped to white
        image = image.convert("I").point(lambda level: level / 256)
    image = image.convert("RGBA")
    image.thumbnail(box)
    flat = Image.new("RGB", image.size, "white")
    flat.paste(image, mask=image)
    for kind in ("JPEG",) if opened.format in ("JPEG", "MPO") else ("PNG", "JPEG"):
        output = io.BytesIO()
        flat.save(output, kind, quality=85)
        if output.tell() <= MAX_PNG_BYTES:
            break
    encoded = base64.b64encode(output.getvalue()).decode()
    return {"media_type": f"image/{kind.lower()}", "base64": encoded}
