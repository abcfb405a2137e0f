"""One photo file as upright RGB pixels, with when and where it was taken."""

import hashlib
import math
import re
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, JpegImagePlugin, UnidentifiedImageError

from layermill.errors import InputError, LayermillError, one_line, require_extra

HEIC_SUFFIXES = (".heic", ".heif")
PHOTO_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jpe",
    ".jfif",
    ".png",
    ".tif",
    ".tiff",
    ".webp",
    ".avif",
    ".bmp",
    *HEIC_SUFFIXES,
)

PhotoLike = Path | np.ndarray

#: For JPEG and HEIC, which cameras write. Other formats keep Pillow's limit of 179 megapixels.
MAX_PIXELS = 500_000_000
_limit_lock = threading.Lock()

#: Photos are decoded no larger than needed to keep this many pixels on the short side.
_SHORT_SIDE = 256
_THUMBNAIL = (160, 160)
#: White in floating-point, 8-bit, 12-bit and 16-bit pictures.
_WHITE_LEVELS = (1, 255, 4095, 65535)
#: Resizing and sharpening leave values above white, by up to this factor.
_OVERSHOOT = 1.5
_DATE_IN_NAME = re.compile(
    r"(?<!\d)((?:19|20)\d\d)([-_.]?)(\d\d)\2(\d\d)"  # year, separator, month and day
    r"(?:[-_ T]?(\d\d)[-_.]?(\d\d)[-_.]?(\d\d)\d{0,3})?(?!\d)"  # hour, minute, second and milliseconds
)
# Pillow's decoders report damage in all of these ways.
_DECODING_ERRORS = (
    IndexError,
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    TypeError,
    struct.error,
)


@dataclass(frozen=True)
class Photo:
    """A decoded photo.

    Attributes
    ----------
    image : PIL.Image.Image
        Upright RGB pixels, reduced to no fewer than 256 on the short side.
    time : datetime or None
        The camera's local time.
    lon, lat : float
        The position in WGS 84 degrees, or NaN without a GPS fix.
    """

    image: Image.Image
    time: datetime | None = None
    lon: float = math.nan
    lat: float = math.nan

    def thumbnail(self) -> np.ndarray:
        """Return the photo as an RGB array of at most 160 pixels a side."""
        small = self.image.copy()
        small.thumbnail(_THUMBNAIL)
        return np.asarray(small)


def read_photo(source: PhotoLike) -> Photo:
    """Read a photo, with its time and position.

    Parameters
    ----------
    source : Path or ndarray
        A JPEG, PNG, TIFF, WebP, AVIF, BMP or HEIC file, or an array of grey, RGB or RGBA pixels.

    Returns
    -------
    Photo
        The photo, turned upright and reduced.

    Raises
    ------
    InputError
        If it cannot be read. The message gives the reason and the fix, and leaves the name to the caller.
    """
    try:
        if isinstance(source, np.ndarray):
            return Photo(_as_rgb(Image.fromarray(_eight_bits(source))))
        return _read_file(source)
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
    except _DECODING_ERRORS as error:
        reason = getattr(error, "strerror", None) or one_line(error)
        raise InputError(f"Cannot be read ({reason}). Copy it again.") from error


def _read_file(path: Path) -> Photo:
    with _open_image(path) as image:
        pixels = image.width * image.height
        if pixels > MAX_PIXELS:
            raise Image.DecompressionBombError(f"{pixels:,} pixels, and the limit is {MAX_PIXELS:,}")
        exif = _exif(image)
        time = _time(exif) or time_in_name(path.stem)
        lon, lat = _position(exif)
        image.draft("RGB", (_SHORT_SIDE, _SHORT_SIDE))
        image.load()
        # The tags are read again, because some decoders turn the picture themselves.
        return Photo(_upright(_as_rgb(image), _exif(image)), time, lon, lat)


