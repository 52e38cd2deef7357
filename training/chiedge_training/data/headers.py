"""An image's size and EXIF orientation, without decoding its pixels."""

import struct
import warnings
from pathlib import Path
from typing import NamedTuple

from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base

from chiedge_runtime.images import MAX_PIXELS, TOO_MANY_PIXELS
from chiedge_training.data.problems import DataError, UnreadableFile

# The formats that OpenCV 4 and 5 both decode.
FORMATS = "JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM"


class Header(NamedTuple):
    """`stored` is the width and height of the pixels in the file; `orientation` is EXIF's, 1-8."""

    stored: tuple[int, int]
    orientation: int

    @property
    def upright(self) -> tuple[int, int]:
        return self.stored[::-1] if self.orientation >= 5 else self.stored


def read_header(path: Path) -> Header:
    try:
        # Pillow warns of large images and damaged tags. The limit that counts is ours.
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=FORMATS) as image:
            header = _header(image)
    except Image.DecompressionBombError as error:
        raise DataError(path, TOO_MANY_PIXELS) from error
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or f"it is none of {', '.join(FORMATS)}"
        raise UnreadableFile(path, cause) from error
    if header.stored[0] * header.stored[1] > MAX_PIXELS:
        raise DataError(path, TOO_MANY_PIXELS)
    return header


def _header(image: Image.Image) -> Header:
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        size = image.tag_v2[Base.ImageWidth], image.tag_v2[Base.ImageLength]
        orientation = image.tag_v2.get(Base.Orientation)
    else:
        # Not `getexif`: that decodes a PNG, and obeys XMP tags that OpenCV does not.
        size, exif = image.size, Image.Exif()
        try:
            exif.load(image.info.get("exif", b""))
            orientation = exif.get(Base.Orientation)
        except (SyntaxError, struct.error):
            orientation = None
    return Header(size, next((known for known in range(1, 9) if known == orientation), 1))
