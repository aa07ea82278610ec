"""Pictures, in a form that every provider takes and that is small enough to journal."""

import io
import re

from headrace.events.steps import Image

MAX_SOURCE_BYTES = 20 * 1024 * 1024
MAX_SOURCE_PIXELS = 50_000_000
MAX_SIDE_PIXELS = 1568
MAX_IMAGE_BYTES = 300 * 1024
JPEG_QUALITY = 80

# Pillow reads many more, some by starting other programs.
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")
_SIGNATURE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0\0\0\0|II\*\0|MM\0\*", re.DOTALL
)


def looks_like_image(start: bytes) -> bool:
    return _SIGNATURE.match(start) is not None


def model_image(data: bytes) -> Image | None:
    """None if `data` is no picture, a damaged one, or too large to decode. This blocks."""
    if not looks_like_image(data):
        return None
    try:
        return _fitted(data)
    except Exception:  # Pillow's decoders raise many kinds of error on bad data.
        return None


def _fitted(data: bytes) -> Image | None:
    from PIL import ExifTags, ImageOps
    from PIL import Image as Pillow

    with Pillow.open(io.BytesIO(data), formats=_FORMATS) as source:
        source.draft("RGB", (MAX_SIDE_PIXELS, MAX_SIDE_PIXELS))
        if source.width * source.height > MAX_SOURCE_PIXELS:
            return None
        source.load()
        upright = source.getexif().get(ExifTags.Base.Orientation, 1) == 1
        small = len(data) <= MAX_IMAGE_BYTES and max(source.size) <= MAX_SIDE_PIXELS
        if small and upright and source.format in ("PNG", "JPEG") and source.mode != "CMYK":
            return Image(media_type=f"image/{source.format.lower()}", data=data)
        picture = ImageOps.exif_transpose(source).convert("RGBA")

    side = min(max(picture.size), MAX_SIDE_PIXELS)
    while True:
        picture.thumbnail((side, side))
        flat = Pillow.new("RGB", picture.size, "white")
        flat.paste(picture, mask=picture)
        encoded = io.BytesIO()
        flat.save(encoded, "JPEG", quality=JPEG_QUALITY)
        if encoded.tell() <= MAX_IMAGE_BYTES:
            return Image(media_type="image/jpeg", data=encoded.getvalue())
        side = side * 3 // 4