def digest(path: Path) -> str:
    """Return the start of a file's SHA-256, or an empty string if the file cannot be read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:24]
    except OSError:
        return ""


def _open_image(path: Path) -> ImageFile.ImageFile:
    """Open JPEG and HEIC directly, as `Image.open` refuses a phone's 200 megapixels."""
    with _camera_limit(), suppress(SyntaxError):  # how Pillow says that it is another format
        return JpegImagePlugin.JpegImageFile(path)
    if path.suffix.lower() in HEIC_SUFFIXES:
        require_extra("pillow_heif", "heic", "A HEIC photo")
        from pillow_heif import HeifImageFile

        with suppress(SyntaxError):
            return HeifImageFile(path)
    with _limit_lock:
        return Image.open(path)


@contextmanager
def _camera_limit() -> Iterator[None]:
    """Let a header have `MAX_PIXELS`. Pillow 13 checks a JPEG's size too, against the process's one limit."""
    with _limit_lock:
        usual = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = MAX_PIXELS
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = usual


def _exif(image: Image.Image) -> Image.Exif:
    """Return a photo's tags. Damaged ones count as none, since the picture may be sound."""
    with suppress(SyntaxError, struct.error):
        return image.getexif()
    return Image.Exif()


def _upright(image: Image.Image, exif: Image.Exif) -> Image.Image:
    # Pillow writes all tags anew when it turns a picture, and fails on any of an unusual type.
    image.info.clear()
    image.getexif()[ExifTags.Base.Orientation] = exif.get(ExifTags.Base.Orientation, 1)
    return ImageOps.exif_transpose(image)


def _eight_bits(pixels: np.ndarray) -> np.ndarray:
    """Scale pixels to 0..255, taking as white the first usual level that holds them all."""
    if pixels.dtype == np.uint8:
        return pixels
    pixels = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
    brightest = pixels.max()
    white = next((level for level in _WHITE_LEVELS if brightest <= _OVERSHOOT * level), brightest)
    return np.clip(pixels * (255 / white) + 0.5, 0, 255).astype(np.uint8)


def _as_rgb(image: Image.Image) -> Image.Image:
    """Convert to 8-bit RGB on a white ground, and reduce to what the descriptors need."""
    if image.mode.startswith(("I", "F")):  # Pillow would clip these to 255
        image = Image.fromarray(_eight_bits(np.asarray(image)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB").reduce(max(1, min(image.size) // _SHORT_SIDE))


def _time(exif: Image.Exif) -> datetime | None:
    """Return when the shutter fired. The plain DateTime tag is not used, because editors rewrite it."""
    with suppress(*_DECODING_ERRORS, KeyError):
        written = exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal]
        return datetime.strptime(written[:19], "%Y:%m:%d %H:%M:%S")
    return None


def time_in_name(name: str) -> datetime | None:
    """Return the time in a name such as IMG_20210704_153000 or marsh_2021-07-04."""
    if found := _DATE_IN_NAME.search(name):
        year, _, month, day, hour, minute, second = found.groups("0")
        with suppress(ValueError):
            return datetime(int(year), int(month), int(day), int(hour), int(minute), int(second))
    return None


def _position(exif: Image.Exif) -> tuple[float, float]:
    """Return the longitude and latitude. Cameras without a fix write zeros, or mark the reading void."""
    tags = ExifTags.GPS
    with suppress(*_DECODING_ERRORS, KeyError, ZeroDivisionError):
        gps = exif.get_ifd(ExifTags.IFD.GPSInfo)
        lon = _degrees(gps[tags.GPSLongitude]) * {"E": 1, "W": -1}[gps[tags.GPSLongitudeRef][:1].upper()]
        lat = _degrees(gps[tags.GPSLatitude]) * {"N": 1, "S": -1}[gps[tags.GPSLatitudeRef][:1].upper()]
        in_range = abs(lon) <= 180 and abs(lat) <= 90
        has_fix = (lon, lat) != (0, 0) and gps.get(tags.GPSStatus) != "V"
        if in_range and has_fix:
            return lon, lat
    return math.nan, math.nan


def _degrees(parts: tuple[float, ...]) -> float:
    """Turn degrees, minutes and seconds into decimal degrees."""
    return round(sum(float(part) / 60**place for place, part in enumerate(parts)), 8)
