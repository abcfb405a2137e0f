"""Web addresses of images. One may hold a password or a signature, so only its file name is ever shown."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit


@dataclass(frozen=True, repr=False)
class Url:
    """The address of a raster, such as a cloud-optimised GeoTIFF."""

    secret: str

    def __repr__(self) -> str:
        return PurePosixPath(unquote(urlsplit(self.secret).path)).name or "the address"

    @property
    def paths(self) -> list[Path]:
        """What outputs and messages call it."""
        return [Path(repr(self))]


def is_url(value: object) -> bool:
    """Tell whether a value is the text of a web address."""
    return isinstance(value, str) and re.match(r"https?://", value, re.IGNORECASE) is not None
