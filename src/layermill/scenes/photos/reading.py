"""One photo file as upright RGB pixels, with when and where it was taken."""

import hashlib
import math
import re
import struct
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, JpegImagePlugin, UnidentifiedImageError

from layermill.errors import InputError, LayermillError, one_line, require_extra

HEIC_SUFFIXES = (".heic", ".heif")
PHOTO_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".webp", *HEIC_SUFFIXES)

PhotoLike = Path | np.ndarray

#: For JPEG and HEIC, which cameras write. Other formats keep Pillow's limit of 179 megapixels.
MOST_PIXELS = 500_000_000

#: Photos are decoded no larger than needed to keep this many pixels on the short side.
_SHORT_SIDE = 256
_THUMBNAIL = (160, 160)
_DATE_IN_NAME = re.compile(
    r"(?<!\d)((?:19|20)\d\d)([-_.]?)(\d\d)\2(\d\d)(?:[-_ T]?(\d\d)[-_.]?(\d\d)[-_.]?(\d\d)\d{0,3})?(?!\d)"
)
# Pillow's decoders report damage in all of these ways.
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, struct.error)


@dataclass(frozen=True)
class Photo:
    """`time` is the camera's local time. `lon` and `lat` are NaN without a GPS fix."""

    image: Image.Image
    time: datetime | None = None
    lon: float = math.nan
    lat: float = math.nan

    def thumbnail(self) -> np.ndarray:
        small = self.image.copy()
        small.thumbnail(_THUMBNAIL)
        return np.asarray(small)


def read_photo(source: PhotoLike) -> Photo:
    """Read a file or an array. The InputError of an unreadable one gives the reason, without the name."""
    try:
        if isinstance(source, np.ndarray):
            return Photo(_as_rgb(Image.fromarray(_eight_bits(source))))
        with _opened(source) as image:
            if (pixels := image.width * image.height) > MOST_PIXELS:
                raise Image.DecompressionBombError(f"{pixels:,} pixels, and the limit is {MOST_PIXELS:,}")
            exif = _exif(image)
            time, position = _time(exif) or time_in_name(source.stem), _position(exif)
            image.draft("RGB", (_SHORT_SIDE, _SHORT_SIDE))
            image.load()
            return Photo(_upright(_as_rgb(image), _exif(image)), time, *position)
    except LayermillError as error:
        raise InputError(str(error)) from error
    except FileNotFoundError as error:
        raise InputError("No such file. Check the path.") from error
    except UnidentifiedImageError as error:
        raise InputError(
            "Not a picture, or its start is damaged. Copy it again, or save it as JPEG."
        ) from error
    except Image.DecompressionBombError as error:
        raise InputError(f"Too large for a photo ({one_line(error)}). Shrink it.") from error
    except _DAMAGE as error:
        raise InputError(f"Cannot be read ({one_line(error)}). Copy it again.") from error


def digest(path: Path) -> str:
    """What tells a file from all others, wherever it is moved. It is empty if the file cannot be read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:24]
    except OSError:
        return ""


def _opened(path: Path) -> ImageFile.ImageFile:
    """`Image.open` refuses a phone's 200 megapixels, by a limit that the whole process shares."""
    with suppress(SyntaxError):  # how Pillow says that it is another format
        return JpegImagePlugin.JpegImageFile(path)
    if path.suffix.lower() in HEIC_SUFFIXES:
        require_extra("pillow_heif", "heic", "A HEIC photo")
        from pillow_heif import HeifImageFile

        with suppress(SyntaxError):
            return HeifImageFile(path)
    return Image.open(path)


def _exif(image: Image.Image) -> Image.Exif:
    """A photo's tags. Damaged ones count as none, since the picture may be sound."""
    with suppress(SyntaxError, struct.error):
        return image.getexif()
    return Image.Exif()


def _upright(image: Image.Image, exif: Image.Exif) -> Image.Image:
    # Pillow writes all tags anew when it turns a picture, and fails on any of an unusual type.
    image.info.clear()
    image.getexif()[ExifTags.Base.Orientation] = exif.get(ExifTags.Base.Orientation, 1)
    return ImageOps.exif_transpose(image)


def _eight_bits(pixels: np.ndarray) -> np.ndarray:
    """Deep pixels scaled so that white, the first usual level that holds them all, becomes 255."""
    if pixels.dtype == np.uint8:
        return pixels
    pixels = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
    # Resizing and sharpening overshoot white a little.
    white = next((level for level in (1, 255, 4095, 65535) if pixels.max() <= 1.5 * level), pixels.max())
    return np.clip(pixels * (255 / white) + 0.5, 0, 255).astype(np.uint8)


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these to 255
        image = Image.fromarray(_eight_bits(np.asarray(image)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB").reduce(max(1, min(image.size) // _SHORT_SIDE))


def _time(exif: Image.Exif) -> datetime | None:
    """When the shutter fired. The plain DateTime tag is not used, because editors rewrite it."""
    with suppress(*_DAMAGE, KeyError):
        written = exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal]
        return datetime.strptime(written[:19], "%Y:%m:%d %H:%M:%S")
    return None


def time_in_name(name: str) -> datetime | None:
    """The time in a name such as IMG_20210704_153000 or marsh_2021-07-04."""
    if found := _DATE_IN_NAME.search(name):
        year, _, month, day, hour, minute, second = found.groups("0")
        with suppress(ValueError):
            return datetime(int(year), int(month), int(day), int(hour), int(minute), int(second))
    return None


def _position(exif: Image.Exif) -> tuple[float, float]:
    """Longitude and latitude. Cameras without a fix write zeros, or mark the reading void."""
    tags = ExifTags.GPS
    with suppress(*_DAMAGE, KeyError, ZeroDivisionError):
        gps = exif.get_ifd(ExifTags.IFD.GPSInfo)
        lon = _degrees(gps[tags.GPSLongitude]) * {"E": 1, "W": -1}[gps[tags.GPSLongitudeRef][:1].upper()]
        lat = _degrees(gps[tags.GPSLatitude]) * {"N": 1, "S": -1}[gps[tags.GPSLatitudeRef][:1].upper()]
        if abs(lon) <= 180 and abs(lat) <= 90 and (lon or lat) and gps.get(tags.GPSStatus) != "V":
            return lon, lat
    return math.nan, math.nan


def _degrees(parts: tuple[float, ...]) -> float:
    return round(sum(float(part) / 60**place for place, part in enumerate(parts)), 8)
